"""Finds a camera whose clock disagrees with the rest of a robot that has several.

With no laser, any camera may come to drive the tracks. One with a wrong clock would then make the frames of
all the others seem too old or too new, so the sensors vote on what the time is.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from whowhere.readings import CAMERAS, SensorKind
from whowhere_services.common.checks import Finding
from whowhere_services.common.checks.clocks import skew_finding
from whowhere_services.common.sensor_id import SensorId, SensorReading, sensor_id

# Stamps that arrive together agree if they are this near. The tracker refuses a reading that lags by more.
_AGREEMENT_NS = 1_500_000_000
# Another sensor loses its vote once it has been silent for this long.
_SILENT_NS = 2 * 10**9
# Each camera has one vote. Odometry breaks a tie, and a laser, whose clock the tracks follow, wins any vote.
_VOTES = {SensorKind.ODOMETRY: 0.5, SensorKind.LASER: 100.0}


class _Comparison(NamedTuple):
    skew_ns: int
    """How far this sensor's clock was ahead of the other's. It is 0 if they agreed."""
    own_stamp_ns: int


@dataclass
class _Clock:
    stamp_ns: int
    arrival: int
    """The place of its newest reading among those of all sensors."""
    others: dict[SensorId, _Comparison] = field(default_factory=dict)


class CameraAgreement:
    """Compares each camera's stamps with those of the readings that arrive between its frames."""

    def __init__(self) -> None:
        self._clocks: dict[SensorId, _Clock] = {}
        self._arrivals = 0

    def note(self, reading: SensorReading) -> None:
        """Take in any reading, as it arrives."""
        sensor, stamp_ns = sensor_id(reading), reading.stamp_ns
        own = self._clocks.setdefault(sensor, _Clock(stamp_ns, 0))
        # If all clocks jump or pause together, the others' stamps lie between this sensor's last two.
        earliest_ns, latest_ns = sorted((own.stamp_ns, stamp_ns))
        for other, clock in self._clocks.items() if reading.kind in CAMERAS else ():
            if clock.arrival > own.arrival:
                agrees = earliest_ns - _AGREEMENT_NS <= clock.stamp_ns <= latest_ns + _AGREEMENT_NS
                own.others[other] = _Comparison(0 if agrees else stamp_ns - clock.stamp_ns, stamp_ns)
        self._arrivals += 1
        own.stamp_ns, own.arrival = stamp_ns, self._arrivals

    def check(self, frame: SensorReading, cameras: Mapping[SensorId, str]) -> Finding | None:
        """Return a fatal fault if a frame's sensor is outvoted. In a tie, the earlier camera wins.

        `cameras` has the camera of each colour, depth and thermal sensor, starting with the first camera's.
        """
        if not (own := self._clocks.get(sensor_id(frame))):
            return None
        camera, skews_ns = cameras[sensor_id(frame)], {}
        for other, (skew_ns, own_stamp_ns) in own.others.items():
            if cameras.get(other) != camera and abs(own.stamp_ns - own_stamp_ns) < _SILENT_NS:
                skews_ns[other] = skew_ns
        if not any(skews_ns.values()):
            return None
        skews_ns[sensor_id(frame)], order = 0, list(cameras.values())

        def strength(of_skew_ns: int) -> tuple[float, int]:
            side = [
                other for other, skew_ns in skews_ns.items() if abs(skew_ns - of_skew_ns) <= _AGREEMENT_NS
            ]
            places = {order.index(cameras[other]) for other in side if other in cameras}
            return len(places) + sum(_VOTES.get(kind, 0) for kind, _ in side), -min(places)

        rivals = [other for other, skew_ns in skews_ns.items() if skew_ns and other in cameras]
        rival = max(rivals, key=lambda other: strength(skews_ns[other]), default=None)
        if rival is None or strength(skews_ns[rival]) <= strength(0):
            return None
        return skew_finding(skews_ns[rival], rival[1], is_fatal=True)
