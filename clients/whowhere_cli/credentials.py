"""`--credentials`, for every command that can use a running service."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer

from whowhere_services import NAMES


def _services_of(command: Any) -> list[str]:
    return [option.name for option in command.params if option.name in NAMES]


def _use(context: typer.Context, file: Path | None) -> None:
    if file:
        from whowhere.credentials import VARIABLE
        from whowhere.transport import default_address

        os.environ[VARIABLE] = str(file)
        context.default_map = {name: default_address(name) for name in _services_of(context.command)}


_template = typer.Typer(add_completion=False)


@_template.command()
def _(
    credentials: Annotated[
        Path | None,
        typer.Option(
            metavar="F.json",
            help="Use the running services that this file is for.",
            callback=_use,
            is_eager=True,
            expose_value=False,
        ),
    ] = None,
) -> None: ...


def add_credentials_option(command: Any) -> None:
    """To each command, at any depth, that has an option such as --gateway."""
    if _services_of(command):
        command.params += typer.main.get_command(_template).params
    for each in getattr(command, "commands", {}).values():
        add_credentials_option(each)
