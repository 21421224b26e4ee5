import re
import subprocess
import sys
from urllib.parse import unquote, urlsplit

import pytest

from support.examples import PAGES, commands, examples
from support.helpers import ROOT
from whowhere import FaultCode
from whowhere_cli.app import command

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


def test_the_manual_lists_every_fault_code_and_no_other():
    listed = re.findall(r"^\| `(\w+)` \|", (ROOT / "docs/checks.md").read_text(), re.MULTILINE)
    assert set(listed) - {"doctor"} == set(FaultCode)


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


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    page = ROOT / page
    links = re.findall(r"\]\(([^)\s]+)", re.sub(r"`[^`\n]*`", "", prose(page)))
    assert [link for link in links if not leads_somewhere(page, link)] == []


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)])
def test_each_command_has_the_options_that_the_manual_gives_it(page):
    """`make test-cluster` also runs them."""
    for words in commands(page):
        found = command()
        while hasattr(found, "commands"):
            found, words = found.commands[words[0]], words[1:]
        assert found.make_context("whowhere", words).command is found
