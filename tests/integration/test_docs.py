"""Runs the Python examples of the README and the reference. tests/cluster works through the guides."""

import re
import subprocess
import sys

import pytest

from support.examples import examples

# Each example of a page, in order, must print a line that matches its pattern.
PRINTED = {
    "docs/reference/api.md": [
        r"somebody 2 m to the left in odom",
        r"robot-2 sees 0 people",
        r"20 results",
        r"\d+ events",
    ],
    "docs/reference/cameras.md": [r"\('front', 'rear'\) \[\]"],
    "docs/reference/following.md": [r"stop: there is no result", r"it drove 0\.\d m"],
    "docs/reference/lidar.md": [r"0 people in base_link"],
    "docs/reference/site.md": [r"\d+ events of strangers"],
    "README.md": [r"\[\(None, 1\.\d+, -?0\.\d+\)\]"],
}


@pytest.mark.parametrize("page", PRINTED)
def test_the_python_examples_run(services, page):
    for example, line in zip(examples(page, "python", services), PRINTED[page], strict=True):
        done = subprocess.run([sys.executable, "-c", example], capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        assert re.search(f"^{line}$", done.stdout, re.MULTILINE), done.stdout + done.stderr
