"""The gateway's connections to the other three services."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Generic, TypeVar, cast

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from whowhere.errors import InvalidInputError, UnavailableError
from whowhere.faults import FaultCode
from whowhere.images import Image
from whowhere.results import Detections, Mode
from whowhere.transport import open_async_channel
from whowhere.v1 import (
    detector_pb2,
    detector_pb2_grpc,
    identity_pb2,
    identity_pb2_grpc,
    tracker_pb2,
    tracker_pb2_grpc,
)
from whowhere_services.common.checks import Finding
from whowhere_services.gateway import metrics as gateway_metrics

LIVE_TIMEOUT_S = 2.0
TIMEOUTS_S = {Mode.LIVE: LIVE_TIMEOUT_S, Mode.REPLAY: None}
_WRITE_TIMEOUT_S = 10.0

Request = TypeVar("Request")
Response = TypeVar("Response")


def unavailable(text: str) -> Finding:
    """Describe a reading that was not used in full because a service could not be asked."""
    return Finding(FaultCode.SERVICE_UNAVAILABLE, text)


class Backend:
    """One service, which may not be configured. Channels connect on first use."""

    def __init__(self, service: str, address: str | None) -> None:
        self.title = f"the {service} service at {address}"
        self.service = service
        self.is_up = True
        self._channel = open_async_channel(address) if address else None

    def __bool__(self) -> bool:
        return self._channel is not None

    @property
    def channel(self) -> grpc.aio.Channel:
        if self._channel is None:
            raise UnavailableError(f"this gateway runs without a {self.service} service")
        return self._channel

    async def answer(self, call: Awaitable[Response]) -> Response:
        """Whatever goes wrong is the service's being unavailable, unless it was the request."""
        try:
            return await call
        except grpc.RpcError as error:
            if error.code() is grpc.StatusCode.INVALID_ARGUMENT:
                raise InvalidInputError(error.details()) from None
            raise UnavailableError(f"{self.title} answered {error.code().name}: {error.details()}") from None

    async def check(self) -> None:
        is_up = False
        try:
            call = health_pb2_grpc.HealthStub(self.channel).Check(
                health_pb2.HealthCheckRequest(), timeout=LIVE_TIMEOUT_S
            )
            is_up = (await self.answer(call)).status == health_pb2.HealthCheckResponse.SERVING
        finally:
            self.is_up = is_up
            gateway_metrics.BACKEND_UP.labels(self.service).set(is_up)
        if not is_up:
            raise UnavailableError(f"{self.title} is not serving")

    async def close(self) -> None:
        if self._channel:
            await self._channel.close()


class RequestStream(Generic[Request, Response]):
    """A two-way stream with one answer to each request. It opens on first use."""

    def __init__(
        self,
        backend: Backend,
        start: Callable[[], grpc.aio.StreamStreamCall[Request, Response]],
        timeout_s: float | None,
    ) -> None:
        """`timeout_s` bounds the wait for each answer. gRPC has a deadline only for a whole stream."""
        self._backend, self._start, self._timeout_s = backend, start, timeout_s
        self._call: grpc.aio.StreamStreamCall[Request, Response] | None = None
        self._turn = asyncio.Lock()
        self._has_timed_out = False

    async def ask(self, request: Request) -> Response:
        call = self._call = self._call or self._start()
        async with self._turn:
            try:
                if not call.done() and (
                    response := await asyncio.wait_for(_exchange(call, request), self._timeout_s)
                ):
                    return response
            except asyncio.TimeoutError:
                self._has_timed_out = True
                call.cancel()
        if self._has_timed_out:
            raise UnavailableError(f"{self._backend.title} does not answer")
        raise UnavailableError(
            f"{self._backend.title} answered {(await call.code()).name}: {await call.details()}"
        )

    def close(self) -> None:
        if self._call:
            self._call.cancel()


async def _exchange(call: grpc.aio.StreamStreamCall[Request, Response], request: Request) -> Response | None:
    """Return None if the call has ended."""
    # A write to a call that has already ended raises InvalidStateError.
    with suppress(grpc.RpcError, asyncio.InvalidStateError):
        await call.write(request)
        if (response := await call.read()) is not grpc.aio.EOF:
            return cast("Response", response)
    return None


class Backends:
    def __init__(
        self, tracker: str, detector: str | None, identity: str | None, subtracts_background: bool
    ) -> None:
        self.subtracts_background = subtracts_background
        self.tracker = Backend("tracker", tracker)
        self.detector = Backend("detector", detector)
        self.identity = Backend("identity", identity)

    def tracking(
        self, timeout_s: float | None
    ) -> RequestStream[tracker_pb2.TrackRequest, tracker_pb2.TrackResponse]:
        return RequestStream(
            self.tracker, lambda: tracker_pb2_grpc.TrackerStub(self.tracker.channel).Track(), timeout_s
        )

    def detecting(
        self, timeout_s: float | None
    ) -> RequestStream[detector_pb2.DetectStreamRequest, detector_pb2.DetectStreamResponse]:
        return RequestStream(
            self.detector,
            lambda: detector_pb2_grpc.DetectorStub(self.detector.channel).DetectStream(),
            timeout_s,
        )

    async def detect(self, request: detector_pb2.DetectRequest, mode: Mode) -> Detections:
        stub = detector_pb2_grpc.DetectorStub(self.detector.channel)
        response = await self.detector.answer(stub.Detect(request, timeout=TIMEOUTS_S[mode]))
        return Detections.from_proto(response.detections)

    async def identify(
        self, crops: Sequence[Image], expected: Sequence[str], people: Iterable[int], mode: Mode
    ) -> identity_pb2.IdentifyResponse:
        request = identity_pb2.IdentifyRequest(
            crops=[crop.message for crop in crops], expected=expected, people=people, with_signatures=True
        )
        return await self.identity.answer(self._gallery.Identify(request, timeout=TIMEOUTS_S[mode]))

    async def enroll(
        self, name: str, crops: Sequence[Image], confirmation: identity_pb2.Confirmation
    ) -> identity_pb2.EnrollResponse:
        request = identity_pb2.EnrollRequest(
            name=name, crops=[crop.message for crop in crops], confirmation=confirmation
        )
        return await self.identity.answer(self._gallery.Enroll(request, timeout=_WRITE_TIMEOUT_S))

    async def record(self, request: identity_pb2.RecordRequest) -> None:
        await self.identity.answer(self._gallery.Record(request, timeout=_WRITE_TIMEOUT_S))

    @cached_property
    def _gallery(self) -> "identity_pb2_grpc.IdentityAsyncStub":
        return identity_pb2_grpc.IdentityStub(self.identity.channel)

    async def keep_checking(self) -> None:
        """The health of the two services that the gateway can serve without."""
        while True:
            checks = (backend.check() for backend in (self.detector, self.identity) if backend)
            await asyncio.gather(*checks, asyncio.sleep(1), return_exceptions=True)

    async def aclose(self) -> None:
        await asyncio.gather(self.tracker.close(), self.detector.close(), self.identity.close())
