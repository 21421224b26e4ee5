"""The gateway's client sends a robot's readings, and gets results that say who is where."""

from __future__ import annotations

import hashlib
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import TypeVar

import grpc

from whowhere import limits
from whowhere.readings import Reading, to_request
from whowhere.results import Mode, People, Problem
from whowhere.scenes import Scene
from whowhere.transport import AsyncClient, Client
from whowhere.v1 import gateway_pb2, gateway_pb2_grpc

ROBOT_HEADER = "whowhere-robot"
RIGHTS_HEADER = "whowhere-rights"
# A batch is sent as soon as it has this many bytes. Larger batches need fewer messages, and more memory.
_BATCH_BYTES = 128 * 1024

_Item = TypeVar("_Item")


def routing(robot: str) -> tuple[tuple[str, str], ...]:
    """Return the gRPC metadata with which an ingress sends a robot and its watchers to the same gateway."""
    name = limits.checked_name(robot, "the robot's name")
    return ((ROBOT_HEADER, hashlib.sha256(name.encode()).hexdigest()),)


def opening(
    robot: str, mode: Mode, record: bool = False, recorded_unix_ns: int = 0
) -> gateway_pb2.StreamRequest:
    """Return the first request of a stream, which names the robot and the mode."""
    opened = gateway_pb2.Open(robot=robot, mode=mode.value, record=record, recorded_unix_ns=recorded_unix_ns)
    return gateway_pb2.StreamRequest(open=opened)


def outcome_of(response: gateway_pb2.StreamResponse) -> People | Problem | None:
    """Return the result or problem in a response. Any other kind of response, even a new one, gives None."""
    if response.HasField("people"):
        return People.from_proto(response.people)
    if response.HasField("problem"):
        return Problem.from_proto(response.problem)
    return None


def _confirmation(
    robot: str, stream_id: str, track: int | str, name: str, confidence: float, with_face: bool
) -> gateway_pb2.ConfirmRequest:
    name = limits.checked_name(name, "the person's name")
    number, label = (0, track) if isinstance(track, str) else (track, "")
    return gateway_pb2.ConfirmRequest(
        robot=robot,
        stream_id=stream_id,
        track=number,
        label=label,
        name=name,
        confidence=confidence,
        with_face=with_face,
    )


def _watch_routing(robot: str) -> tuple[tuple[str, str], ...]:
    """Return the metadata of a `Watch` call. A watcher of every robot may go to any gateway."""
    return routing(robot) if robot else ()


def _has_result(response: gateway_pb2.WatchResponse) -> bool:
    # A newer gateway may also send responses that hold something other than a result.
    return response.HasField("people")


def _people(response: gateway_pb2.WatchResponse) -> People:
    return People.from_proto(response.people)


def _people_and_scene(response: gateway_pb2.WatchResponse) -> tuple[People, Scene | None]:
    return _people(response), Scene.from_proto(response.scene) if response.HasField("scene") else None


def _empty_batch() -> gateway_pb2.StreamRequest:
    return gateway_pb2.StreamRequest(batch=gateway_pb2.StreamRequests())


def _batches(requests: Iterable[gateway_pb2.StreamRequest]) -> Iterator[gateway_pb2.StreamRequest]:
    """Group requests into batches. If `requests` raises an error, the unfinished batch is yielded first."""
    pending, size = _empty_batch(), 0
    try:
        for request in requests:
            pending.batch.requests.append(request)
            size += request.ByteSize()
            if size >= _BATCH_BYTES or len(pending.batch.requests) == limits.BATCH_READINGS:
                yield pending
                pending, size = _empty_batch(), 0
    except Exception:
        yield pending
        raise
    yield pending


