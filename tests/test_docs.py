import re
import subprocess
import sys

import pytest

from support import ROOT


def test_the_api_example_runs(services):
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "api.md").read_text(), re.DOTALL)
    example = example.replace("127.0.0.1:7471", services["gateway"].address)
    done = subprocess.run([sys.executable, "-c", example], capture_output=True, text=True, check=True)
    assert set(done.stdout.splitlines()) == {"unknown 2.0 m ahead in odom"}


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
