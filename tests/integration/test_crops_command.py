"""Tests `whowhere crops`, from a bag to named people."""

import stat
from dataclasses import replace

import pytest

from support.bags import writing
from support.helpers import ENROLLED, refusal, succeed
from whowhere import IdentityClient, Image, SensorKind
from whowhere_tools.simulator.simulation import Simulation


def visits(*figures):
    """Yield the readings of a robot that meets each figure for two seconds, with a break after each."""
    for number, figure in enumerate(figures):
        for reading in Simulation(seconds=2, figures=[figure]).readings():
            if reading.kind in (SensorKind.DEPTH, SensorKind.THERMAL):
                continue
            if reading.stamp_ns:
                yield replace(reading, stamp_ns=reading.stamp_ns + number * 20 * 10**9)
            elif not number:
                yield reading


def test_somebody_who_comes_back_has_one_private_folder_of_their_own_crops(services, tmp_path):
    first, second = ENROLLED[:2]
    with writing(tmp_path / "hall.bag") as bag:
        bag.robot(list(visits(first, second, first)))
    succeed("crops", tmp_path / "hall.bag", "--out", out := tmp_path / "seen")

    files = {folder.name: sorted(folder.iterdir()) for folder in out.iterdir()}
    with IdentityClient(services["identity"].address) as identity:
        answers = {
            name: identity.identify([Image.from_file_bytes(each.read_bytes()) for each in own])
            for name, own in files.items()
        }
    nearest = {name: {each.candidates[0].name for each in own} for name, own in answers.items()}
    assert nearest == {"person 1": {first.name}, "person 2": {second.name}}
    stamps_ns = [int(each.name.partition("-")[0]) for each in files["person 1"]]
    assert max(stamps_ns) - min(stamps_ns) > 30 * 10**9
    assert {stat.S_IMODE(each.stat().st_mode) for each in [out, *out.rglob("*")]} == {0o700, 0o600}


@pytest.mark.parametrize(
    ("options", "cause"), [((), "not an empty folder"), (("--color=none",), "no colour")]
)
def test_a_refusal_leaves_the_users_folder_as_it_was(tmp_path, options, cause):
    with writing(tmp_path / "hall.bag") as bag:
        bag.robot(list(Simulation(seconds=0.3).readings()))
    (mine := tmp_path / "seen" / "ann").mkdir(parents=True)
    assert cause in refusal("crops", tmp_path / "hall.bag", "--out", mine.parent, *options)
    assert list(mine.parent.iterdir()) == [mine]
