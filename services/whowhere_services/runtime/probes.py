"""Metrics and probes over plain HTTP, since the kubelet's gRPC probe cannot speak TLS."""

import asyncio
import threading
from collections.abc import Callable, Iterable
from typing import Any

import prometheus_client

from whowhere.errors import UnavailableError
from whowhere_services.runtime.settings import split_address
from whowhere_services.runtime.tasks import BackgroundTasks

_STUCK_AFTER_S = 4.0


class Probes:
    def __init__(self, loop: asyncio.AbstractEventLoop, tasks: BackgroundTasks) -> None:
        self.is_ready = False
        self._loop, self._tasks = loop, tasks
        self._metrics = prometheus_client.make_wsgi_app()

    def listen(self, address: str) -> str:
        host, port = split_address(address)
        try:
            server, _ = prometheus_client.start_http_server(port, host.strip("[]"))
        except OSError as error:
            raise UnavailableError(f"cannot serve metrics on {address}: {error.strerror}") from None
        server.set_app(self._answer)
        return f"{host}:{server.server_port}"

    def _is_alive(self) -> bool:
        """Whether the event loop and the background tasks still run. A restart cures nothing else."""
        turned = threading.Event()
        self._loop.call_soon_threadsafe(turned.set)
        return turned.wait(_STUCK_AFTER_S) and not self._tasks.have_failed

    def _answer(self, request: dict[str, Any], start: Callable[..., object]) -> Iterable[bytes]:
        probes: dict[str, Callable[[], bool]] = {"/livez": self._is_alive, "/readyz": lambda: self.is_ready}
        probe = probes.get(request["PATH_INFO"])
        if probe is None:
            page: Iterable[bytes] = self._metrics(request, start)
            return page
        status = "200 OK" if probe() else "503 Service Unavailable"
        start(status, [("Content-Type", "text/plain")])
        return [f"{status}\n".encode()]
