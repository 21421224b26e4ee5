"""The gateway's settings, and what it runs."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from pydantic import Field

from whowhere.transport import DEFAULT_ADDRESSES
from whowhere.v1 import gateway_pb2_grpc
from whowhere_services.gateway.backends.channels import GrpcDetector, GrpcIdentity, GrpcTracker
from whowhere_services.gateway.backends.interfaces import Backends
from whowhere_services.gateway.cameras.config import CameraConfig, CameraMethod
from whowhere_services.gateway.outputs.event_writer import EventWriter
from whowhere_services.gateway.outputs.replicas import Replicas
from whowhere_services.gateway.request_guard import RobotRequestGuard
from whowhere_services.gateway.servicer import GatewayServicer
from whowhere_services.gateway.site.layout_cache import LayoutCache
from whowhere_services.runtime.server import Service
from whowhere_services.runtime.settings import LISTEN_HELP, Address, ServiceSettings
from whowhere_services.runtime.tasks import BackgroundTasks


class Settings(ServiceSettings):
    """Turns robots' readings into people."""

    listen: Address = Field(DEFAULT_ADDRESSES["gateway"], description=LISTEN_HELP)
    tracker: Address = Field(DEFAULT_ADDRESSES["tracker"], description="The tracker's HOST:PORT.")
    detector: Address | None = Field(
        DEFAULT_ADDRESSES["detector"], description="The detector's HOST:PORT. With none, robots need a laser."
    )
    identity: Address | None = Field(
        DEFAULT_ADDRESSES["identity"],
        description="The identity service's HOST:PORT. With none, nobody is named.",
    )
    peers: Address | None = Field(
        None, description="HOST:PORT of all gateway replicas, to which Watch and Confirm are passed on."
    )
    camera_method: CameraMethod = Field(
        CameraConfig.method,
        description="How people are found with no laser. background is the paper's, for a fixed camera.",
    )
    video_period_s: float = Field(
        CameraConfig.video_period_s,
        ge=0,
        le=0.5,
        description="The least time between searched frames of an uncalibrated camera. 0 searches them all.",
    )
    strangers_need_gallery: bool = Field(
        False, description="Call nobody a stranger while nobody is enrolled."
    )


@asynccontextmanager
async def running(settings: Settings) -> AsyncIterator[Service]:
    """Connect to the other services, and give the gateway to serve. On leaving, store the last events."""
    credentials = settings.credentials
    tracker = GrpcTracker(settings.tracker, credentials)
    detector = GrpcDetector(settings.detector, credentials) if settings.detector else None
    identity = GrpcIdentity(settings.identity, credentials) if settings.identity else None
    optional = [backend for backend in (detector, identity) if backend]
    writer, replicas = EventWriter(identity), Replicas(settings.peers, credentials)
    layouts = LayoutCache(settings.identity, credentials) if settings.identity else None
    servicer = GatewayServicer(
        Backends(tracker, detector, identity),
        writer,
        replicas,
        layouts,
        cameras=CameraConfig(settings.camera_method, settings.video_period_s),
        strangers_need_gallery=settings.strangers_need_gallery,
    )
    add_to = partial(gateway_pb2_grpc.add_GatewayServicer_to_server, servicer)
    async with AsyncExitStack() as channels:
        for backend in (tracker, *optional):
            channels.push_async_callback(backend.aclose)
        health_checks = [backend.keep_checking_health() for backend in optional]
        with BackgroundTasks(writer.keep_flushing(), replicas.keep_resolving(), *health_checks) as tasks:
            if layouts:
                channels.push_async_callback(layouts.aclose)
                tasks.start(layouts.keep_refreshing())
            # The gateway is healthy if the tracker is. Each result says which other service is missing.
            yield Service("whowhere.v1.Gateway", add_to, tracker.check_health, tasks, RobotRequestGuard)
        if not await writer.finish(settings.drain_s):
            raise SystemExit(1)
