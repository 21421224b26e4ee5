"""Defines the identity service's settings, and puts its parts together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing

import grpc
from pydantic import Field, FilePath

from whowhere.transport import DEFAULT_ADDRESSES
from whowhere.v1 import identity_pb2_grpc, site_pb2_grpc
from whowhere_services.identity.gallery_cache import GalleryCache
from whowhere_services.identity.recognition import DEFAULT_METHOD, Method, Recogniser
from whowhere_services.identity.robot_timeouts import time_robots_out_forever
from whowhere_services.identity.servicer import IdentityServicer
from whowhere_services.identity.site_servicer import SiteServicer
from whowhere_services.identity.storage import retention, single_outfits
from whowhere_services.identity.storage.async_database import AsyncDatabase
from whowhere_services.identity.storage.database import Access, Database
from whowhere_services.runtime.models.settings import ModelSettings
from whowhere_services.runtime.server import Service
from whowhere_services.runtime.settings import LISTEN_HELP, Address
from whowhere_services.runtime.tasks import BackgroundTasks

_MAX_DAYS = 36_500


class Settings(ModelSettings):
    """Keeps the gallery, and tells people apart by their appearance."""

    listen: Address = Field(DEFAULT_ADDRESSES["identity"], description=LISTEN_HELP)
    gallery: str = Field(
        "gallery.db",
        repr=False,
        description="A SQLite file, which is made if it is missing, or a postgresql:// URL.",
    )
    access: Access = Field(
        "write",
        description="read changes no byte of the gallery. export adds only the audit records of exports.",
    )
    method: Method = Field(DEFAULT_METHOD, description="How people are told apart.")
    network: FilePath | None = Field(
        None,
        description="Your own re-identification network, as an ONNX file. It is used in place of `method`.",
    )
    load_on_demand: bool = Field(
        False,
        description="Start sooner, and load the networks and the outfits only when a call needs them.",
    )
    taught_hours: float = Field(
        24, gt=0, le=24 * _MAX_DAYS, description="How long an outfit that a face taught is kept."
    )
    keep_days: float | None = Field(
        None,
        gt=0,
        le=_MAX_DAYS,
        description="How long sightings and events are kept. The gallery remembers it; at first it is 30.",
    )
    audit_days: float | None = Field(
        None,
        gt=0,
        le=_MAX_DAYS,
        description="How long audit records are kept. The gallery remembers it; at first it is 365.",
    )


@asynccontextmanager
async def running(settings: Settings) -> AsyncIterator[Service]:
    """Open the gallery, and yield the service with its background tasks running."""
    with closing(Database(settings.gallery, settings.access)) as blocking:
        database = AsyncDatabase(blocking)
        recogniser = Recogniser(settings.method, settings.runtime, network=settings.network)
        if days := settings.model_dump(include={"keep_days", "audit_days"}, exclude_none=True):
            await database.write(retention.set_days, days)
        cache = GalleryCache(database, recogniser)
        if not settings.load_on_demand:
            recogniser.preload()
            await cache.load()

        async def check() -> None:
            database.check_file()

        servicer = IdentityServicer(database, cache, recogniser, 3600 * settings.taught_hours)

        def add_to(server: grpc.aio.Server) -> None:
            identity_pb2_grpc.add_IdentityServicer_to_server(servicer, server)
            site_pb2_grpc.add_SiteServicer_to_server(SiteServicer(database), server)

        with BackgroundTasks(database.poll_forever(), cache.refresh_forever()) as tasks:
            if settings.access == "write":
                tasks.start(single_outfits.delete_expired_forever(database))
                tasks.start(time_robots_out_forever(database))
                tasks.start(
                    retention.delete_expired_forever(database, await retention.delete_expired(database))
                )
            yield Service("whowhere.v1.Identity", add_to, check, tasks, other_names=("whowhere.v1.Site",))
