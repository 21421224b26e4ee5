"""Runs a service: gRPC, health, reflection, metrics, probes, and draining at the end."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import grpc
import structlog
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from whowhere.errors import UnavailableError
from whowhere.transport import CONNECTION_OPTIONS
from whowhere_services.runtime.admission import Admission
from whowhere_services.runtime.interceptor import CallInterceptor, RequestGuard
from whowhere_services.runtime.owner import OwnerCheck
from whowhere_services.runtime.probes import Probes
from whowhere_services.runtime.security import Security
from whowhere_services.runtime.settings import ServiceSettings, split_address
from whowhere_services.runtime.tasks import BackgroundTasks

_HEALTH_PERIOD_S = 1.0
_OPTIONS = (
    *CONNECTION_OPTIONS,
    # A robot pings often, to notice a dead link soon.
    ("grpc.http2.min_ping_interval_without_data_ms", 250),
    # By default a second server on the same port would start, and silently take half of the calls.
    ("grpc.so_reuseport", 0),
)

_log = structlog.get_logger()


async def _needs_nothing() -> None:
    """The health check of a service that depends on nothing outside its process."""


@dataclass(frozen=True)
class Service:
    """What the runtime needs to know of a service to serve it."""

    full_name: str
    add_to: Callable[[grpc.aio.Server], None]
    check: Callable[[], Awaitable[object]] = _needs_nothing
    """The health check. It raises UnavailableError while the service cannot do its job."""
    tasks: BackgroundTasks = field(default_factory=BackgroundTasks)
    """The service fails its health checks once one of these has failed."""
    new_request_guard: Callable[[Admission], RequestGuard] | None = None
    """If the service checks its callers' requests in a way of its own, this makes the guard for each call."""
    other_names: tuple[str, ...] = ()
    """These are the full names of any further gRPC services that `add_to` adds."""


class _Health:
    """Publishes the result of a service's health check, to gRPC clients and to the HTTP probes."""

    def __init__(self, service: Service) -> None:
        self.servicer = health.aio.HealthServicer()
        self.probes = Probes(asyncio.get_running_loop(), service.tasks)
        self.is_stopping = False
        self._service = service
        self._cause: str | None = None

    async def refresh(self) -> None:
        cause = None
        try:
            await self._service.check()
        except UnavailableError as error:
            cause = str(error)
        except Exception:
            _log.exception("the health check failed")
            cause = "the health check failed; the log has the cause"
        if self._service.tasks.have_failed:
            cause = "a background task failed; the log has the cause"
        if cause and not self._cause:
            _log.warning("not serving", cause=cause)
        elif self._cause and not cause:
            _log.info("serving again")
        self._cause, self.probes.is_ready = cause, not (cause or self.is_stopping)
        statuses = health_pb2.HealthCheckResponse
        for name in ("", self._service.full_name, *self._service.other_names):
            await self.servicer.set(name, statuses.NOT_SERVING if cause else statuses.SERVING)

    async def keep_fresh(self) -> None:
        while not self.is_stopping:
            await asyncio.sleep(_HEALTH_PERIOD_S)
            await self.refresh()


def _bind(server: grpc.aio.Server, listen: str, security: Security | None) -> str:
    try:
        port = (
            server.add_secure_port(listen, security.tls()) if security else server.add_insecure_port(listen)
        )
    except RuntimeError:
        raise UnavailableError(f"cannot listen on {listen}: it is in use, or not this machine's") from None
    return f"{split_address(listen)[0]}:{port}"


@asynccontextmanager
async def serving(
    service: Service, settings: ServiceSettings, security: Security | None
) -> AsyncIterator[dict[str, str]]:
    """Serve during the block, and then drain. Yield the HOST:PORT of "listen" and of "metrics"."""
    # When a connection reaches its age, the client opens a new one. Open streams go on over the old one.
    ageing = (
        [("grpc.max_connection_age_ms", int(settings.rebalance_s * 1000))] if settings.rebalance_s else []
    )
    owner = OwnerCheck()
    admission = Admission(settings.max_calls, settings.max_streams)
    interceptor = CallInterceptor(security or owner, admission, service.new_request_guard)
    server = grpc.aio.server(interceptors=[interceptor], options=(*_OPTIONS, *ageing))
    service.add_to(server)
    state = _Health(service)
    health_pb2_grpc.add_HealthServicer_to_server(state.servicer, server)
    reflection.enable_server_reflection(
        [service.full_name, *service.other_names, health.SERVICE_NAME, reflection.SERVICE_NAME], server
    )
    addresses = {
        "listen": _bind(server, settings.listen, security),
        "metrics": state.probes.listen(settings.metrics),
    }
    if not security:
        owner.listening_on(addresses["listen"])
    await state.refresh()
    await server.start()
    _log.info("listening", **addresses)
    with service.tasks:
        service.tasks.start(*(each.keep_fresh() for each in (state, security) if each))
        yield addresses
        state.is_stopping = True
        await _drain(server, state, settings)


async def _drain(server: grpc.aio.Server, state: _Health, settings: ServiceSettings) -> None:
    state.probes.is_ready = False
    # An ingress may send calls to a pod that is terminating until its readiness probe has failed.
    await asyncio.sleep(settings.linger_s)
    _log.info("draining", seconds=settings.drain_s)
    await state.servicer.enter_graceful_shutdown()
    await server.stop(settings.drain_s)
