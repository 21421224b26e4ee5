"""The gateway's connections to the other three services."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Generic, TypeVar, cast

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from whowhere.errors import UnavailableError, from_rpc_error
from whowhere.images import Image
from whowhere.results import Identification
from whowhere.transport import open_async_channel
from whowhere.v1 import (
    detector_pb2,
    detector_pb2_grpc,
    identity_pb2,
    identity_pb2_grpc,
    tracker_pb2,
    tracker_pb2_grpc,
)

Request = TypeVar("Request")
Response = TypeVar("Response")


class Backend:
    """One service, which may not be configured. Channels connect on first use."""

    def __init__(self, service: str, address: str | None) -> None:
        self.title = f"the {service} service at {address}"
        self._service = service
        self._channel = open_async_channel(address) if address else None

    def __bool__(self) -> bool:
        return self._channel is not None

    @property
    def channel(self) -> grpc.aio.Channel:
        if self._channel is None:
            raise UnavailableError(f"this gateway runs without a {self._service} service")
        return self._channel

    async def check(self) -> None:
        try:
            answer = await health_pb2_grpc.HealthStub(self.channel).Check(
                health_pb2.HealthCheckRequest(), timeout=1
            )
        except grpc.RpcError as error:
            raise UnavailableError(str(from_rpc_error(error, self.title))) from None
        if answer.status != health_pb2.HealthCheckResponse.SERVING:
            raise UnavailableError(f"{self.title} is not serving")

    async def close(self) -> None:
        if self._channel:
            await self._channel.close()


class Conversation(Generic[Request, Response]):
    """A two-way stream with one answer to each request. It opens on first use."""

    def __init__(
        self, backend: Backend, start: Callable[[], grpc.aio.StreamStreamCall[Request, Response]]
    ) -> None:
        self._backend, self._start = backend, start
        self._call: grpc.aio.StreamStreamCall[Request, Response] | None = None
        self._turn = asyncio.Lock()

    async def ask(self, request: Request) -> Response:
        call = self._call = self._call or self._start()
        async with self._turn:
            # A write to a call that has already ended raises InvalidStateError.
            with suppress(grpc.RpcError, asyncio.InvalidStateError):
                await call.write(request)
                response = await call.read()
                if response is not grpc.aio.EOF:
                    return cast("Response", response)
        raise UnavailableError(
            f"{self._backend.title} answered {(await call.code()).name}: {await call.details()}"
        )

    def close(self) -> None:
        if self._call:
            self._call.cancel()


class Backends:
    def __init__(self, tracker: str, detector: str | None, identity: str | None) -> None:
        self.tracker = Backend("tracker", tracker)
        self.detector = Backend("detector", detector)
        self.identity = Backend("identity", identity)

    def tracking(self) -> Conversation[tracker_pb2.TrackRequest, tracker_pb2.TrackResponse]:
        return Conversation(self.tracker, lambda: tracker_pb2_grpc.TrackerStub(self.tracker.channel).Track())

    def detecting(self) -> Conversation[detector_pb2.DetectStreamRequest, detector_pb2.DetectStreamResponse]:
        return Conversation(
            self.detector, lambda: detector_pb2_grpc.DetectorStub(self.detector.channel).DetectStream()
        )

    async def identify(self, crops: Sequence[Image], timeout_s: float | None) -> list[Identification]:
        request = identity_pb2.IdentifyRequest(crops=[crop.message for crop in crops])
        try:
            response = await identity_pb2_grpc.IdentityStub(self.identity.channel).Identify(
                request, timeout=timeout_s
            )
        except grpc.RpcError as error:
            raise UnavailableError(f"{self.identity.title} answered {error.code().name}") from None
        return [Identification.from_proto(each) for each in response.identifications]

    async def aclose(self) -> None:
        await asyncio.gather(self.tracker.close(), self.detector.close(), self.identity.close())
