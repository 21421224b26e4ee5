"""Serves the guard's console: a web page on loopback, whose server is an ordinary client of the services."""

import asyncio
import socket
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress

from aiohttp import web

from whowhere import limits
from whowhere.credentials import CredentialsFile
from whowhere.errors import UnavailableError
from whowhere_tools.web_view.app import WebApp
from whowhere_tools.web_view.keys import Keys
from whowhere_tools.web_view.services import Services

# The page takes the first of these that is free, so that it is usually at the same port after a restart.
# They follow the ports of the services and of their metrics. 0 stands for any free port.
_USUAL_PORTS = (*range(7490, 7500), 0)


@contextmanager
def serving(
    gateway: str,
    identity: str | None,
    *,
    credentials: CredentialsFile = None,
    port: int | None = None,
    robots: Sequence[str] = (),
) -> Iterator[str]:
    """Serve the page from a thread during the block. Yield its URL, which holds the key that opens it.

    `gateway` and `identity` are the services' addresses. Without `identity`, the page has no gallery, maps or
    history. `port` is by default the first free one from 7490. `robots` are listed even if never heard.
    """
    listed = [limits.checked_name(robot, "the robot's name") for robot in robots]
    stop: Future[None] = Future()
    # The clients are closed before the thread is joined. That ends any call in which the thread waits.
    with (
        _listen(port) as listener,
        ThreadPoolExecutor(1, "whowhere-view") as thread,
        closing(Services(gateway, identity, credentials)) as services,
    ):
        port = listener.getsockname()[1]
        keys = Keys.for_port(port)
        try:
            server = thread.submit(asyncio.run, _serve(services, listed, keys, listener, stop))
            # A browser never sends the part after "#", so the key stays out of logs and referrers.
            yield f"http://127.0.0.1:{port}/#key={keys.key}"
        finally:
            stop.set_result(None)
    server.result()


async def _serve(
    services: Services, listed: Sequence[str], keys: Keys, listener: socket.socket, stop: Future[None]
) -> None:
    runner = web.AppRunner(WebApp(services, listed, keys).app, access_log=None, shutdown_timeout=0.5)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        await asyncio.wrap_future(stop)
    finally:
        await runner.cleanup()


def _listen(port: int | None) -> socket.socket:
    for each in _USUAL_PORTS if port is None else [port]:
        with suppress(OSError):
            return socket.create_server(("127.0.0.1", each))
    raise UnavailableError(f"cannot listen on port {port}: it is in use, or you may not use it")
