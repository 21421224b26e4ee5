import re
import subprocess
import sys
from urllib.parse import unquote, urlsplit

import pytest

from examples import examples
from support import ROOT

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]
# For each example of a page, in order: a line that it must print.
PRINTED = {
    "docs/api.md": [r"somebody 2 m to the left in odom", r"robot-2 sees 0 people", r"20 results"],
    "README.md": [r"\[\(None, 1\.\d+, -?0\.\d+\)\]"],
}


@pytest.mark.parametrize("page", PRINTED)
def test_the_python_examples_run(services, page):
    for example, line in zip(examples(page, "python", services), PRINTED[page], strict=True):
        done = subprocess.run([sys.executable, "-c", example], capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        assert re.search(f"^{line}$", done.stdout, re.MULTILINE), done.stdout + done.stderr


def test_the_readmes_example_has_ten_lines():
    (example,) = examples("README.md", "python", {})
    assert len([line for line in example.splitlines() if line]) <= 10


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def leads_somewhere(page, link):
    parts = urlsplit(link)
    target = page.parent / unquote(parts.path) if parts.path else page
    return bool(parts.scheme) or (
        target.exists() and (not parts.fragment or parts.fragment in anchors(target))
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\(([^)\s]+)", re.sub(r"`[^`\n]*`", "", prose(page)))
    assert [link for link in links if not leads_somewhere(page, link)] == []
