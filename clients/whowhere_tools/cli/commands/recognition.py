"""Commands that fetch models, and train and score recognition."""

from typing import Annotated

import typer
from typer import Argument

from whowhere_tools.cli.commands import AsJson, app

models = typer.Typer(
    help="The networks that the services load. WHOWHERE_MODELS sets their folder.", no_args_is_help=True
)
app.add_typer(models, name="models")


@models.command()
def fetch(
    services: Annotated[
        list[str] | None, Argument(metavar="[SERVICE]...", help="Only for these. By default, for all.")
    ] = None,
) -> None:
    """Download the pretrained weights, check them, and build the networks that are missing.

    Example: whowhere models fetch identity
    """
    from whowhere_tools.cli import models as work

    work.fetch(services)


@models.command(name="list")
def list_models(as_json: AsJson = False) -> None:
    """Say what each network is made from, and whether it is built."""
    from whowhere_tools.cli import models as work

    work.show(as_json)
