"""Serves metrics and probes over plain HTTP, because the kubelet's gRPC probe cannot use TLS."""

import asyncio
import threading
from collections.abc import Callable, Iterable
from typing import Any

import prometheus_client

from whowhere.errors import UnavailableError
from whowhere_services.runtime.settings import split_address
from whowhere_services.runtime.tasks import BackgroundTasks

# The liveness probe fails if the event loop takes longer than this many seconds to run a callback.
_STUCK_AFTER_S = 4.0


class Probes:
    """Answers /livez and /readyz from a thread of its own. Any other path gives the metrics."""

    def __init__(self, loop: asyncio.AbstractEventLoop, tasks: BackgroundTasks) -> None:
        self.is_ready = False
        self._loop, self._tasks = loop, tasks
        self._metrics = prometheus_client.make_wsgi_app()

    def listen(self, address: str) -> str:
        """Start serving on HOST:PORT, and return the address. Port 0 takes a free port."""
        host, port = split_address(address)
        try:
            server, _ = prometheus_client.start_http_server(port, host.strip("[]"))
        except OSError as error:
            raise UnavailableError(f"cannot serve metrics on {address}: {error.strerror}") from None
        server.set_app(self._answer)
        return f"{host}:{server.server_port}"

    def _is_alive(self) -> bool:
        """Say whether the event loop and the background tasks still run.

        Nothing else is checked, because a failed liveness probe restarts the service, which fixes nothing
        else.
        """
        has_run = threading.Event()
        self._loop.call_soon_threadsafe(has_run.set)
        return has_run.wait(_STUCK_AFTER_S) and not self._tasks.have_failed

    def _answer(self, request: dict[str, Any], start: Callable[..., object]) -> Iterable[bytes]:
        """Answer one HTTP request, as a WSGI application."""
        probes: dict[str, Callable[[], bool]] = {"/livez": self._is_alive, "/readyz": lambda: self.is_ready}
        probe = probes.get(request["PATH_INFO"])
        if probe is None:
            page: Iterable[bytes] = self._metrics(request, start)
            return page
        status = "200 OK" if probe() else "503 Service Unavailable"
        start(status, [("Content-Type", "text/plain")])
        return [f"{status}\n".encode()]
