"""Finds the peers' networks, and runs the programs in `peers/` in the peers' own environment."""

import json
import subprocess
from pathlib import Path
from typing import Any

from support.helpers import ROOT
from tables import SkippedError
from whowhere_services.runtime.models import registry

YOLOX, OSNET = "yolox_nano.onnx", "osnet_x0_25_msmt17.onnx"
_PYTHON = ROOT / ".venv-peers" / "bin" / "python"


def peer_network(name: str) -> Path:
    """Return the path of a peer's ONNX file, or skip the section if it is not in the models' folder."""
    if not (path := registry.folder() / name).is_file():
        raise SkippedError(f"{name} is not in the models' folder, {path.parent}")
    return path


def run_peer(program: str, *arguments: object) -> Any:
    """Run one of the programs in `peers/`, and return the JSON that it prints."""
    if not _PYTHON.is_file():
        raise SkippedError("the peers' environment is missing; `make bench` installs it")
    line = [_PYTHON, Path(__file__).with_name("peers") / program, *map(str, arguments)]
    return json.loads(subprocess.check_output(line))
