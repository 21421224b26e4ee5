"""Serves the live view: a web page on loopback, whose server is an ordinary client of the services."""

import asyncio
import secrets
import socket
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import partial

from aiohttp import web

from whowhere import limits
from whowhere.credentials import CredentialsFile
from whowhere.errors import UnavailableError
from whowhere.gateway import GatewayClient
from whowhere.identity import IdentityClient
from whowhere_tools.web_view.app import WebApp
from whowhere_tools.web_view.feed import Feed


@contextmanager
def serving(
    gateway: str,
    identity: str | None,
    *,
    credentials: CredentialsFile = None,
    port: int = 0,
    robots: Sequence[str] = (),
) -> Iterator[str]:
    """Serve the page from a thread during the block. Yield its URL, which holds the key that opens it.

    `gateway` and `identity` are the services' addresses. Without `identity`, the page has no gallery and
    no events. `robots` are listed even while they are offline.
    """
    key = secrets.token_urlsafe(18)
    listed = [limits.checked_name(robot, "the robot's name") for robot in robots]
    stop: Future[None] = Future()
    # The clients are closed before the thread is joined. That ends any call in which the thread waits.
    with (
        _listen(port) as listener,
        ThreadPoolExecutor(1, "whowhere-view") as thread,
        GatewayClient(gateway, credentials=credentials) as gateway_client,
        IdentityClient(identity, credentials=credentials) if identity else nullcontext() as identity_client,
    ):
        web_app = WebApp(gateway_client, identity_client, partial(Feed, gateway, credentials, listed), key)
        # A browser never sends the part after "#", so the key stays out of logs and referrers.
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/#key={key}"
        try:
            server = thread.submit(asyncio.run, _serve(web_app.app, listener, stop))
            yield address
        finally:
            stop.set_result(None)
    server.result()


async def _serve(app: web.Application, listener: socket.socket, stop: Future[None]) -> None:
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.5)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        await asyncio.wrap_future(stop)
    finally:
        await runner.cleanup()


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError:
        raise UnavailableError(f"cannot listen on port {port}: it is in use, or you may not use it") from None
