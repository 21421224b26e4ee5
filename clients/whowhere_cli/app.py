"""The `whowhere` command: options are in `commands`, and the work is beside this file."""

import importlib
from typing import Any

import typer

from whowhere_cli.commands import app
from whowhere_cli.credentials import add_credentials_option
from whowhere_cli.repeats import refuse_repeated_options

# In the order of the help text.
_TOPICS = (
    "streaming",
    "services",
    "access",
    "view",
    "gallery",
    "detection",
    "tracking",
    "multiclassifier",
    "recognition",
)


def command() -> Any:
    for topic in _TOPICS:
        importlib.import_module(f"whowhere_cli.commands.{topic}")
    whole = typer.main.get_command(app)
    add_credentials_option(whole)
    refuse_repeated_options(whole)
    return whole
