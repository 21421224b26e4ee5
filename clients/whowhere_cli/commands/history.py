"""Defines `whowhere history`, which searches the stored events."""

from typing import Annotated

import typer
from typer import Argument, Option

from whowhere_cli import options

group = typer.Typer(help="Search events, list a person's visits, and list the robots.", no_args_is_help=True)

AsCsv = Annotated[bool, Option("--csv", help="Print CSV, which is safe to open in a spreadsheet.")]


def _check_one_format(as_json: bool, as_csv: bool) -> None:
    from whowhere.errors import InvalidInputError

    if as_json and as_csv:
        raise InvalidInputError("give --json or --csv, but not both")


@group.command()
def events(
    name: Annotated[str, Option(show_default=False, help="Only this person's events.")] = "",
    label: Annotated[str, Option(show_default=False, help="Only this stranger's, such as 'person 3'.")] = "",
    strangers: Annotated[bool, Option("--strangers", help="Only strangers' events.")] = False,
    kind: Annotated[
        list[str] | None, Option(help="Only this kind, such as entered. It may be repeated.")
    ] = None,
    robot: Annotated[str, Option(show_default=False, help="Only this robot's events.")] = "",
    area: Annotated[str, Option(show_default=False, help="Only events in this area, or about it.")] = "",
    day: options.Day = None,
    since: options.Since = None,
    until: options.Until = None,
    oldest_first: Annotated[bool, Option("--oldest-first", help="Start with the oldest event.")] = False,
    limit: Annotated[int | None, Option(min=1, max=2**31, metavar="N", help="Stop after N events.")] = None,
    as_json: options.AsJson = False,
    as_csv: AsCsv = False,
    gallery: options.Gallery = None,
    identity: options.RunningService = None,
    credentials: options.Credentials = None,
) -> None:
    """Print the events that pass every filter, newest first.

    Example: whowhere history events --strangers --area "store room" --since 19:00 --gallery staff.db
    """
    from itertools import chain, islice

    from whowhere.errors import InvalidInputError
    from whowhere.results.history import EventFilter
    from whowhere.results.sightings import EventKind
    from whowhere_tools.output.terminal import say
    from whowhere_tools.site.connection import connect_to_site
    from whowhere_tools.site.printing import print_events
    from whowhere_tools.site.times import parse_span

    _check_one_format(as_json, as_csv)
    known = {each.name.lower(): each for each in EventKind}
    if unknown := [each for each in kind or () if each not in known]:
        raise InvalidInputError(f"there is no kind {unknown[0]!r}; the kinds are {', '.join(known)}")
    kinds = [known[each] for each in kind or ()]
    chosen = EventFilter(name, label, kinds, robot, area, strangers, *parse_span(day, since, until))
    with connect_to_site(gallery, identity, credentials) as site:
        found = site.events(chosen, oldest_first=oldest_first)
        # A search that fails must print nothing, not even the header of the CSV.
        if not (first := list(islice(found, 1))):
            say("No stored event passes these filters.")
        print_events(islice(chain(first, found), limit), as_json, as_csv)


@group.command()
def visits(
    name: Annotated[str, Argument(help="The name, as `whowhere people list` shows it.")],
    day: options.Day = None,
    since: options.Since = None,
    until: options.Until = None,
    as_json: options.AsJson = False,
    as_csv: AsCsv = False,
    gallery: options.Gallery = None,
    identity: options.RunningService = None,
    credentials: options.Credentials = None,
) -> None:
    """Say where a person was, in order and for how long. With no time given, it is about today.

    Example: whowhere history visits alice --day yesterday --gallery staff.db
    """
    from whowhere_tools.output.terminal import say
    from whowhere_tools.site.connection import connect_to_site
    from whowhere_tools.site.printing import print_visits
    from whowhere_tools.site.times import parse_span

    _check_one_format(as_json, as_csv)
    day = day or (None if since or until else "today")
    span = parse_span(day, since, until)
    with connect_to_site(gallery, identity, credentials) as site:
        found = site.visits(name, *span)
    if not found:
        say(f"{name} was not seen {'today' if day == 'today' else 'in that time'}.")
    print_visits(name, found, as_json, as_csv)


@group.command()
def robots(
    as_json: options.AsJson = False,
    gallery: options.Gallery = None,
    identity: options.RunningService = None,
    credentials: options.Credentials = None,
) -> None:
    """List the robots that are online, blind or offline."""
    from whowhere_tools.site.connection import connect_to_site
    from whowhere_tools.site.printing import print_robots

    with connect_to_site(gallery, identity, credentials) as site:
        print_robots(site.robots(), as_json)
