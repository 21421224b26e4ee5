"""The door of a robot's stream: what comes in, what is refused, and which sensors are working."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from whowhere.errors import InvalidInputError
from whowhere.readings import Calibration, Pose, Reading, SensorKind, from_request
from whowhere.results import Mode, Problem, SensorStatus
from whowhere.v1 import gateway_pb2
from whowhere_services.gateway.rig import Rig
from whowhere_services.gateway.sensors import SensorHealth
from whowhere_services.gateway.timeline import JumpWatch
from whowhere_services.runtime import metrics
from whowhere_services.runtime.problems import dropped_as_invalid

_KINDS = {kind.value: kind for kind in SensorKind}


class Source(NamedTuple):
    """What a request says of itself, before it is checked."""

    sensor: str
    stamp_ns: int
    kind: SensorKind | None


def _source(request: gateway_pb2.StreamRequest) -> Source:
    if request.HasField("scan"):
        return Source(request.scan.sensor, request.scan.stamp_ns, SensorKind.LASER)
    if request.HasField("pose"):
        return Source(Pose.sensor, request.pose.stamp_ns, Pose.kind)
    message = request.frame if request.HasField("frame") else request.calibration
    return Source(message.sensor, message.stamp_ns, _KINDS.get(message.kind))


class Intake:
    def __init__(self, mode: Mode, report: Callable[[Problem], None]) -> None:
        self.mode, self.rig = mode, Rig()
        self._report, self._health, self._jumps = report, SensorHealth(), JumpWatch()

    def admit(self, request: gateway_pb2.StreamRequest) -> tuple[Reading | None, bool]:
        """The reading, unless it is bad; and whether the robot's clock jumped back just before it."""
        with self.skipping_if_bad(_source(request)):
            reading = from_request(request)
            if not isinstance(reading, Pose):
                self.rig.announce(reading)
            self._health.arrived(reading, self._now(reading.stamp_ns))
            if isinstance(reading, Calibration):
                return reading, False
            metrics.READINGS.labels(reading.kind).inc()
            return reading, self._jumps.has_jumped(reading)
        return None, False

    @contextmanager
    def skipping_if_bad(self, source: Source | Reading) -> Iterator[None]:
        try:
            yield
        except InvalidInputError as error:
            self.refuse(source, error)

    def refuse(self, source: Source | Reading, error: InvalidInputError) -> None:
        self._report(dropped_as_invalid(str(source.kind or "unknown"), source, error))

    def lasers_are_silent(self) -> bool:
        """Whether the cameras must give the results. A replay with a laser has one for each scan only."""
        if self.mode is Mode.REPLAY:
            return not self.rig.lasers
        return not self._health.is_sending(SensorKind.LASER, time.monotonic_ns())

    def used(self, reading: Reading, fault: str = "") -> None:
        """`fault` is what kept it from full use. It is reported when it starts, and stays in the status."""
        if news := self._health.heard(reading, self._now(reading.stamp_ns), fault):
            self._report(Problem(reading.sensor, reading.stamp_ns, news))

    def unused(self, reading: Reading, reason: str, fault: str) -> None:
        metrics.DROPS.labels(reading.kind, reason).inc()
        self.used(reading, fault)

    def statuses(self, stamp_ns: int) -> tuple[SensorStatus, ...]:
        return self._health.statuses(self._now(stamp_ns))

    def _now(self, stamp_ns: int) -> int:
        return stamp_ns if self.mode is Mode.REPLAY else time.monotonic_ns()
