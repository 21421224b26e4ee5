"""Defines `whowhere models`, which fetches and lists the networks that the services load."""

import json
from typing import Annotated

import typer
from typer import Argument, Option

from whowhere_cli import options
from whowhere_services import NAMES

group = typer.Typer(
    help="The networks that the services load. WHOWHERE_MODELS sets their folder.", no_args_is_help=True
)


@group.command()
def fetch(
    services: Annotated[
        list[str] | None, Argument(metavar="[SERVICE]...", help="Only for these. By default, for all.")
    ] = None,
    faces: Annotated[bool, Option("--faces", help="Also fetch the two networks for faces.")] = False,
) -> None:
    """Download the pretrained weights, check them, and build the networks that are missing.

    Example: whowhere models fetch identity
    """
    from whowhere.errors import InvalidInputError
    from whowhere_services.runtime.models.registry import models_of
    from whowhere_tools.operations import fetch_models
    from whowhere_tools.output.terminal import say

    if unknown := set(services or ()) - set(NAMES):
        raise InvalidInputError(f"{min(unknown)!r} is none of the services: {', '.join(NAMES)}")
    for service in services or NAMES:
        for model in models_of(service, with_faces=faces):
            fetch_models.fetch(model, say)
            print(model.path)


@group.command("list")
def list_models(as_json: options.AsJson = False) -> None:
    """Say what each network is made from, and whether it is built."""
    from whowhere_services.runtime.models.registry import models_of

    for service in NAMES:
        for model in models_of(service):
            fields = {
                "service": service,
                "model": model.name,
                "state": "ready" if model.path.is_file() else "missing",
                "source": model.source.repository,
                "licence": model.source.licence,
                "path": str(model.path),
            }
            print(json.dumps(fields) if as_json else "  ".join(f"{each:9}" for each in fields.values()))
