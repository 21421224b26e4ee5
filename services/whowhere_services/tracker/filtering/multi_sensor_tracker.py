"""Keeps one Kalman filter for each person, and feeds it from every sensor."""

import math
from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np
from scipy.special import expit

from whowhere import limits
from whowhere.geometry import Floats
from whowhere.results import Motion, Track
from whowhere.tracker import Coverage, Observation
from whowhere_services.common.pose2d import Indices, Pose2D
from whowhere_services.tracker.filtering import camera_coverage, existence
from whowhere_services.tracker.filtering.existence import Found
from whowhere_services.tracker.filtering.kalman import IDENTITY_2D, Measurements
from whowhere_services.tracker.filtering.track_table import FIRST_ODDS, TrackTable
from whowhere_services.tracker.laser.polar_scan import PolarScan

# Spectral density of the white-noise acceleration, in m²/s³.
_AGILITY, _FURNITURE_AGILITY = 0.5, 0.1
# Metres, and metres a second.
_LASER_SD, _WEAK_LASER_SD = 0.11, 0.15
_BODY_TO_LEGS_SD = 0.15
_VAGUE_SD = 0.45
_AT_REST = 0.3
_STRAYS_PER_M2 = 0.03
_CLUTTER_SCORE = 0.7
# Seconds.
_LONGEST_COAST_S, _CANDIDATE_COAST_S = 2.0, 1.1
_SLOWING_S = 1.2
_RECENT_S = 1.0
_FIRST_LOOK_S = 0.2
_LASTING_S = 0.35
# A weight in association, where a sure track has 1.
_KEEPS_ITS_OWN = 0.5


