"""Defines `whowhere people`, which manages the gallery's people and reads their sightings."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from whowhere_cli import options

if TYPE_CHECKING:
    from whowhere.identity import IdentityClient
    from whowhere_services.identity.storage.database import Access

group = typer.Typer(help="List, find, rename, merge, forget, export and import people.", no_args_is_help=True)

PersonName = Annotated[str, Argument(help="The name, as `whowhere people list` shows it.")]
_LARGEST_CURSOR = 2**63 - 1


def _connect(
    gallery: str | None,
    identity: str | None,
    credentials: Path | None,
    access: "Access" = "read",
    *,
    may_create: bool = False,
) -> "AbstractContextManager[IdentityClient]":
    from whowhere.identity import IdentityClient
    from whowhere_tools.gallery.connection import connect_to_gallery
    from whowhere_tools.operations.connect import Endpoint

    return connect_to_gallery(
        IdentityClient, gallery, Endpoint.given(identity, credentials), access=access, may_create=may_create
    )


@group.command("list")
def list_people(
    gallery: options.Gallery = None,
    identity: options.RunningService = None,
    as_json: options.AsJson = False,
    credentials: options.Credentials = None,
) -> None:
    """List everybody, with where they were last seen."""
    from whowhere_tools.output.gallery_text import print_people

    with _connect(gallery, identity, credentials) as client:
        print_people(client.people(), as_json)


@group.command()
def locate(
    name: PersonName,
    gallery: options.Gallery = None,
    identity: options.RunningService = None,
    as_json: options.AsJson = False,
    credentials: options.Credentials = None,
) -> None:
    """Say where a person was last seen."""
    from whowhere_tools.output.gallery_text import print_last_sighting

    with _connect(gallery, identity, credentials) as client:
        print_last_sighting(name, client.locate(name), as_json)


@group.command()
def events(
    after: Annotated[
        int | None, Option(min=0, max=_LARGEST_CURSOR, metavar="CURSOR", help="Start after this event.")
    ] = None,
    latest: Annotated[
        int | None, Option(min=0, max=2**32 - 1, metavar="N", help="Start with the newest N events.")
    ] = None,
    follow: Annotated[bool, Option("--follow", help="Go on with new events, until Ctrl-C.")] = False,
    gallery: options.Gallery = None,
    identity: options.RunningService = None,
    as_json: options.AsJson = False,
    credentials: options.Credentials = None,
) -> None:
    """Print the events in the order in which they were stored. `whowhere history` searches them.

    Example: whowhere people events --latest 20 --follow --identity 127.0.0.1:7474
    """
    from whowhere_tools.site.printing import print_events

    with _connect(gallery, identity, credentials) as client:
        print_events(client.events(after, latest=latest, follow=follow), as_json)


@group.command()
def rename(
    name: PersonName,
    new_name: str,
    gallery: options.Gallery = None,
    identity: options.RunningService = None,
    credentials: options.Credentials = None,
) -> None:
    """Give a person another name."""
    with _connect(gallery, identity, credentials, "write") as client:
        client.rename(name, new_name)


@group.command()
def merge(
    name: Annotated[str, Argument(help="The name that is removed.")],
    into: Annotated[str, Argument(help="The name that is kept.")],
    gallery: options.Gallery = None,
    identity: options.RunningService = None,
    credentials: options.Credentials = None,
) -> None:
    """Make one person of two, with the outfits and sightings of both."""
    with _connect(gallery, identity, credentials, "write") as client:
        client.merge(name, into)


@group.command()
def forget(
    name: PersonName,
    gallery: options.Gallery = None,
    identity: options.RunningService = None,
    credentials: options.Credentials = None,
) -> None:
    """Remove a person with their outfits, sightings and events. It cannot be undone."""
    with _connect(gallery, identity, credentials, "write") as client:
        client.forget(name)


@group.command()
def outfits(
    name: PersonName,
    gallery: options.Gallery = None,
    identity: options.RunningService = None,
    as_json: options.AsJson = False,
    credentials: options.Credentials = None,
) -> None:
    """List a person's outfits and their face, each with its id."""
    from whowhere_tools.output.gallery_text import print_outfits

    with _connect(gallery, identity, credentials) as client:
        print_outfits(client.outfits(name), as_json)


@group.command()
def remove_outfit(
    name: PersonName,
    outfit: Annotated[
        int, Argument(min=0, max=_LARGEST_CURSOR, help="The id, as `whowhere people outfits` shows it.")
    ],
    gallery: options.Gallery = None,
    identity: options.RunningService = None,
    credentials: options.Credentials = None,
) -> None:
    """Remove one of a person's outfits, or their face. It cannot be undone."""
    with _connect(gallery, identity, credentials, "write") as client:
        client.remove_outfit(name, outfit)


@group.command()
def export(
    file: Annotated[Path, Argument(help="The file to write. It must not exist yet.")],
    name: Annotated[list[str] | None, Option(help="Only this person. It may be repeated.")] = None,
    gallery: options.Gallery = None,
    identity: options.RunningService = None,
    credentials: options.Credentials = None,
) -> None:
    """Write people's names, outfits and faces to a file, without the outfits that a face taught.

    Example: whowhere people export staff.jsonl --gallery staff.db
    """
    from whowhere_tools.gallery.outfit_files import write_outfits
    from whowhere_tools.output.gallery_text import counted
    from whowhere_tools.output.terminal import say, with_progress

    with _connect(gallery, identity, credentials, "export") as client:
        count = write_outfits(file, with_progress(client.export_outfits(name or ()), "exporting", None))
        say(f"{file}: {counted(count, 'outfit')}. The file is personal data.")


@group.command("import")
def import_file(
    file: Annotated[Path, Argument(help="A file from `whowhere people export`.")],
    gallery: options.Gallery = None,
    identity: options.RunningService = None,
    credentials: options.Credentials = None,
) -> None:
    """Add exported people. A name that is there already gains the outfits that it lacks."""
    from whowhere_tools.gallery.outfit_files import outfit_batches, read_outfits
    from whowhere_tools.output.gallery_text import counted
    from whowhere_tools.output.terminal import say, with_progress

    outfits = read_outfits(file)
    with _connect(gallery, identity, credentials, "write", may_create=True) as client:
        batches = outfit_batches(with_progress(outfits, "importing", len(outfits)))
        added = sum(map(client.import_outfits, batches))
    say(f"{file}: {counted(len(outfits), 'outfit')}, {added} new")


@group.command()
def audit(
    after: Annotated[
        int, Option(min=0, max=_LARGEST_CURSOR, metavar="NUMBER", help="Start after this record.")
    ] = 0,
    gallery: options.Gallery = None,
    identity: options.RunningService = None,
    as_json: options.AsJson = False,
    credentials: options.Credentials = None,
) -> None:
    """Print who enrolled, confirmed, renamed, merged, forgot, exported or imported whom."""
    from whowhere_tools.output.gallery_text import print_audit

    with _connect(gallery, identity, credentials) as client:
        print_audit(client.audit(after), as_json)
