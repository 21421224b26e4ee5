"""Commands that run services."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from whowhere_tools.cli.commands import app


@app.command()
def up(
    gallery: Annotated[Path, Option(help="The gallery file. It is made if it is missing.")] = Path(
        "gallery.db"
    ),
    port: Annotated[
        int, Option(min=0, max=65_000, help="The gateway's; the others follow. 0 takes free ones.")
    ] = 7471,
) -> None:
    """Run all four services on loopback, until Ctrl-C."""
    from whowhere_tools.cli import services

    services.up(gallery, port)


@app.command(
    context_settings={"allow_extra_args": True, "ignore_unknown_options": True}, add_help_option=False
)
def serve(context: typer.Context, name: Annotated[str, Argument(metavar="NAME")]) -> None:
    """Run one service: gateway, tracker, detector or identity.

    For its settings: whowhere serve NAME --help
    """
    from whowhere_services.runtime.launch import launch

    if name == "--help":
        print(context.get_help())
    else:
        launch(name, context.args)
