"""Tests the shipped network and users' own networks, through a real service and the command line."""

import io
import itertools
import math
import shutil
from dataclasses import replace

import grpc
import numpy as np
import onnx
import PIL.ExifTags
import PIL.Image
import pytest

from support.helpers import eventually, health, json_lines, refusal, run, started, succeed
from support.yolo_files import RED, YOLO_FORMS, yolo_file
from whowhere import (
    Box,
    Calibration,
    Detections,
    DetectorClient,
    Image,
    InvalidInputError,
    Problem,
    Transform,
    UnavailableError,
)
from whowhere.detector import request
from whowhere.readings import CAMERAS
from whowhere.v1 import detector_pb2_grpc, sensors_pb2
from whowhere_services.detector.models import PEOPLE
from whowhere_services.runtime.models.registry import FOLDER_VARIABLE
from whowhere_tools.simulator import rooms, sensors
from whowhere_tools.simulator.figures import CAST, body
from whowhere_tools.simulator.raycast import Solid

NAMES = [str(kind) for kind in CAMERAS]
SUBSETS = [names for size in (1, 2, 3) for names in itertools.combinations(NAMES, size)]
CALIBRATIONS = [
    Calibration(str(kind), kind, sensors.CAMERA_MOUNT, lens)
    for kind, lens in zip(CAMERAS, (sensors.COLOR, sensors.DEPTH, sensors.THERMAL), strict=True)
]
RADIATOR = Solid(6, 2.5, 0.1, 1.1, 0.15, 0.75, (232, 232, 228), celsius=45)


def view(*things, raised=0.0):
    rng = np.random.default_rng(0)
    solids = [*rooms.build(rng), *things]
    picture = sensors.render(solids, Transform.planar(2, 2.5, 0, raised), sensors.COLOR)
    images = (
        sensors.color(solids, picture, rng),
        sensors.depth(picture, rng),
        sensors.thermal(solids, picture, rng),
    )
    return dict(zip(NAMES, images, strict=True))


def walker(ahead, left=0.0):
    return [part.placed(2 + ahead, 2.5 + left, 2.8) for part in body(CAST[0], 0.3, 1)]


@pytest.fixture(scope="module")
def somebody():
    return view(*walker(3.2, 0.2))


@pytest.fixture(scope="module")
def nobody():
    return view(RADIATOR)


@pytest.fixture
def detector(services):
    with DetectorClient(services["detector"].address) as client:
        yield client


@pytest.mark.parametrize("names", SUBSETS, ids="+".join)
def test_any_subset_of_sensors_finds_a_person_and_no_radiator(detector, somebody, nobody, names):
    found = detector.detect(**{name: somebody[name] for name in names}, calibrations=CALIBRATIONS)
    assert (found.present, found.count, found.blind) == (True, 1, False)
    assert tuple(found.evidence.parts()) == names
    assert all(part > 0 for part in found.evidence.parts().values())
    position = found.people[0].position
    assert math.dist(position[:2], (3.2, 0.2)) < 0.2 if "depth" in names else position is None
    empty = detector.detect(**{name: nobody[name] for name in names}, calibrations=CALIBRATIONS)
    assert (empty.present, empty.count, empty.blind) == (False, 0, False)


@pytest.mark.parametrize("size", [(1283, 961), (4000, 3000)])
@pytest.mark.parametrize("is_turned", [False, True])
def test_a_large_jpeg_gets_boxes_in_its_own_pixels(detector, somebody, size, is_turned):
    picture, file, tags = PIL.Image.fromarray(somebody["color"]).resize(size), io.BytesIO(), PIL.Image.Exif()
    tags[PIL.ExifTags.Base.Orientation] = 6 if is_turned else 1
    picture.rotate(90 * is_turned, expand=True).save(file, "JPEG", quality=95, exif=tags)
    large = Image.from_file_bytes(file.getvalue())
    assert 81_920 <= large.rgb(enough=81_920).size / 3 < 4 * 81_920
    usual, found = (
        detector.detect(each, depth=somebody["depth"], calibrations=CALIBRATIONS).people[0]
        for each in (somebody["color"], large)
    )
    assert np.divide(found.box, size[0] / 640) == pytest.approx(usual.box, abs=6)
    assert found.position[:2] == pytest.approx(usual.position[:2], abs=0.05)


def test_a_low_camera_finds_legs(detector):
    found = detector.detect(view(*walker(1.0), raised=-0.7)["color"])
    assert found.count == 1
    assert found.people[0].box.y0 < 20


def test_in_the_dark_colour_is_blind_and_heat_sees(detector, somebody):
    dark = somebody["color"] // 50
    assert detector.detect(dark).blind
    found = detector.detect(dark, thermal=somebody["thermal"], calibrations=CALIBRATIONS)
    assert (found.present, found.blind, found.evidence.color) == (True, False, None)
    assert Box.overlap(found.people[0].box, detector.detect(somebody["color"]).people[0].box) > 0.5


