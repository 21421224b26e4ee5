"""The gateway's client: readings in, people out."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain

import grpc

from whowhere import limits
from whowhere.readings import Reading, to_request
from whowhere.results import Mode, People, Problem
from whowhere.scenes import Scene
from whowhere.transport import Client
from whowhere.v1 import gateway_pb2, gateway_pb2_grpc

ROBOT_HEADER = "whowhere-robot"
_BATCH_BYTES = 128 * 1024


def routing(robot: str) -> tuple[tuple[str, str], ...]:
    """The metadata by which an ingress keeps a robot, and those who watch it, on one gateway."""
    name = limits.checked_name(robot, "the robot's name")
    return ((ROBOT_HEADER, hashlib.sha256(name.encode()).hexdigest()),)


def opening(robot: str, mode: Mode, record: bool = False) -> gateway_pb2.StreamRequest:
    return gateway_pb2.StreamRequest(open=gateway_pb2.Open(robot=robot, mode=mode.value, record=record))


def outcome_of(response: gateway_pb2.StreamResponse) -> People | Problem | None:
    """Return the result or problem in a response. Any other kind of response, even a new one, gives None."""
    if response.HasField("people"):
        return People.from_proto(response.people)
    if response.HasField("problem"):
        return Problem.from_proto(response.problem)
    return None


def _empty_batch() -> gateway_pb2.StreamRequest:
    return gateway_pb2.StreamRequest(batch=gateway_pb2.StreamRequests())


def _batches(requests: Iterable[gateway_pb2.StreamRequest]) -> Iterator[gateway_pb2.StreamRequest]:
    """If `requests` raises, those so far are sent first."""
    held, size = _empty_batch(), 0
    try:
        for request in requests:
            held.batch.requests.append(request)
            size += request.ByteSize()
            if size >= _BATCH_BYTES or len(held.batch.requests) == limits.BATCH_READINGS:
                yield held
                held, size = _empty_batch(), 0
    except Exception:
        yield held
        raise
    yield held


class GatewayClient(Client):
    service = "gateway"

    def stream(
        self,
        robot: str,
        readings: Iterable[Reading],
        mode: Mode = Mode.LIVE,
        *,
        record: bool = False,
        batched: bool = False,
    ) -> Iterator[People | Problem]:
        """Send readings as they come, from a thread of gRPC's. It ends once they end and are answered.

        With `record`, a replay's sightings and events are stored, as a live stream's always are. `batched`
        makes a replay faster by holding small readings back, so `readings` must not wait for results.
        """
        requests: Iterable[gateway_pb2.StreamRequest] = map(to_request, readings)
        requests = chain([opening(robot, mode, record)], _batches(requests) if batched else requests)
        for response in self._exchange(partial(self.open_call, robot), requests):
            responses = response.batch.responses if response.HasField("batch") else [response]
            yield from filter(None, map(outcome_of, responses))

    def open_call(
        self, robot: str, requests: Iterator[gateway_pb2.StreamRequest]
    ) -> grpc._CallIterator[gateway_pb2.StreamResponse]:
        """The bare `Stream` call, which another thread can cancel."""
        return gateway_pb2_grpc.GatewayStub(self._channel).Stream(requests, metadata=routing(robot))

    def watch(self, robot: str = "") -> Iterator[People]:
        """One robot's results, or every robot's, from the moment that this returns."""
        return (People.from_proto(response.people) for response in self._watch(robot, with_scene=False))

    def watch_scenes(self, robot: str = "") -> Iterator[tuple[People, Scene | None]]:
        """As `watch`, and up to ten times a second with what the robot's sensors show."""
        return (
            (People.from_proto(each.people), Scene.from_proto(each.scene) if each.HasField("scene") else None)
            for each in self._watch(robot, with_scene=True)
        )

    def confirm(self, robot: str, stream_id: str, track: int, name: str, confidence: float = 1.0) -> int:
        """Say who a track is; a new name enrols a new person. Returns how many of its crops were learned."""
        metadata, name = routing(robot), limits.checked_name(name, "the person's name")
        request = gateway_pb2.ConfirmRequest(
            robot=robot, stream_id=stream_id, track=track, name=name, confidence=confidence
        )
        with self._calling():
            stub = gateway_pb2_grpc.GatewayStub(self._channel)
            return stub.Confirm(request, self._timeout_s, metadata).learned

    def _watch(self, robot: str, with_scene: bool) -> Iterator[gateway_pb2.WatchResponse]:
        metadata = routing(robot) if robot else ()
        request = gateway_pb2.WatchRequest(robot=robot, with_scene=with_scene)
        call = gateway_pb2_grpc.GatewayStub(self._channel).Watch(request, metadata=metadata)
        call.initial_metadata()

        def responses() -> Iterator[gateway_pb2.WatchResponse]:
            with self._calling():
                try:
                    # A newer gateway may also send responses that hold something other than a result.
                    yield from (response for response in call if response.HasField("people"))
                finally:
                    call.cancel()

        return responses()
