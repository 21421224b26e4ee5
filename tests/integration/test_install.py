"""Installs into a new environment, away from the checkout. The git+file test sees only what is committed."""

import subprocess
import sys
import venv

import pytest

from support.helpers import ROOT, json_lines

pytestmark = pytest.mark.timeout(900)


@pytest.fixture
def inside(tmp_path):
    """Runs a program of the new environment."""
    venv.create(tmp_path / "env", with_pip=True)

    def run(program, *args, succeeds=True):
        done = subprocess.run(
            [tmp_path / "env" / "bin" / program, *args],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            check=False,
        )
        assert (done.returncode == 0) == succeeds, done.stderr
        return done.stdout if succeeds else done.stderr

    return run


def check_the_demo(inside, folder):
    said = inside("whowhere", "demo", "--seconds", "4", "--out", "demo.jsonl", "--video", "demo.mp4")
    assert "orange_top at (" in said
    assert "stranger (person " in said
    assert len(json_lines((folder / "demo.jsonl").read_text())) == 40
    assert (folder / "demo.mp4").stat().st_size > 50_000


def test_the_wheel_is_a_light_sdk_and_with_all_its_extras_runs_the_demo(inside, tmp_path):
    subprocess.run(
        [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", tmp_path, ROOT],
        check=True,
    )
    (wheel,) = tmp_path.glob("whowhere-*.whl")
    inside("pip", "install", "--no-compile", wheel)
    installed = inside("pip", "freeze").lower()
    assert [heavy for heavy in ("opencv", "scikit-learn", "scipy") if heavy in installed] == []
    inside(
        "python",
        "-c",
        "import numpy, whowhere; whowhere.Frame.color(0, numpy.zeros((8, 8, 3), 'u1')).pixels()",
    )
    assert "[all] extra" in inside("whowhere", "demo", succeeds=False)

    inside("pip", "install", "--no-compile", f"{wheel}[all]")
    check_the_demo(inside, tmp_path)


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this copy is not a git checkout")
def test_an_install_from_git_runs_the_demo(inside, tmp_path):
    # Older pip refuses this form of requirement without a host.
    url = ROOT.as_uri().replace("file://", "git+file://localhost")
    inside("pip", "install", "--no-compile", f"whowhere[all] @ {url}")
    check_the_demo(inside, tmp_path)
