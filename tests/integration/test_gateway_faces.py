"""Tests naming by face through real services, on the first seconds of a real recording."""

import shutil
from contextlib import contextmanager
from itertools import takewhile

import pytest

from support.helpers import started
from whowhere import FaultCode, GatewayClient, IdentityClient, Image, Mode, People
from whowhere_services.identity.models import MODELS
from whowhere_services.runtime.models.registry import FOLDER_VARIABLE, folder
from whowhere_tools.operations import fetch_models
from whowhere_tools.sources.recording import open_recording, without_problems

# This person walks in with their back to the camera, and turns round within the first four seconds.
NAME = "beige_trousers"
SECONDS = 4


@pytest.fixture(scope="module")
def walk(shared):
    recording = open_recording(shared / "recordings/classroom_crowd", {})
    start_ns = next(each.stamp_ns for each in recording.readings() if each.stamp_ns)
    readings = without_problems(recording.readings(), pytest.fail)
    return list(takewhile(lambda each: each.stamp_ns < start_ns + SECONDS * 10**9, readings))


@pytest.fixture
def models(services, shared, tmp_path, monkeypatch):
    """A models' folder of the test's own, with the face models."""
    own = shutil.copytree(folder(), tmp_path / "models")
    for file in shared.with_name("models").glob("face_*.onnx"):
        shutil.copyfile(file, own / file.name)
    monkeypatch.setenv(FOLDER_VARIABLE, str(own))
    fetch_models.prepare(["identity"], print)
    if not all(model.path.is_file() for model in MODELS if model.is_for_faces):
        pytest.skip("the face models are not in ../shared/models")


@contextmanager
def site(services, gallery):
    addresses = {name: services[name].address for name in ("tracker", "detector")}
    with (
        started("identity", gallery=gallery) as keeper,
        started("gateway", identity=keeper.address, **addresses) as own,
        GatewayClient(own.address) as gateway,
        IdentityClient(keeper.address) as identity,
    ):
        yield gateway, identity


def results(gateway, readings, record=False):
    outcomes = gateway.stream("robot", readings, Mode.REPLAY, record=record)
    return [each for each in outcomes if isinstance(each, People)]


def names(replayed):
    return [[person.name for person in each.people if person.name] for each in replayed]


@pytest.mark.usefixtures("models")
def test_a_face_teaches_only_when_asked_and_its_outfit_outlasts_the_face_models(
    services, shared, walk, tmp_path
):
    portraits = sorted((shared / "faces/classroom_queue" / NAME).iterdir())
    with site(services, tmp_path / "gallery.db") as (gateway, identity):
        identity.enroll_faces(NAME, [Image.from_file_bytes(each.read_bytes()) for each in portraits])
        by_face = names(results(gateway, walk))
        assert (by_face[-1], [each.origin for each in identity.outfits(NAME)]) == ([NAME], ["enroll"])
        assert names(results(gateway, walk, record=True)) == by_face
        assert [each.origin for each in identity.outfits(NAME)] == ["enroll", "face"]

    for model in MODELS:
        if model.is_for_faces:
            model.path.unlink()
    with site(services, tmp_path / "gallery.db") as (gateway, _):
        by_clothes = results(gateway, walk)
    assert names(by_clothes).index([NAME]) < by_face.index([NAME])
    (fault,) = by_clothes[-1].faults
    assert (fault.code, "models fetch --faces" in fault.text) == (FaultCode.SERVICE_UNAVAILABLE, True), fault
