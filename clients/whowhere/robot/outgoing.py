"""Queues readings until the link has room for them. Times are seconds on the monotonic clock."""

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

# Readings are sent in this order. Poses go first, because the gateway needs them to place a scan.
_PRIORITY = (SensorKind.ODOMETRY, SensorKind.LASER, *CAMERAS)
# Up to this many poses wait, because the gateway interpolates between them. Other sensors keep one reading.
_MAX_QUEUED_POSES = 32
_COMPRESSORS: dict[SensorKind, Callable[[int, Pixels, str], Frame]] = {
    SensorKind.COLOR: Frame.color,
    SensorKind.DEPTH: Frame.depth,
    SensorKind.THERMAL: Frame.thermal,
}


class _QueuedReading(NamedTuple):
    """Holds a queued reading, its request, and the time at which it was given to `send`."""

    reading: Reading
    request: gateway_pb2.StreamRequest
    given_at: float
    pixels: Pixels | None = None
    """These are the uncompressed pixels of a frame. They are compressed only if the frame is sent."""


class Outgoing:
    """Keeps each sensor's newest reading, and sends the most urgent one first.

    Any thread may add readings. One connection at a time takes them.
    """

    def __init__(self, incoming: Incoming, expiry_s: float) -> None:
        self._incoming, self._expiry_s = incoming, expiry_s
        self._changed = threading.Condition()
        self._queues: dict[SensorKind, dict[str, deque[_QueuedReading]]] = {kind: {} for kind in _PRIORITY}
        # The kind is part of the key, since a camera may use one name for its colour and its depth.
        self._calibrations: dict[tuple[SensorKind, str], _QueuedReading] = {}
        self._unsent_calibrations: dict[tuple[SensorKind, str], _QueuedReading] = {}
        self._dropped: Counter[str] = Counter()
        self._pacer: Pacer | None = None

    @property
    def dropped(self) -> dict[str, int]:
        with self._changed:
            return dict(self._dropped)

    def add(self, reading: Reading, pixels: Pixels | None = None) -> None:
        """Queue a reading. If its sensor's queue is full, the oldest reading there is dropped and counted."""
        waiting = _QueuedReading(reading, to_request(reading), time.monotonic(), pixels)
        with self._changed:
            if isinstance(reading, Calibration):
                key = reading.kind, reading.sensor
                self._calibrations[key] = self._unsent_calibrations[key] = waiting
            else:
                size = _MAX_QUEUED_POSES if reading.kind is SensorKind.ODOMETRY else 1
                queue = self._queues[reading.kind].setdefault(reading.sensor, deque(maxlen=size))
                if len(queue) == size:
                    self._dropped[reading.sensor] += 1
                queue.append(waiting)
            self._changed.notify_all()

    def add_pixels(self, kind: SensorKind, sensor: str, stamp_ns: int, pixels: Pixels) -> None:
        """Queue a frame whose pixels have not been compressed yet."""
        # The pixels are copied, because a driver may fill the same buffer with its next frame.
        self.add(Frame(stamp_ns, Image(sensors_pb2.Image()), kind, sensor), np.array(pixels, order="C"))

    def begin(self) -> Iterator[gateway_pb2.StreamRequest]:
        """Return the requests for a new connection. They start with every calibration, and stop at `end`."""
        with self._changed:
            self._pacer = Pacer()
            self._unsent_calibrations = dict(self._calibrations)
            return self._requests(self._pacer)

    def end(self) -> None:
        """Stop the requests that `begin` returned."""
        with self._changed:
            self._pacer = None
            self._changed.notify_all()

    def received(self, receipt: int) -> None:
        """Note a receipt from the gateway, which may make room for more readings."""
        with self._changed:
            if self._pacer:
                self._pacer.received(receipt, time.monotonic())
                self._changed.notify_all()

    def waited_s(self) -> float:
        """Return how many seconds the oldest unanswered receipt has been awaited, or 0."""
        with self._changed:
            return self._pacer.waited_s(time.monotonic()) if self._pacer else 0.0

    def _requests(self, pacer: Pacer) -> Iterator[gateway_pb2.StreamRequest]:
        while waiting := self._next(pacer):
            reading = waiting.reading
            try:
                request = _encoded(waiting)
            except InvalidInputError as error:
                self._incoming.add(Problem(reading.sensor, reading.stamp_ns, str(error)))
                continue
            kind = None if isinstance(reading, Calibration) else reading.kind
            if kind not in (None, SensorKind.ODOMETRY):
                self._incoming.expect(reading.stamp_ns, waiting.given_at)
            with self._changed:
                request.receipt = pacer.sending(kind, time.monotonic())
            yield request

    def _next(self, pacer: Pacer) -> _QueuedReading | None:
        """Wait for a reading that may be sent. Return None once this pacer's connection has ended."""
        with self._changed:
            while self._pacer is pacer:
                if waiting := self._most_urgent(pacer, time.monotonic()):
                    return waiting
                self._changed.wait()
        return None

    def _most_urgent(self, pacer: Pacer, now: float) -> _QueuedReading | None:
        if self._unsent_calibrations:
            return self._unsent_calibrations.pop(next(iter(self._unsent_calibrations)))
        for kind, queues in self._queues.items():
            for sensor, queue in queues.items():
                while queue and pacer.admits(kind, now):
                    waiting = queue.popleft()
                    # The result of an older reading would expire soon after it arrived.
                    if now - waiting.given_at < self._expiry_s / 2:
                        # Its sensor goes last, so that on a slow link the sensors of one kind take turns.
                        queues[sensor] = queues.pop(sensor)
                        return waiting
                    self._dropped[sensor] += 1
        return None


def _encoded(waiting: _QueuedReading) -> gateway_pb2.StreamRequest:
    """Return the request to send, with its pixels compressed and its size checked."""
    reading, request, _, pixels = waiting
    if pixels is not None:
        request = to_request(_COMPRESSORS[reading.kind](reading.stamp_ns, pixels, reading.sensor))
    # The gateway would end the stream on a larger message.
    limits.at_most(limits.MESSAGE_BYTES, request.ByteSize(), "bytes in a message")
    return request
