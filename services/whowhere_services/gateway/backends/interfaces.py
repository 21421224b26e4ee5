"""What a robot's session needs from the other three services. `channels.py` provides it over gRPC.

Every call raises InvalidInputError if the service refuses the request, and UnavailableError for any other
failure. A `timeout_s` of None means that there is no limit.
"""

from dataclasses import dataclass
from typing import Protocol, TypeVar

from whowhere.v1 import detector_pb2, identity_pb2, tracker_pb2

Request = TypeVar("Request", contravariant=True)
Response = TypeVar("Response", covariant=True)


class RequestStream(Protocol[Request, Response]):
    """A two-way stream that gives one response to each request. After a failure, a new one is needed."""

    async def send(self, request: Request) -> Response: ...

    def close(self) -> None: ...


TrackStream = RequestStream[tracker_pb2.TrackRequest, tracker_pb2.TrackResponse]
DetectStream = RequestStream[detector_pb2.DetectStreamRequest, detector_pb2.DetectStreamResponse]


class Backend(Protocol):
    """Any of the other services."""

    name: str
    is_up: bool
    """Whether it passed its last health check."""


class TrackerBackend(Backend, Protocol):
    """The tracker service."""

    def open_stream(self, timeout_s: float | None) -> TrackStream: ...


class DetectorBackend(Backend, Protocol):
    """The detector service. Its stream does background subtraction."""

    async def detect(
        self, request: detector_pb2.DetectRequest, timeout_s: float | None
    ) -> detector_pb2.DetectResponse: ...

    def open_stream(self, timeout_s: float | None) -> DetectStream: ...


class IdentityBackend(Backend, Protocol):
    """The identity service."""

    async def identify(
        self, request: identity_pb2.IdentifyRequest, timeout_s: float | None
    ) -> identity_pb2.IdentifyResponse: ...

    async def enroll(self, request: identity_pb2.EnrollRequest) -> identity_pb2.EnrollResponse: ...

    async def record(self, request: identity_pb2.RecordRequest) -> None: ...


@dataclass(frozen=True)
class Backends:
    """The services that a gateway has been given. It can run with the tracker alone."""

    tracker: TrackerBackend
    detector: DetectorBackend | None = None
    identity: IdentityBackend | None = None
