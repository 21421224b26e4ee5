"""Extracts the manual's examples, for the tests that run them."""

import re
import shlex
import textwrap

from support.helpers import ROOT
from whowhere.transport import DEFAULT_ADDRESSES

PAGES = [
    str(page.relative_to(ROOT)) for page in (*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md")))
]
GUIDES = [page for page in PAGES if page.startswith("docs/guides/")]


def examples(page, language, services):
    """Return a page's blocks of code, with these services' addresses in place of the usual ones."""
    text = (ROOT / page).read_text()
    for name, service in services.items():
        text = text.replace(DEFAULT_ADDRESSES[name], service.address)
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def commands(page):
    """Return the arguments of each `whowhere` command in a page's blocks of code, up to any pipe."""
    blocks = "".join(re.findall(r"```\w*\n(.*?)```", (ROOT / page).read_text(), re.DOTALL))
    lines = re.findall(r"^ *whowhere ([^|\n]*)", blocks.replace("\\\n", ""), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


def steps(page):
    """Yield each block of code in turn, as the prose before it, its language and its text."""
    for prose, language, block in re.findall(
        r"(.*?)```(\w*)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL
    ):
        yield " ".join(prose.split()), language, textwrap.dedent(block)