@pytest.mark.parametrize("ahead", [1.6, 3, 5])
def test_a_full_thermal_camera_finds_a_person_and_no_radiator(detector, ahead):
    solids = [*rooms.build(np.random.default_rng(0)), RADIATOR, *walker(ahead, ahead / 3)]
    picture = sensors.render(solids, Transform.planar(2, 2.5, 0), sensors.COLOR)
    heat = np.float32([*(solid.celsius for solid in solids), 20, 20])[picture.solid]
    found = detector.detect(thermal=heat)
    assert found.count == 1
    assert found.people[0].box.x0 < 320 - 400 / 3 < found.people[0].box.x1


def test_somebody_near_is_boxed_from_head_to_foot(detector):
    _, top, _, bottom = detector.detect(view(*walker(1.8))["color"]).people[0].box
    assert (top, bottom) == pytest.approx((70, 475), abs=30)


def test_depth_rejects_a_poster(detector, somebody):
    assert not detector.detect(somebody["color"], depth=np.full((240, 320), 2500, "u2")).present


@pytest.mark.parametrize(
    "change",
    [
        lambda heat: (heat - 20) / 2 + 8,
        lambda heat: (100 * (heat + 273.15)).astype("u2"),
        lambda heat: (10 * (heat - 15)).astype("u1"),
        lambda heat: np.where(np.eye(31, 32) * (np.arange(32) < 3), np.nan, heat).astype("f4"),
        lambda heat: np.asarray(PIL.Image.fromarray(heat).resize((8, 8), PIL.Image.Resampling.BOX)),
    ],
    ids=["a cold room", "centikelvin", "eight bits", "dead pixels", "8x8"],
)
def test_heat_is_read_by_its_contrast(detector, somebody, nobody, change):
    assert detector.detect(thermal=change(somebody["thermal"])).present
    assert not detector.detect(thermal=change(nobody["thermal"])).present


@pytest.mark.parametrize("shape", [(1, 1), (1, 3000), (900, 2), (5, 7)])
def test_odd_sizes_and_values_are_answered(detector, shape):
    rng = np.random.default_rng(0)
    wild = rng.choice([np.nan, np.inf, -np.inf, -1, 0, 2, 3e38], shape).astype("f4")
    found = detector.detect(rng.integers(0, 256, shape, "u1"), depth=wild, thermal=wild)
    assert 0 <= found.score <= 1


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ({}, "a colour, depth or thermal image is needed"),
        ({"depth": np.ones((4, 4), "u1")}, "depth is uint16"),
        ({"thermal": Image.from_file_bytes(b"junk")}, "thermal: the image cannot be decoded"),
        ({"depth": np.ones((4, 4), "u2"), "calibrations": CALIBRATIONS}, "depth: the frame is 4x4"),
        ({"depth": np.ones((3, 4), "u2"), "calibrations": CALIBRATIONS * 2}, "two calibrations"),
        ({"depth": np.ones((3, 4), "u2"), "background": [np.ones((3, 4), "u1")]}, "goes with a colour image"),
    ],
)
def test_a_bad_call_names_its_cause(detector, call, cause):
    with pytest.raises(InvalidInputError, match=cause):
        detector.detect(**call)


@pytest.fixture
def detect_skipping(services):
    """Call `Detect` with `skip_invalid_images`, which the SDK's `detect` does not set."""
    with grpc.insecure_channel(services["detector"].address) as channel:

        def detect(**images):
            message = request(**images, calibrations=CALIBRATIONS)
            message.skip_invalid_images = True
            return Detections.from_proto(
                detector_pb2_grpc.DetectorStub(channel).Detect(message, 30).detections
            )

        yield detect


JUNK = Image.from_file_bytes(b"junk")
TOO_LARGE = Image(sensors_pb2.Image(array=sensors_pb2.PixelArray(width=100_000, height=100_000)))


@pytest.mark.parametrize("name", ["depth", "thermal"])
@pytest.mark.parametrize(
    "invalid",
    [JUNK, np.arange(36, dtype="u1").reshape(3, 4, 3), TOO_LARGE, np.ones((4, 40), "u2")],
    ids=["undecodable", "wrong type", "past a limit", "wrong size"],
)
def test_an_invalid_image_is_left_out_on_request(detector, detect_skipping, somebody, name, invalid):
    images = somebody | {name: invalid}
    with pytest.raises(InvalidInputError) as refused:
        detector.detect(**images, calibrations=CALIBRATIONS)
    others = {other: image for other, image in somebody.items() if other != name}
    expected = detector.detect(**others, calibrations=CALIBRATIONS)
    assert expected.count == 1
    assert detect_skipping(**images) == replace(expected, problems=(Problem(name, 0, str(refused.value)),))


