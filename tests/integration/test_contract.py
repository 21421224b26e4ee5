import ast
import re
import subprocess

import pytest

from support.helpers import ROOT
from whowhere_services import NAMES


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


def imported(folder):
    nodes = [node for path in (ROOT / folder).rglob("*.py") for node in ast.walk(ast.parse(path.read_text()))]
    plain = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    return plain | {
        f"{node.module}.{alias.name}"
        for node in nodes
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
    }


@pytest.mark.parametrize("part", ["sdk", "runtime", *NAMES])
def test_imports_point_from_tools_to_services_to_the_sdk(part):
    others = [f"whowhere_services.{name}" for name in NAMES if name != part]
    barred = ("whowhere_tools", *(["whowhere_services"] if part == "sdk" else others))
    modules = imported("clients/whowhere" if part == "sdk" else f"services/whowhere_services/{part}")
    assert modules
    assert [module for module in modules if module.startswith(barred)] == []
