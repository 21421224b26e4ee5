"""The command says its version, and how to get an optional package that it lacks."""

import subprocess
import sys
from importlib.metadata import version

import pytest

from support.helpers import succeed

WITHOUT = """
import sys
sys.modules[sys.argv.pop(1)] = None
from whowhere_cli.__main__ import main
main()
"""


@pytest.mark.parametrize(
    ("package", "words", "advice"),
    [
        ("cyclonedds", ["ros", "--loopback"], "CYCLONEDDS_HOME"),
        ("cyclonedds", ["doctor", "--ros", "--loopback"], "[ros] extra"),
        ("torch", ["train", "laser", ".", "--out", "laser.npz"], "[train] extra"),
    ],
)
def test_a_command_says_how_to_get_the_package_that_it_lacks(package, words, advice, tmp_path):
    command = [sys.executable, "-c", WITHOUT, package, *words]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    (line,) = done.stderr.splitlines()
    assert (done.returncode, f"this needs {package};" in line, advice in line) == (1, True, True)


def test_the_command_prints_its_version():
    assert succeed("--version") == f"whowhere {version('whowhere')}\n"