def test_each_image_that_is_left_out_has_its_own_problem(detect_skipping, somebody):
    assert detect_skipping(**somebody).problems == ()
    found = detect_skipping(color=somebody["color"], depth=np.ones((4, 40), "u2"), thermal=JUNK)
    assert sorted(problem.sensor for problem in found.problems) == ["depth", "thermal"]
    assert list(found.evidence.parts()) == ["color"]


@pytest.mark.parametrize("first", NAMES)
@pytest.mark.parametrize("invalid", [JUNK, np.ones((4, 40), "u1")], ids=["undecodable", "wrong type or size"])
def test_an_invalid_first_image_is_never_left_out(detect_skipping, somebody, first, invalid):
    later = {name: somebody[name] for name in NAMES[NAMES.index(first) + 1 :]}
    with pytest.raises(grpc.RpcError) as refused:
        detect_skipping(**{first: invalid}, **later)
    assert refused.value.code() is grpc.StatusCode.INVALID_ARGUMENT
    assert refused.value.details().startswith(f"{first}: ")


@pytest.mark.usefixtures("services")
def test_without_its_model_the_service_says_what_to_fetch_and_then_recovers(
    tmp_path, monkeypatch, somebody, nobody
):
    built = PEOPLE.path
    monkeypatch.setenv(FOLDER_VARIABLE, str(tmp_path))
    with started("detector") as service, DetectorClient(service.address) as client:
        assert health(service.address) == "NOT_SERVING"
        with pytest.raises(UnavailableError, match=f"{tmp_path}.*whowhere models fetch"):
            client.detect(somebody["color"])
        assert client.detect(somebody["color"], background=[nobody["color"]]).present
        PEOPLE.path.symlink_to(built)
        eventually(lambda: health(service.address) == "SERVING")
        assert client.detect(somebody["color"]).present


def test_the_command_takes_a_users_yolo(tmp_path):
    onnx.save(yolo_file(YOLO_FORMS["v8"]), tmp_path / "own.onnx")
    PIL.Image.fromarray(RED + np.uint8([0, 200, 0]) * (np.arange(640) < 99)[:, None]).save(tmp_path / "a.png")
    (line,) = json_lines(
        succeed("detect", "a.png", "--set", "detector.yolo=own.onnx", "--json", cwd=tmp_path)
    )
    assert [(each["box"], each["score"]) for each in line["people"]] == [([160, 120, 240, 360], 0.9)]


@pytest.fixture
def folders(tmp_path, somebody, nobody):
    for name, suffix in zip(NAMES, (".jpg", ".png", ".tiff"), strict=True):
        (tmp_path / name).mkdir()
        for stem, images in (("a", somebody), ("b", nobody)):
            PIL.Image.fromarray(images[name]).save(tmp_path / name / f"{stem}{suffix}")
    (tmp_path / "rig.yaml").write_text(
        "color: {field_of_view_deg: 77.3, mount: {z: 1}}\nthermal: {field_of_view_deg: 38}\n"
    )
    return tmp_path


def test_the_command_pairs_places_and_draws(folders, services):
    (folders / "depth/a.png").rename(folders / "depth/A.PNG")
    shutil.copy(folders / "color/a.jpg", folders / "color/c.jpg")
    options = "--depth depth --thermal thermal --rig rig.yaml --draw drawn --json --detector"
    done = run("detect", "color", *options.split(), services["detector"].address, cwd=folders)
    assert (done.returncode, done.stderr) == (1, "whowhere: color/c.jpg: depth has no pictures called c\n")
    a, b = json_lines(done.stdout)
    assert (a["count"], list(a["evidence"]), b["present"], b["people"]) == (1, NAMES, False, [])
    (person,) = a["people"]
    assert (person["position"]["x"], person["position"]["y"]) == pytest.approx((3.2, 0.2), abs=0.2)
    box, drawn = Box(*person["box"]), np.asarray(PIL.Image.open(folders / "drawn/a.jpg.png"))
    assert drawn[int(box.y0 + box.y1) // 2, int(box.x0)].tolist() == [70, 210, 130]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "give a colour picture, --depth or --thermal"),
        ("color --depth rig.yaml", "has the file stem of one at color"),
        ("color --thermal thermal --background color", "--background goes with colour pictures"),
        ("color --draw color/drawn", "lies among the pictures"),
    ],
)
def test_a_bad_command_names_its_cause(folders, arguments, cause):
    assert cause in refusal("detect", *arguments.split(), cwd=folders)


@pytest.mark.parametrize(("name", "least"), [("pennfudan", 89), ("thermopile_boxes", 89)])
def test_real_frames_score_as_published(shared, services, name, least):
    options = "--detector", services["detector"].address, "--json"
    (figures,) = json_lines(succeed("evaluate", "detector", shared / "fusion" / name, *options))
    assert figures["ap50"] > least
