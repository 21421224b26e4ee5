"""Defines `whowhere view`, which serves the live view of running services."""

import signal
from contextlib import suppress
from typing import Annotated

from typer import Option

from whowhere_cli import options


def view(
    gateway: options.ServiceAddress = None,
    identity: options.ServiceAddress = None,
    port: Annotated[
        int | None,
        Option(
            min=0, max=65_535, help="The page's port, on loopback.  [default: the first free one from 7490]"
        ),
    ] = None,
    robot: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Always list this robot, also while it is offline. It may be repeated."),
    ] = None,
    credentials: options.Credentials = None,
) -> None:
    """Serve a web page that shows running services' robots, floors, strangers and history, until Ctrl-C."""
    from whowhere.transport import default_address
    from whowhere_tools.output.terminal import say
    from whowhere_tools.web_view import serving

    # A gateway that the user names may use another identity service, so the default is not assumed for it.
    if not gateway:
        gateway = default_address("gateway", credentials)
        identity = identity or default_address("identity", credentials)
    web_view = serving(gateway, identity, credentials=credentials, port=port, robots=robot or ())
    with suppress(KeyboardInterrupt), web_view as address:
        print(address, flush=True)
        say("Open that address in a browser on this machine. Ctrl-C stops the page.")
        signal.pause()
