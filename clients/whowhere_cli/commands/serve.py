"""Defines `whowhere serve`, which runs one service."""

from typing import Annotated

import typer
from typer import Argument

PASS_FLAGS_THROUGH = {"allow_extra_args": True, "ignore_unknown_options": True}
"""These settings make Typer leave all flags in `context.args`, because the service parses them itself."""


def serve(context: typer.Context, name: Annotated[str, Argument(metavar="NAME")]) -> None:
    """Run one service: gateway, tracker, detector or identity.

    For its settings: whowhere serve NAME --help
    """
    from whowhere_services.runtime.launch import launch

    if name == "--help":
        print(context.get_help())
    else:
        launch(name, context.args)
