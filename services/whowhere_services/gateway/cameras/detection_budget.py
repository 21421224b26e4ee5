"""Shares one robot's calls to the detector among its cameras."""

import enum
from dataclasses import dataclass

from whowhere.readings import Frame
from whowhere_services.common.rig import Rig
from whowhere_services.common.sensor_id import SensorId, sensor_id


class Need(enum.Enum):
    """Says how much a camera's view needs the detector."""

    EMPTY = enum.auto()
    """Nobody is known to be in it."""
    ROUTINE = enum.auto()
    """A laser follows everybody in it, and no name is open."""
    DOUBT = enum.auto()
    """It has a track or a name that only the detector can settle."""


@dataclass(frozen=True)
class BudgetConfig:
    """Sets how often several cameras may detect. The values were chosen on the simulator's seeds 0 to 2."""

    empty_hz: float = 0.7
    """A camera with an empty view asks for this many detections a second. More finds newcomers sooner."""
    routine_hz: float = 2.0
    """A camera with a routine need asks for this many, which is what a robot's only camera gets."""
    doubt_hz: float = 5.0
    """A camera with doubt asks for this many, which is also what a robot's only camera gets."""
    total_routine_hz: float = 3.5
    """While a laser works and no camera has doubt, all cameras together get at most this many."""
    total_doubt_hz: float = 5.0
    """While a laser works and any camera has doubt, they get at most this many. At 3.9, names stayed on
    swapped tracks for up to a second."""
    total_frame_rates: float = 1.25
    """With no laser, they get this many times the frame rate of the fastest. One camera alone gets 1."""
    empty_frame_share: float = 0.25
    """With no laser, an empty view asks for this share of its frames. Any other asks for all of them."""
    idle_after_s: float = 2.0
    """A camera that has sent no frame for this long has no share."""


@dataclass
class _Account:
    """One sensor's share of the budget: a token bucket, in which one token pays for one detection."""

    stamp_ns: int
    need: Need
    period_s: float = 0.0
    """A moving average of the time between its frames. It is 0 until there have been two."""
    tokens: float = 1.0


class DetectionBudget:
    """Each camera asks for a rate of detections by its need. If they ask for too much, all are scaled down.

    So no camera starves, and the total is bounded. It goes by sensor time alone, so a replay is repeatable.
    """

    def __init__(self, rig: Rig, config: BudgetConfig | None = None) -> None:
        self._rig, self._config = rig, config or BudgetConfig()
        self._accounts: dict[SensorId, _Account] = {}

    def grants(self, frame: Frame, need: Need, *, has_laser: bool) -> bool | None:
        """Say whether a frame may go to the detector. Returns None if no other camera is running."""
        sensor, config = sensor_id(frame), self._config
        own = self._accounts.setdefault(sensor, _Account(frame.stamp_ns, need))
        elapsed_s = min(max(frame.stamp_ns - own.stamp_ns, 0) / 1e9, config.idle_after_s)
        own.period_s += (elapsed_s - own.period_s) * (0.2 if own.period_s else 1)
        own.stamp_ns, own.need = frame.stamp_ns, need
        others = [
            account
            for other, account in self._accounts.items()
            if self._rig.camera_of(other) != self._rig.camera_of(sensor)
            and abs(frame.stamp_ns - account.stamp_ns) < config.idle_after_s * 1e9
        ]
        if not others:
            return None
        own.tokens += elapsed_s * self._granted_hz([own, *others], has_laser=has_laser)
        # The margin allows for rounding, as when ten tenths add up to just under one.
        if own.tokens < 1 - 1e-6:
            return False
        own.tokens = min(own.tokens - 1, 1)
        return True

    def _granted_hz(self, accounts: list[_Account], *, has_laser: bool) -> float:
        """Return the rate of detections that the first of these accounts gets."""
        config = self._config
        frame_rates = [1 / each.period_s if each.period_s else config.doubt_hz for each in accounts]
        needs = [each.need for each in accounts]
        if has_laser:
            rates = {
                Need.EMPTY: config.empty_hz,
                Need.ROUTINE: config.routine_hz,
                Need.DOUBT: config.doubt_hz,
            }
            asked = [min(rates[need], rate) for need, rate in zip(needs, frame_rates, strict=True)]
            total = config.total_doubt_hz if Need.DOUBT in needs else config.total_routine_hz
        else:
            shares = [config.empty_frame_share if need is Need.EMPTY else 1 for need in needs]
            asked = [share * rate for share, rate in zip(shares, frame_rates, strict=True)]
            total = config.total_frame_rates * max(frame_rates)
        return asked[0] * min(total / sum(asked), 1)
