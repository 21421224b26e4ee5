"""Defines `whowhere areas`, which manages the named parts of a site's floors."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from whowhere_cli import options

group = typer.Typer(help="Set, list and remove a site's named areas.", no_args_is_help=True)


@group.command("set")
def set_areas(
    file: Annotated[Path, Argument(metavar="F.yaml", help="The areas, each with its name and corners.")],
    remove_others: Annotated[
        bool, Option("--remove-others", help="Also remove every area that is not in the file.")
    ] = False,
    gallery: options.Gallery = None,
    identity: options.RunningService = None,
    credentials: options.Credentials = None,
) -> None:
    """Store a file's areas, in place of any of the same names. Running robots use them within seconds.

    Example: whowhere areas set areas.yaml --gallery staff.db
    """
    from whowhere.readings import MAP_FRAME
    from whowhere_tools.output.terminal import say
    from whowhere_tools.site.area_files import read_areas
    from whowhere_tools.site.connection import connect_to_site
    from whowhere_tools.site.printing import print_areas

    # The file is checked before any gallery is made, and again once the site's maps are known.
    read_areas(file)
    with connect_to_site(gallery, identity, credentials, writes=True, may_create=True) as site:
        map_names = {each.name for each in site.layout().maps}
        areas = read_areas(file, map_names)
        removed = site.set_areas(areas, remove_others=remove_others)
    print_areas(areas, as_json=False)
    if map_names and any(area.frame == MAP_FRAME and not area.map for area in areas):
        say("An area with no `map` applies only to robots that name no map.")
    if removed:
        say(f"Removed: {', '.join(removed)}")


@group.command("list")
def list_areas(
    as_json: options.AsJson = False,
    as_yaml: Annotated[bool, Option("--yaml", help="Print the file that `areas set` takes.")] = False,
    gallery: options.Gallery = None,
    identity: options.RunningService = None,
    credentials: options.Credentials = None,
) -> None:
    """List the areas."""
    from whowhere_tools.site.area_files import areas_yaml
    from whowhere_tools.site.connection import connect_to_site
    from whowhere_tools.site.printing import print_areas

    with connect_to_site(gallery, identity, credentials) as site:
        areas = site.layout().areas
    if as_yaml:
        print(areas_yaml(areas), end="")
    else:
        print_areas(areas, as_json)


@group.command()
def remove(
    name: Annotated[str, Argument(help="The name, as `whowhere areas list` shows it.")],
    gallery: options.Gallery = None,
    identity: options.RunningService = None,
    credentials: options.Credentials = None,
) -> None:
    """Remove an area. The events that name it stay."""
    from whowhere.errors import NotFoundError
    from whowhere_tools.site.connection import connect_to_site

    with connect_to_site(gallery, identity, credentials, writes=True) as site:
        if not site.set_areas(remove=[name]):
            raise NotFoundError(f"the site has no area called {name!r}")
