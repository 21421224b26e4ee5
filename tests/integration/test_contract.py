"""Tests that the stubs match the protos, and that the protos give the unit and clock of every stamp."""

import re
import subprocess

from support.helpers import ROOT


def test_the_committed_stubs_are_what_the_protos_give(tmp_path):
    subprocess.run(["make", "--silent", "stubs", f"STUBS={tmp_path}"], cwd=ROOT, check=True)

    def stubs(folder):
        return {path.name: path.read_text() for path in folder.glob("whowhere/v1/*_pb2*.py*")}

    assert stubs(tmp_path)
    assert stubs(ROOT / "clients") == stubs(tmp_path), "run `make stubs`"


def test_every_stamp_states_its_unit_and_clock():
    text = "".join(path.read_text() for path in ROOT.glob("protos/whowhere/v1/*.proto"))
    comments = re.findall(r"(.*)\n.*stamp_ns = ", text)
    assert comments
    assert [each for each in comments if "nanoseconds on the robot's clock" not in each.lower()] == []
