"""The command that serves the live view."""

from typing import Annotated

from typer import Option

from whowhere_cli.commands import app

Service = Annotated[
    str | None, Option(metavar="HOST:PORT", help="By default, where the credentials or `whowhere up` put it.")
]


@app.command()
def view(
    gateway: Service = None,
    identity: Service = None,
    port: Annotated[int, Option(min=0, max=65_535, help="The page's, on loopback. 0 takes a free one.")] = 0,
    robot: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Always list this robot, also while it is offline. It may be repeated."),
    ] = None,
) -> None:
    """Serve a web page that shows running services' robots, events and gallery, until Ctrl-C."""
    import signal
    from contextlib import suppress

    from whowhere.transport import default_address
    from whowhere_tools.output.terminal import say
    from whowhere_tools.web_view import serving

    # The usual identity service need not be the one that another gateway uses.
    if not gateway:
        gateway, identity = default_address("gateway"), identity or default_address("identity")
    with suppress(KeyboardInterrupt), serving(gateway, identity, port=port, robots=robot or ()) as address:
        print(address, flush=True)
        say("Open that address in a browser on this machine. Ctrl-C stops the page.")
        signal.pause()
