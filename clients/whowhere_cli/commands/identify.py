"""Defines `whowhere identify`, which says who is in each crop or portrait."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from whowhere_cli import options


def identify(
    path: Annotated[Path, Argument(help="A crop of one person, or a folder of unrelated crops.")],
    claim: Annotated[
        str | None, Option(metavar="NAME", help="Only say whether each crop shows this person.")
    ] = None,
    faces: Annotated[
        bool, Option("--faces", help="The pictures are portraits, which are named by the face alone.")
    ] = False,
    gallery: options.Gallery = None,
    identity: options.RunningService = None,
    overrides: options.SettingOverrides = None,
    as_json: options.AsJson = False,
    credentials: options.Credentials = None,
) -> None:
    """Say who is in each crop or portrait.

    Example: whowhere identify crops/ --gallery staff.db --json
    """
    from whowhere.identity import IdentityClient
    from whowhere_tools.gallery.connection import connect_to_gallery
    from whowhere_tools.gallery.identify_files import identify_files
    from whowhere_tools.operations.connect import Endpoint
    from whowhere_tools.sources.pictures import Pictures

    pictures = Pictures(path, "identifying")
    with connect_to_gallery(
        IdentityClient, gallery, Endpoint.given(identity, credentials), overrides, fetches=True
    ) as client:
        identify_files(client, pictures, claim, are_portraits=faces, as_json=as_json)
    pictures.finish()
