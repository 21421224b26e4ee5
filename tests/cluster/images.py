"""What the Dockerfile's targets hold, built as virtual environments, since no container engine is at hand.

`python tests/cluster/images.py` builds them. It needs the network, which the tests do not have.
"""

import re
import shlex
import subprocess
import sys
import tempfile
import venv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from whowhere_services import NAMES

ROOT = Path(__file__).parents[2]
FOLDER = ROOT / ".programs" / "images"
_DOCKERFILE = (ROOT / "deploy" / "Dockerfile").read_text()
_STAGES = {re.match(r"\S+ AS (\S+)", stage)[1]: stage for stage in _DOCKERFILE.split("\nFROM ")[1:]}


def environment(name):
    """The image's variables, with its folders where they are here."""
    pairs = shlex.split(re.search(r"^ENV (.*)", _STAGES["service"], re.MULTILINE)[1])
    variables = dict(pair.split("=") for pair in pairs)
    models = re.search(r"--from=models /(\S+) /models", _STAGES[name])
    places = {
        "PATH": f"{FOLDER / name}/bin",
        "WHOWHERE_MODELS": str(FOLDER / (models[1] if models else "none")),
    }
    return variables | places


def sandbox(variables):
    """The start of a command that runs with these variables alone, on a read-only root with an empty /run."""
    settings = [part for pair in variables.items() for part in ("--setenv", *pair)]
    return [
        "bwrap",
        "--ro-bind",
        "/",
        "/",
        "--dev",
        "/dev",
        "--tmpfs",
        "/run",
        "--chdir",
        "/",
        "--clearenv",
        *settings,
    ]


def _install(stage, folder, wheel):
    (extras,) = re.findall(r'pip install "\.(\[.*\])"', _STAGES[stage])
    venv.create(folder, symlinks=True)
    pip = [sys.executable, "-m", "pip", "-qq", "--python", folder / "bin" / "python", "install"]
    for what in (["--force-reinstall", "--no-deps", wheel], [f"{wheel}{extras}"]):
        subprocess.run([*pip, *what], check=True)


def build():
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(2) as pool:
        subprocess.run(
            [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", scratch, ROOT], check=True
        )
        (wheel,) = Path(scratch).glob("*.whl")
        stages = {"models": "builder"} | {
            re.search(r"--from=(\S+) /app", _STAGES[name])[1]: name for name in (*NAMES, "alerts")
        }
        list(pool.map(lambda stage: _install(stage, FOLDER / stages[stage], wheel), stages))
    fetching = re.search(r"^RUN (mkdir.*)", _STAGES["models"], re.MULTILINE | re.DOTALL)[1]
    here = fetching.replace("/app/", "builder/").replace("/models", "models")
    subprocess.run(["sh", "-c", here], check=True, cwd=FOLDER)


if __name__ == "__main__":
    build()
