"""The gateway's gRPC connections to the other three services. All robots share them."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cached_property
from typing import Generic, TypeVar, cast

import grpc
import structlog
from grpc_health.v1 import health_pb2, health_pb2_grpc

from whowhere.credentials import CredentialsFile
from whowhere.errors import InvalidInputError, UnavailableError, failure_in_words
from whowhere.transport import open_async_channel
from whowhere.v1 import detector_pb2, detector_pb2_grpc, identity_pb2, identity_pb2_grpc, tracker_pb2_grpc
from whowhere_services.gateway import metrics
from whowhere_services.gateway.backends.interfaces import DetectStream, TrackStream

_HEALTH_PERIOD_S = 1.0
_HEALTH_TIMEOUT_S = 2.0
_WRITE_TIMEOUT_S = 10.0
# While a service is down, every call fails. The cause is logged at most this often.
_LOG_PERIOD_S = 60.0
# With these statuses the service has answered, whatever words its text has.
_REFUSALS = {
    grpc.StatusCode.NOT_FOUND,
    grpc.StatusCode.PERMISSION_DENIED,
    grpc.StatusCode.RESOURCE_EXHAUSTED,
    grpc.StatusCode.UNAUTHENTICATED,
}

Request = TypeVar("Request")
Response = TypeVar("Response")


class GrpcBackend:
    """A channel to one service, which connects on first use."""

    name: str

    def __init__(self, address: str, credentials: CredentialsFile = None) -> None:
        self.is_up = True
        self._title = f"the {self.name} service at {address}"
        self._channel = open_async_channel(address, credentials)
        self._logged_s = -math.inf

    async def check_health(self) -> None:
        """Update `is_up` and its metric. Raises UnavailableError if the service is not serving."""
        is_up = False
        try:
            call = health_pb2_grpc.HealthStub(self._channel).Check(
                health_pb2.HealthCheckRequest(), timeout=_HEALTH_TIMEOUT_S
            )
            is_up = (await self._response_to(call)).status == health_pb2.HealthCheckResponse.SERVING
        finally:
            self.is_up = is_up
            metrics.BACKEND_UP.labels(self.name).set(is_up)
        if not is_up:
            raise UnavailableError(f"{self._title} is not serving")

    async def keep_checking_health(self) -> None:
        """Check the service's health once a second, for ever."""
        while True:
            await asyncio.gather(self.check_health(), asyncio.sleep(_HEALTH_PERIOD_S), return_exceptions=True)

    async def aclose(self) -> None:
        """Close the channel."""
        await self._channel.close()

    async def _response_to(self, call: Awaitable[Response]) -> Response:
        try:
            return await call
        except grpc.RpcError as error:
            if error.code() is grpc.StatusCode.INVALID_ARGUMENT:
                raise InvalidInputError(error.details()) from None
            raise self._unavailable(error.code(), error.details() or "") from None

    def _unavailable(self, code: grpc.StatusCode, details: str) -> UnavailableError:
        """Return the error for a failed call. Results show its text, so gRPC's own goes only to the log."""
        if (now_s := time.monotonic()) - self._logged_s >= _LOG_PERIOD_S:
            self._logged_s = now_s
            structlog.get_logger().info(
                "a call to another service failed", backend=self.name, status=code.name, cause=details
            )
        if code in _REFUSALS:
            return UnavailableError(f"{self._title} refuses the call: {details}")
        return UnavailableError(failure_in_words(self._title, details))


class GrpcTracker(GrpcBackend):
    """Implements `TrackerBackend`."""

    name = "tracker"

    def open_stream(self, timeout_s: float | None) -> TrackStream:
        return GrpcRequestStream(
            self._unavailable, tracker_pb2_grpc.TrackerStub(self._channel).Track, timeout_s
        )


class GrpcDetector(GrpcBackend):
    """Implements `DetectorBackend`."""

    name = "detector"

    async def detect(
        self, request: detector_pb2.DetectRequest, timeout_s: float | None
    ) -> detector_pb2.DetectResponse:
        return await self._response_to(self._stub.Detect(request, timeout=timeout_s))

    def open_stream(self, timeout_s: float | None) -> DetectStream:
        return GrpcRequestStream(self._unavailable, self._stub.DetectStream, timeout_s)

    @cached_property
    def _stub(self) -> "detector_pb2_grpc.DetectorAsyncStub":
        return detector_pb2_grpc.DetectorStub(self._channel)


class GrpcIdentity(GrpcBackend):
    """Implements `IdentityBackend`."""

    name = "identity"

    async def identify(
        self, request: identity_pb2.IdentifyRequest, timeout_s: float | None
    ) -> identity_pb2.IdentifyResponse:
        return await self._response_to(self._stub.Identify(request, timeout=timeout_s))

    async def enroll(self, request: identity_pb2.EnrollRequest) -> identity_pb2.EnrollResponse:
        return await self._response_to(self._stub.Enroll(request, timeout=_WRITE_TIMEOUT_S))

    async def record(self, request: identity_pb2.RecordRequest) -> None:
        await self._response_to(self._stub.Record(request, timeout=_WRITE_TIMEOUT_S))

    @cached_property
    def _stub(self) -> "identity_pb2_grpc.IdentityAsyncStub":
        return identity_pb2_grpc.IdentityStub(self._channel)


class GrpcRequestStream(Generic[Request, Response]):
    """Implements `RequestStream`. The call starts with the first request, and senders take turns."""

    def __init__(
        self,
        error_for: Callable[[grpc.StatusCode, str], UnavailableError],
        start_call: Callable[[], grpc.aio.StreamStreamCall[Request, Response]],
        timeout_s: float | None,
    ) -> None:
        """`timeout_s` bounds the wait for each response. gRPC's own deadline is for a whole stream."""
        self._error_for, self._start_call, self._timeout_s = error_for, start_call, timeout_s
        self._call: grpc.aio.StreamStreamCall[Request, Response] | None = None
        self._lock = asyncio.Lock()
        self._has_timed_out = False

    async def send(self, request: Request) -> Response:
        call = self._call = self._call or self._start_call()
        async with self._lock:
            try:
                if not call.done() and (
                    response := await asyncio.wait_for(_exchange(call, request), self._timeout_s)
                ):
                    return response
            except asyncio.TimeoutError:
                self._has_timed_out = True
                call.cancel()
        if self._has_timed_out:
            raise self._error_for(grpc.StatusCode.DEADLINE_EXCEEDED, "")
        raise self._error_for(await call.code(), await call.details())

    def close(self) -> None:
        if self._call:
            self._call.cancel()


async def _exchange(call: grpc.aio.StreamStreamCall[Request, Response], request: Request) -> Response | None:
    """Write a request and read its response. Returns None if the call has ended."""
    # A write to a call that has already ended raises InvalidStateError.
    with suppress(grpc.RpcError, asyncio.InvalidStateError):
        await call.write(request)
        if (response := await call.read()) is not grpc.aio.EOF:
            return cast("Response", response)
    return None
