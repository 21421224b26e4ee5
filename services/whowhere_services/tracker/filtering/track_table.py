"""Everything that may be a person, with a row each. Those with a number are the tracks."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from whowhere.geometry import Floats
from whowhere_services.common.pose2d import Flags, Indices, Points, Pose2D
from whowhere_services.tracker.filtering.kalman import KalmanFilters, Measurements, initial_estimates

SENSORS = 16

# Log-odds of being a person.
FIRST_ODDS = -1.0
_LEAST_ODDS, _MOST_ODDS = -3.0, 6.0
_TO_REPORT, _TO_DROP = 0.5, -1.5

_FIRST_SPEED_SD = 0.9
# Metres.
_SAME_PERSON = 0.45
_FARTHEST_RETURN = 1.3
_BODY_RADIUS = 0.25


@dataclass
class TrackTable(KalmanFilters):
    """Times are seconds on the stream's clock."""

    odds: Floats
    numbers: Indices
    found_s: Floats
    """By sensor: when its last find arrived."""
    last_s: Floats
    seen_by: Indices
    """A bit for each sensor that found it in its latest look."""
    last_camera_hit_s: Floats
    """When a sensor other than a laser last found it."""
    birth_s: Floats
    birth_positions: Points
    has_moved: Flags
    camera_confirmed: Flags
    """A sensor other than a laser has seen it move, or has been all but sure of it."""
    doubt: Floats
    """From 0 to 1, as cameras look at it and see nobody."""

    @classmethod
    def starting(cls, found: Measurements, now_s: float) -> "TrackTable":
        count = len(found.places)
        return cls(
            *initial_estimates(found, _FIRST_SPEED_SD),
            odds=np.full(count, FIRST_ODDS),
            numbers=np.zeros(count, np.intp),
            found_s=np.full((count, SENSORS), -np.inf),
            last_s=np.full(count, now_s),
            seen_by=np.zeros(count, np.intp),
            last_camera_hit_s=np.full(count, -np.inf),
            birth_s=np.full(count, now_s),
            birth_positions=found.places,
            has_moved=np.zeros(count, bool),
            camera_confirmed=np.zeros(count, bool),
            doubt=np.zeros(count),
        )

    @property
    def probabilities(self) -> Floats:
        return np.asarray(expit(self.odds))

    @property
    def seen(self) -> Flags:
        return self.seen_by > 0

    def found_by(self, sensor: int) -> Flags:
        return (self.seen_by & (1 << sensor)) > 0

    def transform(self, motion: Pose2D) -> None:
        super().transform(motion)
        self.birth_positions = motion.apply(self.birth_positions)

    def stop_at(self, walls: Points, rows: Indices, dt: float) -> None:
        """Halt those of the rows whose next step would end in a wall."""
        velocities = self.velocities[rows, None]
        speeds = np.abs(velocities) + 1e-9
        ahead = (walls - self.places[rows, None]) * (velocities.conj() / speeds)
        blocked = (np.abs(ahead.imag) < 0.1) & (ahead.real > 0) & (ahead.real < _BODY_RADIUS + speeds * dt)
        self.velocities[rows[blocked.any(axis=1)]] = 0

    def confirm_and_delete(self, sensor: int, now_s: float, numbers: Iterator[int]) -> Flags:
        """Give and take numbers by the odds after a sensor's look. Returns the rows that are not doubles."""
        self.odds = np.minimum(np.maximum(self.odds, _LEAST_ODDS), _MOST_ODDS)
        self.numbers[self.odds < _TO_DROP] = 0
        found = self.found_by(sensor)
        likely = found & (self.odds > _TO_REPORT)
        single = np.ones(len(self), bool)
        if len(missed := ((self.numbers > 0) & ~found).nonzero()[0]):
            single[self._merge_duplicates(missed, likely.nonzero()[0], sensor, now_s)] = False
        for row in (likely & (self.numbers == 0)).nonzero()[0]:
            others = self.places[found & (self.numbers > 0)]
            if np.abs(others - self.places[row]).min(initial=np.inf) > _SAME_PERSON:
                self.numbers[row] = next(numbers)
        return single

    def _merge_duplicates(self, missed: Indices, heirs: Indices, sensor: int, now_s: float) -> list[int]:
        """A track that the sensor missed lives on in a row that it found, if they are the same person.

        That is a newcomer within its reach, or a track on the same spot that no sensor sees beside it.
        """
        apart = np.abs(self.places[missed, None] - self.places[heirs])
        reach = np.minimum(_SAME_PERSON + self.position_std(missed) * ~self.seen[missed], _FARTHEST_RETURN)[
            :, None
        ]
        pairs = (apart < np.where(self.numbers[heirs], _SAME_PERSON, reach)).nonzero()
        gone: dict[int, int] = {}
        for nearest in apart[pairs].argsort():
            old, new = int(missed[pairs[0][nearest]]), int(heirs[pairs[1][nearest]])
            if self.numbers[new]:
                together = np.minimum(self.found_s[old], self.found_s[new]).max() > now_s - 1
                distinct = together or abs(self.velocities[old] - self.velocities[new]) > 0.7
            else:
                distinct = self.found_s[old, sensor] > self.birth_s[new] + 0.3
            if not distinct and old not in gone and new not in gone.values():
                gone[old] = new
                self.seen_by[new] |= self.seen_by[old]
                self.numbers[new] = min(self.numbers[old], self.numbers[new] or self.numbers[old])
                for column in (
                    self.odds,
                    self.found_s,
                    self.last_camera_hit_s,
                    self.has_moved,
                    self.camera_confirmed,
                ):
                    column[new] = np.maximum(column[old], column[new])
        return list(gone)
