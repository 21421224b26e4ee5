"""Installs into a new environment, away from the checkout. The git+file test sees only what is committed."""

import os
import subprocess
import sys
import venv

import pytest

from support.examples import examples
from support.helpers import ROOT, json_lines

pytestmark = pytest.mark.timeout(900)

HUMBLES_PYTHON = ROOT / ".programs/humble/bin/python"
# MiniSom is plain Python, and is published only as source.
WHEELS_ONLY = "--only-binary=:all:", "--no-binary=minisom"
IMPORT_EVERY_MODULE = """
import importlib, pkgutil
for top in ("whowhere", "whowhere_cli", "whowhere_tools", "whowhere_services", "whowhere_training"):
    for module in pkgutil.walk_packages(importlib.import_module(top).__path__, f"{top}."):
        try:
            # These two do their work as they are imported.
            if not module.name.endswith((".__main__", ".migrations.env")):
                importlib.import_module(module.name)
        except ModuleNotFoundError as error:
            assert error.name in ("torch", "cyclonedds"), error
"""


def uv(*words):
    done = subprocess.run([sys.executable, "-m", "uv", *words], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run(
        [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", folder, ROOT],
        check=True,
    )
    (wheel,) = folder.glob("whowhere-*.whl")
    return wheel


@pytest.fixture
def inside(tmp_path):
    """Runs a program of the new environment."""
    venv.create(tmp_path / "env", with_pip=True)

    def run(program, *args, succeeds=True):
        done = subprocess.run(
            [tmp_path / "env" / "bin" / program, *args],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": ""},
            capture_output=True,
            text=True,
            check=False,
        )
        assert (done.returncode == 0) == succeeds, done.stderr
        return done.stdout if succeeds else done.stderr

    return run


def check_the_demo(inside, folder):
    said = inside("whowhere", "demo", "--seconds", "4", "--out", "demo.jsonl", "--video", "demo.mp4")
    assert "orange_top in store room at (" in said
    assert "stranger (person " in said
    assert len(json_lines((folder / "demo.jsonl").read_text())) == 40
    assert (folder / "demo.mp4").stat().st_size > 50_000


def test_the_demo_runs_at_the_lower_bounds(inside, wheel, tmp_path):
    into = "pip", "install", "--python", tmp_path / "env"
    uv(*into, "--resolution=lowest-direct", *WHEELS_ONLY, "-r", ROOT / "pyproject.toml", "--extra=all")
    uv(*into, "--no-deps", wheel)
    assert "numpy==2.0." in inside("pip", "freeze") or sys.version_info >= (3, 13)
    inside("python", "-c", IMPORT_EVERY_MODULE)
    check_the_demo(inside, tmp_path)


@pytest.mark.skipif(not HUMBLES_PYTHON.exists(), reason="`make test-long` installs Python 3.10")
def test_the_sdk_is_light_and_leaves_the_numpy_of_ros_2_humble_alone(inside, wheel, services, tmp_path):
    subprocess.run([HUMBLES_PYTHON, "-m", "venv", "--clear", tmp_path / "env"], check=True)
    inside("pip", "install", "--no-compile", "numpy==1.21.5")
    inside("pip", "install", "--no-compile", wheel)
    installed = inside("pip", "freeze").lower()
    assert "numpy==1.21.5" in installed
    assert [heavy for heavy in ("opencv", "scikit-learn", "scipy") if heavy in installed] == []
    programs = examples("docs/reference/api.md", "python", services)
    printed = "".join(inside("python", "-c", program) for program in programs)
    assert ("somebody 2 m to the left" in printed, " events" in printed) == (True, True)
    assert "[all] extra" in inside("whowhere", "demo", succeeds=False)


@pytest.mark.parametrize(
    ("machine", "python", "has_dds"),
    [
        ("aarch64", "3.11", False),
        ("aarch64", "3.14", False),
        ("x86_64", "3.14", False),
        ("x86_64", "3.13", True),
    ],
)
def test_everything_has_wheels_on_arm_and_on_python_3_14(machine, python, has_dds):
    # A Jetson with Ubuntu 20.04 has glibc 2.31.
    target = f"--python-platform={machine}-manylinux_2_31", f"--python-version={python}"
    chosen = uv("pip", "compile", ROOT / "pyproject.toml", "--extra=dev", *WHEELS_ONLY, *target)
    assert ("onnxruntime==" in chosen, "cyclonedds==" in chosen, "torch==" in chosen) == (
        True,
        has_dds,
        False,
    )


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this copy is not a git checkout")
def test_an_install_from_git_runs_the_demo(inside, tmp_path):
    # Older pip refuses this form of requirement without a host.
    url = ROOT.as_uri().replace("file://", "git+file://localhost")
    inside("pip", "install", "--no-compile", f"whowhere[all] @ {url}")
    check_the_demo(inside, tmp_path)
