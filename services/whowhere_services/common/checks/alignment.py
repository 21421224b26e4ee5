"""Checks that a camera places people where the lasers find them.

The hypotheses are a grid of errors: the camera's bearings are off by some angle, and its ranges by some
factor. Each has a CUSUM (Page's cumulative sum), which grows while that error explains the camera's people
better than no error does. People whom only one sensor sees support no hypothesis, so they raise no fault.
"""

import math
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from whowhere.faults import FaultCode
from whowhere.geometry import Floats
from whowhere.results import Detection, Tracks
from whowhere.results.detections import LIKELY
from whowhere.tracker import Observation
from whowhere_services.common.camera_model import CameraModel
from whowhere_services.common.checks import Finding
from whowhere_services.common.pose2d import Points

# The errors that are looked for: in bearing (radians, to the left), and in range (a factor).
_TURNS: Floats = np.linspace(-math.pi, math.pi, 240, endpoint=False)
_FACTORS: Floats = np.logspace(-4, 4, 9, base=1.15)
NEAREST_SCAN_NS = 250_000_000
"""An image with no scan within this time is not checked."""
# It is compared with the nearest scan, and with those that are at most this much further from it.
_SAME_MOMENT_NS = 60_000_000


@dataclass(frozen=True)
class AlignmentConfig:
    """Sets how soon a disagreement is a fault. Evidence is counted in people who match exactly.

    The values were set by hand. They were checked on the simulator, and on the classroom recordings, which
    are test data.
    """

    laser_std_m: float = 0.1
    """This is added to each observation's deviation, for the laser's noise and the time between the two."""
    least_probability: float = 0.3
    """The laser's detections below this are ignored."""
    least_novelty: float = -0.3
    """A detection with less novelty has stood there a while, as a chair does, and supports no error."""
    place_m: float = 0.3
    """People within this radius are at one place."""
    counts_per_place: int = 3
    """A place counts only this often, so that somebody who sits next to a bin is no evidence of an error."""
    place_memory_s: float = 20.0
    """After this time, a place counts again."""
    farthest_m: float = 10.0
    """People beyond this range are ignored, because a laser seldom finds them."""
    agreement_weight: float = 1.5
    """A match with no error takes this much from every sum. The higher it is, the larger an error must be."""
    chance: float = 0.03
    """Each person takes this much from every sum, so that matches by chance do not add up."""
    memory_s: float = 30.0
    """The sums decay with this time constant."""
    threshold: float = 8.0
    """A sum that reaches this starts the fault. The same evidence of agreement ends it."""
    head_start: float = 4.0
    """The sums start here, since a camera that has never agreed deserves less trust than one that has."""


