"""The manual's examples, for the tests that run them."""

import re

from support import ROOT
from whowhere.transport import DEFAULT_ADDRESSES


def examples(page, language, services):
    """A page's blocks of code, with these services' addresses in place of the usual ones."""
    text = (ROOT / page).read_text()
    for name, service in services.items():
        text = text.replace(DEFAULT_ADDRESSES[name], service.address)
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)