class GatewayClient(Client):
    """Calls the gateway service. It does not reconnect, so a live robot should use `Robot`."""

    service = "gateway"

    def stream(
        self,
        robot: str,
        readings: Iterable[Reading],
        mode: Mode = Mode.LIVE,
        *,
        record: bool = False,
        recorded_unix_ns: int = 0,
        batched: bool = False,
    ) -> Iterator[People | Problem]:
        """Send readings, and yield the results and problems until every reading has been answered.

        gRPC iterates over `readings` on a thread of its own. With `record`, a replay's sightings and events
        are stored, as those of a live stream always are. `batched` makes a replay faster by sending many
        readings in one message. It holds readings back, so `readings` must then not wait for results.
        `recorded_unix_ns` files the stored events as if the first result was at that time.
        """
        requests: Iterable[gateway_pb2.StreamRequest] = map(to_request, readings)
        first = opening(robot, mode, record, recorded_unix_ns)
        requests = chain([first], _batches(requests) if batched else requests)
        for response in self._exchange(partial(self.open_call, robot), requests):
            responses = response.batch.responses if response.HasField("batch") else [response]
            yield from filter(None, map(outcome_of, responses))

    def open_call(
        self, robot: str, requests: Iterator[gateway_pb2.StreamRequest]
    ) -> grpc._CallIterator[gateway_pb2.StreamResponse]:
        """Start a plain gRPC `Stream` call, which another thread can cancel."""
        return gateway_pb2_grpc.GatewayStub(self._channel).Stream(requests, metadata=routing(robot))

    def watch(self, robot: str = "") -> Iterator[People]:
        """Return an iterator over one robot's results, or every robot's if `robot` is empty.

        It starts with the first result after this call returns.
        """
        return (_people(response) for response in self._watch(robot, with_scene=False))

    def watch_scenes(self, robot: str = "") -> Iterator[tuple[People, Scene | None]]:
        """Watch like `watch`, and also get what the robot's sensors show, up to ten times a second."""
        return (_people_and_scene(response) for response in self._watch(robot, with_scene=True))

    def confirm(
        self,
        robot: str,
        stream_id: str,
        track: int | str,
        name: str,
        confidence: float = 1.0,
        *,
        with_face: bool = False,
    ) -> int:
        """Tell the gateway who a track is, and return how many of the track's crops were learned.

        `track` is a track's number, or a person's label. Somebody with no name can be confirmed for five
        minutes after they left. A new name enrols a new person. `confidence` is the probability that the
        name is right. `with_face` also enrols their face, if the crops show it clearly.
        """
        request = _confirmation(robot, stream_id, track, name, confidence, with_face)
        with self._calling():
            stub = gateway_pb2_grpc.GatewayStub(self._channel)
            return stub.Confirm(request, self._timeout_s, routing(robot)).learned

    def _watch(self, robot: str, with_scene: bool) -> Iterator[gateway_pb2.WatchResponse]:
        request = gateway_pb2.WatchRequest(robot=robot, with_scene=with_scene)
        call = gateway_pb2_grpc.GatewayStub(self._channel).Watch(request, metadata=_watch_routing(robot))
        # The gateway sends its metadata once the watcher is registered, so no later result is missed.
        call.initial_metadata()

        def responses() -> Iterator[gateway_pb2.WatchResponse]:
            with self._calling():
                try:
                    yield from filter(_has_result, call)
                finally:
                    call.cancel()

        return responses()


class AsyncGatewayClient(AsyncClient):
    """Watches a gateway's robots from asyncio. A robot that sends readings uses `AsyncRobot`."""

    service = "gateway"

    def watch(self, robot: str = "") -> AsyncGenerator[People, None]:
        """Yield one robot's results, or every robot's if `robot` is empty, from when the loop starts."""
        return self._watch(robot, False, _people)

    def watch_scenes(self, robot: str = "") -> AsyncGenerator[tuple[People, Scene | None], None]:
        """Watch like `watch`, and also get what the robot's sensors show, up to ten times a second."""
        return self._watch(robot, True, _people_and_scene)

    async def confirm(
        self,
        robot: str,
        stream_id: str,
        track: int | str,
        name: str,
        confidence: float = 1.0,
        *,
        with_face: bool = False,
    ) -> int:
        """Tell the gateway who a track is, as `GatewayClient.confirm` does."""
        request = _confirmation(robot, stream_id, track, name, confidence, with_face)
        with self._calling():
            stub = gateway_pb2_grpc.GatewayStub(self._channel)
            return (await stub.Confirm(request, timeout=self._timeout_s, metadata=routing(robot))).learned

    async def _watch(
        self, robot: str, with_scene: bool, read: Callable[[gateway_pb2.WatchResponse], _Item]
    ) -> AsyncGenerator[_Item, None]:
        request = gateway_pb2.WatchRequest(robot=robot, with_scene=with_scene)
        call = gateway_pb2_grpc.GatewayStub(self._channel).Watch(request, metadata=_watch_routing(robot))
        with self._calling():
            try:
                async for response in call:
                    if _has_result(response):
                        yield read(response)
            finally:
                call.cancel()