class AlignmentCheck:
    """Follows the evidence about one camera. `finding` is its fault, for as long as that lasts."""

    def __init__(self, config: AlignmentConfig | None = None) -> None:
        self.finding: Finding | None = None
        self._agreement = 0.0
        self._config = config = config or AlignmentConfig()
        self._sums: Floats = np.full((len(_FACTORS), len(_TURNS)), config.head_start)
        self._recovery = 0.0
        self._places: deque[tuple[int, complex]] = deque(maxlen=256)
        self._stamp_ns: int | None = None

    @property
    def is_confirmed(self) -> bool:
        """Whether there is no fault, and enough people have matched to show that there is no large error."""
        return not self.finding and self._agreement >= self._config.threshold

    def add(
        self, stamp_ns: int, camera: CameraModel, people: Sequence[Detection], recent: Iterable[Tracks]
    ) -> None:
        """Compare one upright image's people with the lasers' own detections in the tracker's answers."""
        config, origin = self._config, complex(*(camera.base @ camera.mount).translation[:2])
        if not people or (laser := _detections_near(stamp_ns, recent)) is None:
            return
        laser = laser[laser[:, 2] >= config.least_probability]
        offsets, is_moving = laser[:, 0] + 1j * laser[:, 1] - origin, laser[:, 3] >= config.least_novelty
        elapsed_s = abs(stamp_ns - (self._stamp_ns or stamp_ns)) / 1e9
        self._stamp_ns = stamp_ns
        self._sums *= math.exp(-elapsed_s / config.memory_s)

        gains, agreement, count = np.zeros_like(self._sums), 0.0, 0
        for person in (camera.observation(each) for each in people if each.score >= LIKELY):
            ray = complex(person.x, person.y) - origin
            if not 0 < abs(ray) < config.farthest_m:
                continue
            along, across = (math.hypot(each, config.laser_std_m) for each in _deviations(person, ray))
            if self._is_new_place(stamp_ns, origin + ray, max(config.place_m, along)):
                count += 1
                agreement += _matches(ray, along, across, offsets, np.ones(1), np.zeros(1)).item()
                gains += _matches(ray, along, across, offsets[is_moving], _FACTORS, _TURNS)
        if count:
            self._decide(gains, agreement, count)

    def _is_new_place(self, stamp_ns: int, place: complex, radius_m: float) -> bool:
        """Say whether a place has seldom been counted lately, and if so, note that it now is."""
        while self._places and abs(stamp_ns - self._places[0][0]) > self._config.place_memory_s * 1e9:
            self._places.popleft()
        if sum(abs(place - other) < radius_m for _, other in self._places) >= self._config.counts_per_place:
            return False
        self._places.append((stamp_ns, place))
        return True

    def _decide(self, gains: Floats, agreement: float, count: int) -> None:
        config = self._config
        self._agreement += agreement
        self._sums = np.maximum(
            self._sums + gains - (config.agreement_weight * agreement + config.chance * count), 0
        )
        factor, turn = np.unravel_index(self._sums.argmax(), self._sums.shape)
        if self.finding:
            gain = agreement - float(gains[factor, turn]) - config.chance * count
            self._recovery = max(self._recovery + gain, 0)
            if self._recovery >= config.threshold:
                self.finding, self._recovery = None, 0.0
                self._sums[:] = config.head_start
        if self._sums[factor, turn] >= config.threshold:
            self.finding = _misaligned(math.degrees(_TURNS[turn]), float(_FACTORS[factor]))


def _detections_near(stamp_ns: int, recent: Iterable[Tracks]) -> Floats | None:
    """Return the rows of `Tracks.range_detections` for a moment, or None if no scan is near to it."""
    scans = [
        (gap_ns, each.range_detections)
        for each in recent
        if each.range_detections is not None and (gap_ns := abs(each.stamp_ns - stamp_ns)) <= NEAREST_SCAN_NS
    ]
    if not scans:
        return None
    # A second laser's scan may be older than the first one's.
    most_ns = min(gap_ns for gap_ns, _ in scans) + _SAME_MOMENT_NS
    return np.concatenate([rows for gap_ns, rows in scans if gap_ns <= most_ns])


def _deviations(person: Observation, ray: complex) -> tuple[float, float]:
    """Return an observation's standard deviations along the camera's ray and across it, in metres."""
    cos, sin = ray.real / abs(ray), ray.imag / abs(ray)
    along = person.xx * cos * cos + 2 * person.xy * cos * sin + person.yy * sin * sin
    return math.sqrt(along), math.sqrt(person.xx + person.yy - along)


def _matches(
    ray: complex, along: float, across: float, offsets: Points, factors: Floats, turns: Floats
) -> Floats:
    """Return how well the nearest detection matches a person under each error, from 0 to 1.

    `ray` and `offsets` lead from the camera to the person and to the detections. The result has the shape
    (factors, turns).
    """
    range_errors = (abs(ray) - np.abs(offsets)[:, None] * factors) / along
    angles = (np.angle(ray * offsets.conj())[:, None] - turns + math.pi) % math.tau - math.pi
    by_range, by_bearing = np.exp(-0.5 * range_errors**2), np.exp(-0.5 * (angles * abs(ray) / across) ** 2)
    return np.asarray((by_range[:, :, None] * by_bearing[:, None]).max(axis=0, initial=0))


def _misaligned(degrees: float, factor: float) -> Finding:
    errors = []
    if abs(degrees) > 2:
        errors.append(f"{abs(degrees):.0f} degrees too far {'left' if degrees > 0 else 'right'}")
    if not math.isclose(factor, 1) or not errors:
        errors.append(f"at {factor:.0%} of their distance")
    text = f"compared with the laser, it places people about {' and '.join(errors)}, so it is left out"
    return Finding(FaultCode.MISALIGNED, f"{text}; find its mount and clock offset with `whowhere calibrate`")
