"""Defines `whowhere identify`, which says who is in each crop."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from whowhere_cli import options


def identify(
    path: Annotated[Path, Argument(help="A crop of one person, or a folder of unrelated crops.")],
    claim: Annotated[
        str | None, Option(metavar="NAME", help="Only say whether each crop shows this person.")
    ] = None,
    gallery: options.Gallery = None,
    identity: options.RunningService = None,
    overrides: options.SettingOverrides = None,
    as_json: options.AsJson = False,
    credentials: options.Credentials = None,
) -> None:
    """Say who is in each crop.

    Example: whowhere identify crops/ --gallery staff.db --json
    """
    from whowhere_tools.gallery.connection import connect_to_gallery
    from whowhere_tools.operations.connect import Endpoint
    from whowhere_tools.output.gallery_text import print_identification, print_verification
    from whowhere_tools.sources.image_files import batches
    from whowhere_tools.sources.pictures import Pictures

    crops = Pictures(path, "identifying")
    with connect_to_gallery(
        gallery, Endpoint.given(identity, credentials), overrides, fetches=True
    ) as client:
        for batch in batches(crops):
            if claim is None:
                for file, identification in zip(batch, client.identify(batch.values()), strict=True):
                    print_identification(file, identification, as_json)
            else:
                for file, verification in zip(batch, client.verify(claim, batch.values()), strict=True):
                    print_verification(file, claim, verification, as_json)
    crops.finish()
