"""The identity service's settings, and what it runs."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager, closing
from functools import partial

import structlog
from pydantic import Field

from whowhere.errors import UnavailableError
from whowhere.transport import DEFAULT_ADDRESSES
from whowhere.v1 import identity_pb2_grpc
from whowhere_services.identity import expiry
from whowhere_services.identity.database import Database
from whowhere_services.identity.link import Link
from whowhere_services.identity.mirror import Mirror
from whowhere_services.identity.recognition import DEFAULT_METHOD, Method, Recogniser
from whowhere_services.identity.servicer import IdentityServicer
from whowhere_services.runtime.model_settings import ModelSettings
from whowhere_services.runtime.server import Service
from whowhere_services.runtime.settings import LISTEN_HELP, Address

_MOST_DAYS = 36_500


class Settings(ModelSettings):
    """Keeps the gallery, and tells people apart by their appearance."""

    listen: Address = Field(DEFAULT_ADDRESSES["identity"], description=LISTEN_HELP)
    gallery: str = Field(
        "gallery.db",
        repr=False,
        description="A SQLite file, which is made if it is missing, or a postgresql:// URL.",
    )
    method: Method = Field(DEFAULT_METHOD, description="How people are told apart.")
    keep_days: float | None = Field(
        None,
        gt=0,
        le=_MOST_DAYS,
        description="How long sightings and events are kept. The gallery remembers it; at first it is 30.",
    )
    audit_days: float | None = Field(
        None, gt=0, le=_MOST_DAYS, description="The same for audit records; at first it is 365."
    )


async def _logged(chore: Coroutine[None, None, None]) -> None:
    try:
        await chore
    except Exception:
        structlog.get_logger().exception("a background task failed")


@asynccontextmanager
async def running(settings: Settings) -> AsyncIterator[Service]:
    with closing(Database(settings.gallery)) as database:
        link, recogniser = Link(database), Recogniser(settings.method, settings.engine)
        if days := settings.model_dump(include={"keep_days", "audit_days"}, exclude_none=True):
            await link.write(expiry.set_days, days)
        mirror = Mirror(link, recogniser)
        await mirror.catch_up()
        chores = link.keep_looking(), mirror.keep_up(), expiry.keep_sweeping(link, await expiry.sweep(link))
        tasks = [asyncio.create_task(_logged(chore)) for chore in chores]

        async def check() -> None:
            link.check_file()
            if any(task.done() for task in tasks):
                raise UnavailableError("a background task failed; the log has the cause")

        servicer = IdentityServicer(link, mirror, recogniser)
        try:
            yield Service(
                "whowhere.v1.Identity",
                partial(identity_pb2_grpc.add_IdentityServicer_to_server, servicer),
                check,
            )
        finally:
            for task in tasks:
                task.cancel()
