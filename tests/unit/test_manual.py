"""Checks the manual without running it: its links, its fault codes and its commands' options."""

import re
from urllib.parse import unquote, urlsplit

import pytest

from support.examples import PAGES, commands, examples
from support.helpers import ROOT
from whowhere import FaultCode
from whowhere.credentials import Credentials
from whowhere_cli.app import command


def test_the_readmes_example_has_ten_lines():
    (example,) = examples("README.md", "python", {})
    assert len([line for line in example.splitlines() if line]) <= 10


def test_the_manual_lists_every_fault_code_and_no_other():
    listed = re.findall(r"^\| `(\w+)` \|", (ROOT / "docs/reference/checks.md").read_text(), re.MULTILINE)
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
def test_each_command_has_the_options_that_the_manual_gives_it(page, monkeypatch):
    """This only parses the commands. `make test-cluster` also runs them."""
    # Parsing `--credentials` reads the file, which an earlier command of the page would have written.
    monkeypatch.setattr(Credentials, "read", lambda path: Credentials(path, "", "", "", "", {}))
    for words in commands(page):
        found = command()
        while hasattr(found, "commands"):
            found, words = found.commands[words[0]], words[1:]
        assert found.make_context("whowhere", words).command is found
