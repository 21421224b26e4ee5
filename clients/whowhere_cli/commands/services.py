"""Commands that run services."""

from typing import Annotated

import typer
from typer import Argument, Option

from whowhere_cli.commands import DEFAULT_SITE, Gallery, SettingOverrides, SiteFolder, app


@app.command()
def up(
    gallery: Gallery = None,
    port: Annotated[
        int, Option(min=0, max=65_000, help="The gateway's; the others follow. 0 takes free ones.")
    ] = 7471,
    lan: Annotated[
        bool, Option("--lan", help="Serve other machines too, with TLS, and write credentials for them.")
    ] = False,
    robot: Annotated[str, Option(metavar="NAME", help="With --lan: the robot's name.")] = "robot",
    host: Annotated[
        str | None, Option(help="With --lan: this machine's name or address.  [default: its first address]")
    ] = None,
    site: SiteFolder = DEFAULT_SITE,
    changes: SettingOverrides = None,
) -> None:
    """Run all four services, until Ctrl-C. They listen on loopback unless you give --lan."""
    from whowhere_cli import up as work

    work.up(gallery, port, changes, work.Lan(site, robot, host) if lan else None)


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
