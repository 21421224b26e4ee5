"""The identity service's client for asyncio names people in crops and portraits, and follows the events."""

import asyncio
from collections.abc import AsyncGenerator

from whowhere import identity_calls
from whowhere.identity_calls import Crops
from whowhere.results import Identification
from whowhere.results.sightings import Event
from whowhere.transport import AsyncClient
from whowhere.v1 import identity_pb2, identity_pb2_grpc


class AsyncIdentityClient(AsyncClient):
    """Has the methods of `IdentityClient` that a running program needs. That class describes each."""

    service = "identity"

    async def identify(self, crops: Crops, *, with_faces: bool = True) -> list[Identification]:
        """Return who each crop shows, in the order of the crops."""
        request = identity_calls.crops_request(crops, with_faces)
        return identity_calls.crops_answer(await self._identify(request))

    async def identify_faces(self, portraits: Crops) -> list[Identification]:
        """Return who each portrait shows."""
        request = identity_calls.portraits_request(portraits)
        return identity_calls.portraits_answer(await self._identify(request))

    async def events(
        self, after: int | None = None, *, latest: int | None = None, follow: bool = True
    ) -> AsyncGenerator[Event, None]:
        """Yield the stored events and then, with `follow`, each new one. A stream that breaks is resumed."""
        watch = identity_calls.EventWatch(after, latest, follow, self._timeout_s)
        while True:
            call = identity_pb2_grpc.IdentityStub(self._channel).WatchEvents(watch.request)
            try:
                with watch.attempt(), self._calling():
                    async for response in call:
                        for event in watch.read(response):
                            yield event
                    return
            finally:
                call.cancel()
            await asyncio.sleep(identity_calls.RECONNECT_DELAY_S)

    async def _identify(self, request: identity_pb2.IdentifyRequest) -> identity_pb2.IdentifyResponse:
        with self._calling():
            return await identity_pb2_grpc.IdentityStub(self._channel).Identify(
                request, timeout=self._timeout_s
            )
