"""`whowhere people`: the gallery's people, and where they were seen."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from whowhere_cli.commands import AsJson, Gallery, Running

if TYPE_CHECKING:
    from whowhere.identity import IdentityClient
    from whowhere_services.identity.storage.database import Access

people = typer.Typer(
    help="List, find, rename, merge, forget, export and import people.", no_args_is_help=True
)

Name = Annotated[str, Argument(help="As `whowhere people list` shows it.")]
_LARGEST_CURSOR = 2**63 - 1


def _connected(
    gallery: str | None, identity: str | None, access: "Access" = "read"
) -> "AbstractContextManager[IdentityClient]":
    from whowhere_cli.gallery import connected

    return connected(gallery, identity, access=access)


@people.command("list")
def list_people(gallery: Gallery = None, identity: Running = None, as_json: AsJson = False) -> None:
    """List everybody, with where they were last seen."""
    from whowhere_cli import people as work

    with _connected(gallery, identity) as client:
        work.print_people(client.people(), as_json)


@people.command()
def locate(name: Name, gallery: Gallery = None, identity: Running = None, as_json: AsJson = False) -> None:
    """Say where a person was last seen."""
    from whowhere_cli import people as work

    with _connected(gallery, identity) as client:
        work.print_place(name, client.locate(name), as_json)


@people.command()
def events(
    after: Annotated[
        int | None, Option(min=0, max=_LARGEST_CURSOR, metavar="CURSOR", help="Start after this event.")
    ] = None,
    latest: Annotated[
        int | None, Option(min=0, max=2**32 - 1, metavar="N", help="Start with the newest N events.")
    ] = None,
    follow: Annotated[bool, Option("--follow", help="Go on with new events, until Ctrl-C.")] = False,
    gallery: Gallery = None,
    identity: Running = None,
    as_json: AsJson = False,
) -> None:
    """Print who appeared, was identified, was a stranger, or left.

    Example: whowhere people events --latest 20 --follow --identity 127.0.0.1:7474
    """
    from whowhere_cli import people as work

    with _connected(gallery, identity) as client:
        work.print_events(client.events(after, latest=latest, follow=follow), as_json)


@people.command()
def rename(name: Name, new_name: str, gallery: Gallery = None, identity: Running = None) -> None:
    """Give a person another name."""
    with _connected(gallery, identity, "write") as client:
        client.rename(name, new_name)


@people.command()
def merge(
    name: Annotated[str, Argument(help="The name that goes.")],
    into: Annotated[str, Argument(help="The name that stays.")],
    gallery: Gallery = None,
    identity: Running = None,
) -> None:
    """Make one person of two, with the outfits and sightings of both."""
    with _connected(gallery, identity, "write") as client:
        client.merge(name, into)


@people.command()
def forget(name: Name, gallery: Gallery = None, identity: Running = None) -> None:
    """Remove a person with their outfits, sightings and events. It cannot be undone."""
    with _connected(gallery, identity, "write") as client:
        client.forget(name)


@people.command()
def export(
    file: Annotated[Path, Argument(help="It must not exist yet.")],
    name: Annotated[list[str] | None, Option(help="Only this person. It may be repeated.")] = None,
    gallery: Gallery = None,
    identity: Running = None,
) -> None:
    """Write people's names and outfits to a file.

    Example: whowhere people export staff.jsonl --gallery staff.db
    """
    from whowhere_cli import people as work

    with _connected(gallery, identity, "export") as client:
        work.export(client, file, name or ())


@people.command("import")
def import_file(
    file: Annotated[Path, Argument(help="From `whowhere people export`.")],
    gallery: Gallery = None,
    identity: Running = None,
) -> None:
    """Add exported people. A name that is there already gains the outfits that it lacks."""
    from whowhere_cli import people as work

    work.import_file(file, gallery, identity)


@people.command()
def audit(
    after: Annotated[
        int, Option(min=0, max=_LARGEST_CURSOR, metavar="NUMBER", help="Start after this record.")
    ] = 0,
    gallery: Gallery = None,
    identity: Running = None,
    as_json: AsJson = False,
) -> None:
    """Print who enrolled, confirmed, renamed, merged, forgot, exported or imported whom."""
    from whowhere_cli import people as work

    with _connected(gallery, identity) as client:
        work.print_audit(client.audit(after), as_json)
