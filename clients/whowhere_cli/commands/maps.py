"""Defines `whowhere maps`, which manages the maps of a site's floors."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument

from whowhere_cli import options

group = typer.Typer(help="Add, list and remove the maps of a site's floors.", no_args_is_help=True)

MapName = Annotated[str, Argument(help="The name that robots give with --map-name.")]


@group.command()
def add(
    name: MapName,
    file: Annotated[Path, Argument(metavar="F.yaml", help="A ROS occupancy map, as map_saver writes it.")],
    gallery: options.Gallery = None,
    identity: options.RunningService = None,
    credentials: options.Credentials = None,
) -> None:
    """Store a map, or replace the one of this name. Running robots use it within seconds.

    Example: whowhere maps add ground ground.yaml --gallery staff.db
    """
    from whowhere_services.common.map_encoding import encode_map
    from whowhere_services.runtime.map_files import read_map
    from whowhere_tools.site.connection import connect_to_site
    from whowhere_tools.site.printing import print_maps

    floor_map = encode_map(name, read_map(file))
    with connect_to_site(gallery, identity, credentials, writes=True, may_create=True) as site:
        site.set_map(floor_map)
    print_maps([floor_map], as_json=False)


@group.command("list")
def list_maps(
    as_json: options.AsJson = False,
    gallery: options.Gallery = None,
    identity: options.RunningService = None,
    credentials: options.Credentials = None,
) -> None:
    """List the maps."""
    from whowhere_tools.site.connection import connect_to_site
    from whowhere_tools.site.printing import print_maps

    with connect_to_site(gallery, identity, credentials) as site:
        print_maps(site.layout().maps, as_json)


@group.command()
def remove(
    name: MapName,
    gallery: options.Gallery = None,
    identity: options.RunningService = None,
    credentials: options.Credentials = None,
) -> None:
    """Remove a map on which no area lies."""
    from whowhere_tools.site.connection import connect_to_site

    with connect_to_site(gallery, identity, credentials, writes=True) as site:
        site.remove_map(name)
