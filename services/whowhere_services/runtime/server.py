"""Runs a service: gRPC, health, reflection, metrics, and draining on SIGTERM."""

import asyncio
import json
import signal
import sys
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import grpc
import prometheus_client
import structlog
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from whowhere.errors import UnavailableError
from whowhere.transport import CONNECTION_OPTIONS, KEEPALIVE_MS
from whowhere_services.runtime.calls import CallInterceptor
from whowhere_services.runtime.settings import ServiceSettings, split_address

_HEALTH_PERIOD_S = 1.0
_OPTIONS = (
    *CONNECTION_OPTIONS,
    ("grpc.http2.min_ping_interval_without_data_ms", KEEPALIVE_MS // 2),
    # By default a second server on the same port would start, and silently take half of the calls.
    ("grpc.so_reuseport", 0),
)

_log = structlog.get_logger()


async def _needs_nothing() -> None:
    """The health check of a service that depends on nothing outside its process."""


@dataclass(frozen=True)
class Service:
    full_name: str
    add_to: Callable[[grpc.aio.Server], None]
    check: Callable[[], Awaitable[object]] = _needs_nothing
    """Raises UnavailableError while the service cannot do its job."""


class _Health:
    def __init__(self, service: Service) -> None:
        self.servicer = health.aio.HealthServicer()
        self._service = service
        self._cause: str | None = None

    async def refresh(self) -> None:
        cause = None
        try:
            await self._service.check()
        except UnavailableError as error:
            cause = str(error)
        if cause and not self._cause:
            _log.warning("not serving", cause=cause)
        elif self._cause and not cause:
            _log.info("serving again")
        self._cause = cause
        statuses = health_pb2.HealthCheckResponse
        for name in ("", self._service.full_name):
            await self.servicer.set(name, statuses.NOT_SERVING if cause else statuses.SERVING)

    async def keep_fresh(self) -> None:
        while True:
            await asyncio.sleep(_HEALTH_PERIOD_S)
            await self.refresh()


def _bind(server: grpc.aio.Server, settings: ServiceSettings) -> dict[str, str]:
    metrics_host, metrics_port = split_address(settings.metrics)
    try:
        port = server.add_insecure_port(settings.listen)
    except RuntimeError:
        raise UnavailableError(
            f"cannot listen on {settings.listen}: it is in use, or not this machine's"
        ) from None
    try:
        exporter, _ = prometheus_client.start_http_server(metrics_port, metrics_host.strip("[]"))
    except OSError as error:
        raise UnavailableError(f"cannot serve metrics on {settings.metrics}: {error.strerror}") from None
    return {
        "listen": f"{split_address(settings.listen)[0]}:{port}",
        "metrics": f"{metrics_host}:{exporter.server_port}",
    }


async def serve(service: Service, settings: ServiceSettings) -> None:
    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stop.set)

    server = grpc.aio.server(interceptors=[CallInterceptor()], options=_OPTIONS)
    service.add_to(server)
    state = _Health(service)
    health_pb2_grpc.add_HealthServicer_to_server(state.servicer, server)
    reflection.enable_server_reflection(
        [service.full_name, health.SERVICE_NAME, reflection.SERVICE_NAME], server
    )
    addresses = _bind(server, settings)
    await state.refresh()
    await server.start()
    _log.info("listening", **addresses)
    if settings.supervised:
        print(json.dumps(addresses), flush=True)

        def orphaned() -> None:
            loop.remove_reader(sys.stdin)
            stop.set()

        loop.add_reader(sys.stdin, orphaned)

    checking = asyncio.create_task(state.keep_fresh())
    await stop.wait()
    _log.info("draining", seconds=settings.drain_s)
    checking.cancel()
    await state.servicer.enter_graceful_shutdown()
    await server.stop(settings.drain_s)
