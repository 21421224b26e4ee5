"""The live view: a web page on loopback, and behind it an ordinary client of the services."""

import asyncio
import secrets
import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

from aiohttp import web

from whowhere import limits
from whowhere.credentials import CredentialsFile
from whowhere.errors import UnavailableError
from whowhere.gateway import GatewayClient
from whowhere.identity import IdentityClient
from whowhere_tools.view.feed import Feed
from whowhere_tools.view.site import Site


@contextmanager
def serving(
    gateway: str,
    identity: str | None,
    *,
    credentials: CredentialsFile = None,
    port: int = 0,
    robots: Sequence[str] = (),
) -> Iterator[str]:
    """Serve the page from a thread. Yields its address, which holds the key that opens it."""
    key = secrets.token_urlsafe(18)
    with ExitStack() as stack:
        gateway_client = stack.enter_context(GatewayClient(gateway, credentials=credentials))
        identity_client = (
            stack.enter_context(IdentityClient(identity, credentials=credentials)) if identity else None
        )
        listed = [limits.checked_name(robot, "the robot's name") for robot in robots]
        new_feed = partial(Feed, gateway_client.address, credentials, listed)
        app = Site(gateway_client, identity_client, new_feed, key).app
        listener = stack.enter_context(_listening(port))
        loop = asyncio.new_event_loop()
        stack.callback(loop.close)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.5)
        loop.run_until_complete(runner.setup())
        loop.run_until_complete(web.SockSite(runner, listener).start())
        stack.callback(lambda: loop.run_until_complete(runner.cleanup()))
        thread = threading.Thread(target=loop.run_forever, name="whowhere-view", daemon=True)
        thread.start()
        stack.callback(thread.join)
        stack.callback(loop.call_soon_threadsafe, loop.stop)
        # A browser never sends the part after "#", so the key stays out of logs and referrers.
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/#key={key}"


def _listening(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError:
        raise UnavailableError(f"cannot listen on port {port}: it is in use, or not yours to take") from None
