"""The identity service's gRPC face."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from functools import partial
from pathlib import Path

from pydantic import Field

from whowhere.images import decoded_rgb
from whowhere.transport import DEFAULT_ADDRESSES
from whowhere.v1 import identity_pb2, identity_pb2_grpc
from whowhere_services.identity.database import Database
from whowhere_services.identity.gallery import Gallery
from whowhere_services.runtime.server import Service
from whowhere_services.runtime.settings import LISTEN_HELP, Address, ServiceSettings


class Settings(ServiceSettings):
    """Keeps the gallery, and tells people apart by their appearance."""

    listen: Address = Field(DEFAULT_ADDRESSES["identity"], description=LISTEN_HELP)
    gallery: Path = Field(Path("gallery.db"), description="The SQLite file. It is made if it is missing.")


class IdentityServicer(identity_pb2_grpc.IdentityServicer):
    def __init__(self, gallery: Gallery) -> None:
        self._gallery = gallery
        # Writers queue here, in order and without a thread, and not on SQLite's lock, which times out.
        self._writing = asyncio.Lock()

    async def Enroll(
        self, request: identity_pb2.EnrollRequest, context: object
    ) -> identity_pb2.EnrollResponse:
        async with self._writing:
            views = await asyncio.to_thread(
                self._gallery.enroll, request.name, decoded_rgb(request.crops, "crop")
            )
        return identity_pb2.EnrollResponse(views=views)

    async def Identify(
        self, request: identity_pb2.IdentifyRequest, context: object
    ) -> identity_pb2.IdentifyResponse:
        answers = await asyncio.to_thread(self._gallery.identify, decoded_rgb(request.crops, "crop"))
        return identity_pb2.IdentifyResponse(identifications=[answer.to_proto() for answer in answers])

    async def Record(
        self, request: identity_pb2.RecordRequest, context: object
    ) -> identity_pb2.RecordResponse:
        raise NotImplementedError


@asynccontextmanager
async def running(settings: Settings) -> AsyncIterator[Service]:
    with closing(Database(settings.gallery)) as database:
        gallery = Gallery(database)
        add_to = partial(identity_pb2_grpc.add_IdentityServicer_to_server, IdentityServicer(gallery))
        yield Service("whowhere.v1.Identity", add_to, partial(asyncio.to_thread, gallery.refresh))
