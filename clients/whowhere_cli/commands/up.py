"""Defines `whowhere up`, which runs all four services and the live view on this machine."""

import threading
from contextlib import ExitStack, suppress
from typing import Annotated

from typer import Option

from whowhere_cli import options
from whowhere_services import NAMES


def up(
    gallery: options.Gallery = None,
    port: Annotated[
        int, Option(min=0, max=65_000, help="The gateway's port. The others follow it. 0 takes free ones.")
    ] = 7471,
    lan: Annotated[
        bool, Option("--lan", help="Serve other machines too, with TLS, and write credentials for them.")
    ] = False,
    robot: Annotated[str, Option(metavar="NAME", help="With --lan: the robot's name.")] = "robot",
    host: Annotated[
        str | None, Option(help="With --lan: this machine's name or address.  [default: its first address]")
    ] = None,
    site: options.SiteFolder = options.DEFAULT_SITE,
    overrides: options.SettingOverrides = None,
) -> None:
    """Run all four services, until Ctrl-C. They listen on loopback unless you give --lan."""
    from whowhere.credentials import NO_CREDENTIALS
    from whowhere_tools.operations.lan_site import LanSite
    from whowhere_tools.operations.local_services import local_services
    from whowhere_tools.output.terminal import say
    from whowhere_tools.web_view import serving

    lan_site = LanSite(site, robot, host) if lan else None
    access = lan_site.site if lan_site else None
    with (
        local_services(NAMES, gallery, port, overrides, access, restarts=True, for_a_fleet=True) as services,
        suppress(KeyboardInterrupt),
        ExitStack() as stack,
    ):
        if lan_site:
            lan_site.publish(services)
        for name in NAMES:
            if service := services.get(name):
                metrics = f"http://{service.metrics_address}/metrics"
                print(f"{name:9}{service.address}  metrics {metrics}", flush=True)
        if "identity" in services and (not lan_site or lan_site.operator_file.exists()):
            credentials = lan_site.operator_file if lan_site else NO_CREDENTIALS
            web_view = serving(
                services["gateway"].address, services["identity"].address, credentials=credentials
            )
            print(f"{'view':9}{stack.enter_context(web_view)}", flush=True)
        say("Running. Ctrl-C stops all four.")
        threading.Event().wait()
