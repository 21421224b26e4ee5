"""Readings on their way to the gateway: the newest of each sensor wins, and scans go before images."""

import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from whowhere import limits
from whowhere.errors import InvalidInputError
from whowhere.images import Image, Pixels
from whowhere.readings import CAMERAS, Calibration, Frame, Reading, SensorKind, to_request
from whowhere.results import Problem
from whowhere.robot.incoming import Incoming
from whowhere.robot.pacing import Pacer
from whowhere.v1 import gateway_pb2, sensors_pb2

# A scan is placed by the poses around it, so poses go first, and several may wait.
_URGENCY = (SensorKind.ODOMETRY, SensorKind.LASER, *CAMERAS)
_WAITING_POSES = 32
_COMPRESSORS: dict[SensorKind, Callable[[int, Pixels, str], Frame]] = {
    SensorKind.COLOR: Frame.color,
    SensorKind.DEPTH: Frame.depth,
    SensorKind.THERMAL: Frame.thermal,
}


class _Waiting(NamedTuple):
    reading: Reading
    request: gateway_pb2.StreamRequest
    given_at: float
    pixels: Pixels | None = None
    """Compressed only if the frame's turn comes."""


class Outgoing:
    """Any thread may add to it. One connection at a time takes from it."""

    def __init__(self, incoming: Incoming, expiry_s: float) -> None:
        self._incoming, self._expiry_s = incoming, expiry_s
        self._changed = threading.Condition()
        self._lanes: dict[SensorKind, dict[str, deque[_Waiting]]] = {kind: {} for kind in _URGENCY}
        self._calibrations: dict[str, _Waiting] = {}
        self._unsent_calibrations: dict[str, _Waiting] = {}
        self._dropped: Counter[str] = Counter()
        self._pacer: Pacer | None = None

    @property
    def dropped(self) -> dict[str, int]:
        with self._changed:
            return dict(self._dropped)

    def add(self, reading: Reading, pixels: Pixels | None = None) -> None:
        waiting = _Waiting(reading, to_request(reading), time.monotonic(), pixels)
        with self._changed:
            if isinstance(reading, Calibration):
                self._calibrations[reading.sensor] = self._unsent_calibrations[reading.sensor] = waiting
            else:
                size = _WAITING_POSES if reading.kind is SensorKind.ODOMETRY else 1
                lane = self._lanes[reading.kind].setdefault(reading.sensor, deque(maxlen=size))
                if len(lane) == size:
                    self._dropped[reading.sensor] += 1
                lane.append(waiting)
            self._changed.notify_all()

    def add_pixels(self, kind: SensorKind, sensor: str, stamp_ns: int, pixels: Pixels) -> None:
        # A copy, since a driver may fill the same buffer with its next frame.
        self.add(Frame(stamp_ns, Image(sensors_pb2.Image()), kind, sensor), np.array(pixels, order="C"))

    def begin(self) -> Iterator[gateway_pb2.StreamRequest]:
        """The requests of a new connection, from every calibration on, until `end`."""
        with self._changed:
            self._pacer = Pacer()
            self._unsent_calibrations = dict(self._calibrations)
            return self._requests(self._pacer)

    def end(self) -> None:
        with self._changed:
            self._pacer = None
            self._changed.notify_all()

    def received(self, receipt: int) -> None:
        with self._changed:
            if self._pacer:
                self._pacer.received(receipt, time.monotonic())
                self._changed.notify_all()

    def waited_s(self) -> float:
        with self._changed:
            return self._pacer.waited_s(time.monotonic()) if self._pacer else 0.0

    def _requests(self, pacer: Pacer) -> Iterator[gateway_pb2.StreamRequest]:
        while waiting := self._next(pacer):
            reading = waiting.reading
            try:
                request = _finished(waiting)
            except InvalidInputError as error:
                self._incoming.add(Problem(reading.sensor, reading.stamp_ns, str(error)))
                continue
            kind = None if isinstance(reading, Calibration) else reading.kind
            if kind not in (None, SensorKind.ODOMETRY):
                self._incoming.expect(reading.stamp_ns, waiting.given_at)
            with self._changed:
                request.receipt = pacer.sending(kind, time.monotonic())
            yield request

    def _next(self, pacer: Pacer) -> _Waiting | None:
        with self._changed:
            while self._pacer is pacer:
                if waiting := self._most_urgent(pacer, time.monotonic()):
                    return waiting
                self._changed.wait()
        return None

    def _most_urgent(self, pacer: Pacer, now: float) -> _Waiting | None:
        if self._unsent_calibrations:
            return self._unsent_calibrations.pop(next(iter(self._unsent_calibrations)))
        for kind, lanes in self._lanes.items():
            for sensor, lane in lanes.items():
                while lane and pacer.admits(kind, now):
                    waiting = lane.popleft()
                    # Any older, and its result would have little of its life left.
                    if now - waiting.given_at < self._expiry_s / 2:
                        return waiting
                    self._dropped[sensor] += 1
        return None


def _finished(waiting: _Waiting) -> gateway_pb2.StreamRequest:
    reading, request, _, pixels = waiting
    if pixels is not None:
        request = to_request(_COMPRESSORS[reading.kind](reading.stamp_ns, pixels, reading.sensor))
    # A larger one would end the stream.
    limits.at_most(limits.MESSAGE_BYTES, request.ByteSize(), "bytes in a message")
    return request