class MultiSensorTracker:
    """Sensors go by their index. The filters are at the newest stamp yet, and a reading may lag behind it."""

    def __init__(self, numbers: Iterator[int]) -> None:
        self._numbers = numbers
        self._rows = TrackTable.starting(Measurements(np.empty(0, complex), np.empty((0, 2, 2))), 0)
        self._furniture = camera_coverage.StaticClutterMap()
        self._coverages: dict[int, Coverage] = {}
        self._looked_s: dict[int, float] = {}
        self._now_s = 0.0
        self._clutter = 2.0

    def transform(self, motion: Pose2D) -> None:
        """The world has moved so in the frame to track in."""
        self._rows.transform(motion)
        self._furniture.transform(motion)

    def take_scan(self, sensor: int, stamp_s: float, found: Found, polar_scan: PolarScan) -> None:
        lag, elapsed = self._advance(sensor, stamp_s)
        rows, now_s, known = self._rows, self._now_s, len(self._rows)
        scores = expit(found.odds)
        variances = (_LASER_SD + _WEAK_LASER_SD - _WEAK_LASER_SD * scores) ** 2 + _AGILITY * lag**3 / 3
        measured = Measurements(found.places, variances[:, None, None] * IDENTITY_2D, lag)
        hit, taken = self._associate_and_update(sensor, measured, existence.likeness(rows, found, scores))
        if self._coverages and len(rows) > known:
            rows.doubt[known:] = self._furniture.holds(rows.places[known:], now_s)

        existence.add_finds(rows, hit, found.only(taken), self._clutter, now_s, elapsed)
        # Noise, as from sunlight, does not last, and is no sign of furniture.
        lasting = (rows.numbers == 0) & (rows.birth_s < now_s - _LASTING_S)
        clutter = np.count_nonzero(lasting[hit] & (scores[taken] < _CLUTTER_SCORE))
        self._clutter += (clutter - self._clutter) * min(elapsed, 1)
        # A scanner has no say on those whom another sensor sees, or saw when it did not.
        lost = ~rows.seen & (rows.odds > FIRST_ODDS) & (rows.found_s[:, sensor] > rows.last_camera_hit_s)
        if len(which := lost.nonzero()[0]):
            existence.add_misses(rows, which, polar_scan.in_view(rows.places[which]), elapsed)
        if len(which := (~rows.seen & (rows.numbers > 0)).nonzero()[0]):
            rows.stop_at(polar_scan.placed(polar_scan.walls), which, elapsed)
        rows.keep(rows.confirm_and_delete(sensor, now_s, self._numbers))

    def take_observations(
        self, sensor: int, stamp_s: float, people: Sequence[Observation], coverage: Coverage | None
    ) -> list[int]:
        """Returns the number of the track that took each, or 0."""
        lag, elapsed = self._advance(sensor, stamp_s)
        rows, now_s = self._rows, self._now_s
        noise = np.array([(each.xx, each.xy, each.xy, each.yy) for each in people]).reshape(-1, 2, 2)
        noise += (_BODY_TO_LEGS_SD**2 + _AGILITY * lag**3 / 3) * IDENTITY_2D
        measured = Measurements(np.array([complex(each.x, each.y) for each in people], complex), noise, lag)
        scores = np.array([each.probability for each in people]).clip(0.01, 0.99)
        weights = rows.probabilities * np.where(rows.last_camera_hit_s > now_s - _LONGEST_COAST_S, 1, 0.5)
        # What this sensor has lately found keeps its own detection, however unlike a person it is.
        weights = np.maximum(weights, _KEEPS_ITS_OWN * (rows.found_s[:, sensor] > now_s - _RECENT_S))
        # A vague observation's strays are as thinly spread as it is.
        vagueness = np.maximum(np.sqrt(noise[:, 0, 0] + noise[:, 1, 1]) / _VAGUE_SD, 1)
        hit, taken = self._associate_and_update(
            sensor, measured, np.log(weights[:, None] * (vagueness * scores))
        )

        existence.add_sightings(rows, sensor, hit, scores[taken], now_s, elapsed)
        if coverage:
            self._coverages[sensor] = coverage
            self._doubt_the_unseen(sensor, coverage, measured, elapsed)
        single = rows.confirm_and_delete(sensor, now_s, self._numbers)
        matches = np.zeros(len(people), int)
        matches[taken] = rows.numbers[hit]
        rows.keep(single)
        return list(matches.tolist())

    def _doubt_the_unseen(self, sensor: int, coverage: Coverage, found: Measurements, elapsed: float) -> None:
        rows, now_s = self._rows, self._now_s
        then, hit = rows.places - found.lag * rows.velocities, rows.found_by(sensor)
        missed = ~hit & camera_coverage.covered(coverage, then) & (rows.birth_s <= now_s - found.lag)
        missed[missed] = ~camera_coverage.hidden(coverage, then[missed], then[hit | (rows.numbers > 0)])
        existence.add_doubt(rows, missed, elapsed)
        things = missed & (rows.doubt == 1) & (rows.numbers == 0) & (np.abs(rows.velocities) < _AT_REST)
        self._furniture.revise(rows.places[things & rows.seen], found.places, now_s)

    def _advance(self, sensor: int, stamp_s: float) -> tuple[float, float]:
        """Predict to the stamp, if it is the newest. Returns the lag, and the time between looks."""
        rows, now_s = self._rows, max(stamp_s, self._now_s)
        if dt := now_s - self._now_s:
            rows.keep(now_s - rows.last_s <= np.where(rows.numbers, _LONGEST_COAST_S, _CANDIDATE_COAST_S))
            rows.velocities[~rows.seen] *= math.exp(-dt / _SLOWING_S)
            rows.predict(dt, _FURNITURE_AGILITY + (_AGILITY - _FURNITURE_AGILITY) * rows.probabilities)
        elapsed = now_s - self._looked_s.get(sensor, now_s - _FIRST_LOOK_S)
        self._now_s = self._looked_s[sensor] = now_s
        # This sensor's last look no longer counts, nor does that of one that has fallen silent.
        others = (
            index for index, then in self._looked_s.items() if index != sensor and then >= now_s - _RECENT_S
        )
        rows.seen_by &= sum(1 << index for index in others)
        return now_s - stamp_s, elapsed

    def _associate_and_update(
        self, sensor: int, found: Measurements, weights: Floats
    ) -> tuple[Indices, Indices]:
        """Each measurement updates a row or starts one. Returns those rows, and their measurements."""
        rows = self._rows
        hit, taken = rows.associate(found, weights - math.log(_STRAYS_PER_M2))
        rows.update(hit, found.only(taken))
        if len(taken) < len(found.places):
            spare = np.bincount(taken, minlength=len(found.places)) == 0
            new = spare.nonzero()[0][: limits.TRACKS - len(rows)]
            hit, taken = np.concatenate([hit, len(rows) + np.arange(len(new))]), np.concatenate([taken, new])
            rows.extend(TrackTable.starting(found.only(new), self._now_s))
        rows.found_s[hit, sensor] = rows.last_s[hit] = self._now_s
        rows.seen_by[hit] |= 1 << sensor
        return hit, taken

    def tracks(self, stamp_s: float, sensors: Sequence[str]) -> tuple[Track, ...]:
        rows, lag = self._rows, self._now_s - stamp_s
        shown = rows.numbers.argsort()[len(rows) - np.count_nonzero(rows.numbers) :]
        columns = zip(
            rows.numbers[shown].tolist(),
            rows.seen_by[shown].tolist(),
            rows.states.take(shown, axis=0).tolist(),
            rows.covariances.take(shown, axis=0),
            rows.probabilities[shown].tolist(),
            (rows.found_s[shown, : len(sensors)] >= self._now_s - _RECENT_S).tolist(),
            strict=True,
        )
        return tuple(
            Track(
                number,
                seen_by > 0,
                Motion(x - vx * lag, y - vy * lag, vx, vy, covariance),
                None,
                probability,
                tuple(compress(sensors, found)),
            )
            for number, seen_by, (x, y, vx, vy), covariance, probability, found in columns
        )

    def doubtful(self) -> int:
        """How many candidates in a camera's last coverage are neither reported nor ruled out."""
        if not self._coverages:
            return 0
        rows = self._rows
        places = rows.places[(rows.numbers == 0) & (rows.doubt < 1) & rows.seen]
        inside = [camera_coverage.covered(coverage, places) for coverage in self._coverages.values()]
        return int(np.any(inside, axis=0).sum())
