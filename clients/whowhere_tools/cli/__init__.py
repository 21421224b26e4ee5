"""The `whowhere` command: options are in `commands`, and the work is beside this file."""

import importlib

from whowhere_tools.cli.commands import app

__all__ = ["app"]

# In the order of the help text.
for _topic in (
    "streaming",
    "services",
    "view",
    "gallery",
    "detection",
    "tracking",
    "multiclassifier",
    "recognition",
):
    importlib.import_module(f"whowhere_tools.cli.commands.{_topic}")
