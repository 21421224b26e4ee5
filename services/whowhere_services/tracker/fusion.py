"""One filter a person, fed by every sensor, and the odds that each really is a person.

The odds are a sequential test. Each look adds the detection's log-odds less a bar, since furniture that
looks half like a person does so in every scan. The bar falls for a track, and again for one that has
walked or that a camera found; it rises for a thing at rest in which cameras see nobody.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np

from whowhere import limits
from whowhere.geometry import Floats
from whowhere.results import Motion, Track
from whowhere.tracker import Coverage, Observation
from whowhere_services.tracker import cameras
from whowhere_services.tracker.candidates import FIRST_ODDS, SENSORS, Candidates
from whowhere_services.tracker.kalman import PLANE, Measured
from whowhere_services.tracker.learned import Found
from whowhere_services.tracker.planar import Flags, Indices, Planar
from whowhere_services.tracker.sweep import Sweep

# Spectral density of the white-noise acceleration, in m²/s³.
_AGILITY, _FURNITURE_AGILITY = 0.8, 0.1
# Metres.
_LASER_SD, _WEAK_LASER_SD = 0.09, 0.1
_BODY_TO_LEGS_SD = 0.15
_STEP, _WALK = 0.4, 0.8
_PACE = 0.6
_STRAYS_PER_M2 = 0.025
# Seconds.
_LONGEST_COAST_S, _CANDIDATE_COAST_S = 2.0, 1.1
_SLOWING_S = 2.0
_RECENT_S = 1.0
_VOUCHED_S = 1.2
_DOUBTED_AFTER_S = 1.2
# Looks that come faster than these repeat each other, and count for less.
_SCAN_S, _FRAME_S = 0.1, 0.2

# Log-odds.
_SUREST = 5.0
_SCAN_WEIGHT = 0.7
_BAR, _TRACK_BAR, _PROVEN_BAR, _CAMERA_BAR = 0.8, -1.0, -2.0, -1.0
_WALKING, _CLUTTER_BAR = 1.5, 0.3
_DOUBT, _WALKER_DOUBT = 7.0, 2.5
_MISSED_IN_VIEW, _MISSED_HIDDEN, _MISSED_BY_CAMERA = 1.2, 0.2, 1.2


class Fusion:
    """Sensors go by their index. `now_s` is the newest stamp yet, and a reading is `lag` seconds older."""

    def __init__(self, numbers: Iterator[int]) -> None:
        self._numbers = numbers
        self._rows = Candidates.starting(Measured(np.empty(0, complex), np.empty((0, 2, 2))), 0)
        self._furniture = cameras.Furniture()
        self._coverages: dict[int, Coverage] = {}
        self._looked_s = np.full(SENSORS, np.nan)
        self._now_s = 0.0
        self._clutter = 2.0

    def carry(self, motion: Planar) -> None:
        """The world has moved so in the frame to track in."""
        self._rows.carry(motion)
        self._furniture.carry(motion)

    def take_scan(self, sensor: int, stamp_s: float, found: Found, sweep: Sweep) -> None:
        lag, elapsed = self._advance(sensor, stamp_s)
        rows, now_s = self._rows, self._now_s
        scores = 1 / (1 + np.exp(-found.odds))
        noise = (_LASER_SD + _WEAK_LASER_SD * (1 - scores))[:, None, None] ** 2 * PLANE
        measured = Measured(found.places, noise + _AGILITY * lag**3 / 3 * PLANE, lag)
        # People take the detections that look like people, and furniture keeps its own.
        likely = rows.probabilities[:, None]
        alike = likely * (scores + 0.1) + 0.2 * (1 - likely) * (1.1 - scores)
        known = len(rows)
        hit, taken = self._absorb(sensor, measured, np.log(alike / _STRAYS_PER_M2))
        if len(rows) > known:
            rows.doubt[known:] = self._furniture.holds(rows.places[known:], now_s)

        moving = found.moving[taken]
        travelled = np.abs(rows.places[hit] - rows.birthplaces[hit])
        walking = moving * np.minimum(np.minimum(np.abs(rows.velocities[hit]) / _PACE, travelled / _STEP), 1)
        left = hit[(walking > 0.5) & (travelled > _WALK)]
        rows.walked[left] |= rows.numbers[left] > 0
        rows.doubt[left] = 0
        proven = rows.walked | (rows.vouched_s > -np.inf)
        bars = np.where(
            rows.numbers,
            np.where(proven, _PROVEN_BAR, _TRACK_BAR),
            _BAR + _CLUTTER_BAR * math.log1p(self._clutter),
        )[hit]
        bars -= _WALKING * walking
        self._clutter += (np.count_nonzero(rows.numbers[hit] == 0) - self._clutter) * min(elapsed, 1)
        bars += (rows.doubt * np.where(rows.walked, _WALKER_DOUBT, _DOUBT))[hit] * (1 - moving)
        evidence = np.full(len(rows), -_MISSED_HIDDEN)
        evidence[hit] = _SCAN_WEIGHT * (np.minimum(found.odds[taken], _SUREST) - bars)

        missed = rows.found_s[:, sensor] < now_s
        evidence[missed & (self._seen() | (rows.found_s[:, sensor] < rows.vouched_s))] = 0
        if len(lost := (missed & (evidence < 0) & (rows.odds > FIRST_ODDS)).nonzero()[0]):
            evidence[lost] -= _MISSED_IN_VIEW * sweep.in_view(rows.places[lost])
            rows.stop_at(sweep.placed(sweep.walls), lost, elapsed)
        evidence[(evidence < 0) & (rows.vouched_s > now_s - _VOUCHED_S) & (rows.doubt == 0)] = 0
        evidence[:known] *= min(elapsed / _SCAN_S, 1.5)
        rows.odds += evidence
        rows.keep(rows.settle(sensor, now_s, self._numbers))

    def take_observations(
        self, sensor: int, stamp_s: float, people: Sequence[Observation], coverage: Coverage | None
    ) -> list[int]:
        """Returns the number of the track that took each, or 0."""
        lag, elapsed = self._advance(sensor, stamp_s)
        rows, now_s = self._rows, self._now_s
        places = np.array([complex(each.x, each.y) for each in people], complex)
        noise = np.array([(each.xx, each.xy, each.xy, each.yy) for each in people]).reshape(-1, 2, 2)
        noise += (_BODY_TO_LEGS_SD**2 + _AGILITY * lag**3 / 3) * PLANE
        scores = np.array([each.probability for each in people]).clip(0.01, 0.99)
        weights = rows.probabilities * np.where(rows.vouched_s > now_s - _LONGEST_COAST_S, 1, 0.5)
        # A vague observation's strays are as thinly spread as it is.
        vagueness = np.sqrt(np.maximum(noise[:, 0, 0] + noise[:, 1, 1], 0.2) / 0.2)
        known = len(rows)
        prior = np.log(weights[:, None] * vagueness / _STRAYS_PER_M2)
        hit, taken = self._absorb(sensor, Measured(places, noise, lag), prior)

        evidence = np.log(scores / (1 - scores))[taken] - _CAMERA_BAR
        repeated = (hit < known) & (rows.vouched_s[hit] > now_s - _RECENT_S)
        weight = min(elapsed / _FRAME_S, 1)
        sure = hit[evidence > 0]
        rows.odds[sure] = np.maximum(rows.odds[sure], FIRST_ODDS)
        rows.odds[hit] += np.where(repeated, weight, 1) * evidence
        rows.vouched_s[sure], rows.doubt[sure] = now_s, 0
        if coverage:
            self._coverages[sensor] = coverage
            self._weigh_misses(sensor, coverage, Measured(places, noise, lag), elapsed)
        single = rows.settle(sensor, now_s, self._numbers)
        matches = np.zeros(len(people), int)
        matches[taken] = rows.numbers[hit]
        rows.keep(single)
        return list(matches.tolist())

    def _weigh_misses(self, sensor: int, coverage: Coverage, found: Measured, elapsed: float) -> None:
        rows, now_s = self._rows, self._now_s
        then = rows.places - found.lag * rows.velocities
        hit = rows.found_s[:, sensor] == now_s
        missed = ~hit & cameras.covered(coverage, then) & (rows.born_s <= now_s - found.lag)
        missed[missed] = ~cameras.hidden(coverage, then[missed], then[hit | (rows.numbers > 0)])
        rows.doubt[missed] = np.minimum(rows.doubt[missed] + min(elapsed, 0.4) / _DOUBTED_AFTER_S, 1)
        rows.odds[missed & ~self._seen()] -= _MISSED_BY_CAMERA * min(elapsed / _FRAME_S, 1)
        things = missed & (rows.doubt == 1) & (rows.numbers == 0) & (np.abs(rows.velocities) < 0.3)
        self._furniture.revise(rows.places[things], found.places, now_s)

    def _advance(self, sensor: int, stamp_s: float) -> tuple[float, float]:
        """Predict to the stamp, if it is the newest. Returns the lag, and the time between looks."""
        rows, dt = self._rows, max(stamp_s - self._now_s, 0)
        # Finds are told apart by when they arrived, so each reading takes an instant.
        now_s = max(stamp_s, math.nextafter(self._now_s, math.inf))
        rows.keep(
            now_s - rows.found_s.max(axis=1) <= np.where(rows.numbers, _LONGEST_COAST_S, _CANDIDATE_COAST_S)
        )
        if dt:
            rows.velocities[~self._seen()] *= math.exp(-dt / _SLOWING_S)
            rows.predict(dt, _FURNITURE_AGILITY + (_AGILITY - _FURNITURE_AGILITY) * rows.probabilities)
        elapsed = now_s - float(self._looked_s[sensor])
        self._now_s = self._looked_s[sensor] = now_s
        lag = now_s - stamp_s
        return lag if lag > 1e-6 else 0.0, _FRAME_S if math.isnan(elapsed) else elapsed

    def _absorb(self, sensor: int, found: Measured, prior: Floats) -> tuple[Indices, Indices]:
        """Each measurement updates a row or starts one. Returns those rows, and their measurements."""
        rows = self._rows
        hit, taken = rows.associate(found, prior)
        rows.update(hit, found.only(taken))
        if len(taken) < len(found.places):
            spare = np.ones(len(found.places), bool)
            spare[taken] = False
            new = spare.nonzero()[0][: limits.TRACKS - len(rows)]
            hit, taken = np.concatenate([hit, len(rows) + np.arange(len(new))]), np.concatenate([taken, new])
            rows.extend(Candidates.starting(found.only(new), self._now_s))
        rows.found_s[hit, sensor] = self._now_s
        return hit, taken

    def _seen(self) -> Flags:
        """Whether any sensor found each row in its latest look, unless that is long past."""
        latest = np.where(self._looked_s >= self._now_s - _RECENT_S, self._looked_s, np.nan)
        return np.asarray((self._rows.found_s == latest).any(axis=1))

    def tracks(self, stamp_s: float, sensors: Sequence[str]) -> tuple[Track, ...]:
        rows = self._rows
        shown = rows.numbers.nonzero()[0]
        shown = shown[rows.numbers[shown].argsort()]
        lag = self._now_s - stamp_s
        columns = zip(
            rows.numbers[shown].tolist(),
            self._seen()[shown].tolist(),
            rows.states[shown].tolist(),
            rows.covariances[shown],
            rows.probabilities[shown].tolist(),
            (rows.found_s[shown, : len(sensors)] >= self._now_s - _RECENT_S).tolist(),
            strict=True,
        )
        return tuple(
            Track(
                number,
                seen,
                Motion(x - vx * lag, y - vy * lag, vx, vy, covariance),
                None,
                probability,
                tuple(compress(sensors, found)),
            )
            for number, seen, (x, y, vx, vy), covariance, probability, found in columns
        )

    def doubtful(self) -> int:
        """How many candidates in a camera's last coverage are neither reported nor ruled out."""
        if not self._coverages:
            return 0
        rows = self._rows
        places = rows.places[(rows.numbers == 0) & (rows.doubt < 1) & self._seen()]
        inside = [cameras.covered(coverage, places) for coverage in self._coverages.values()]
        return int(np.any(inside, axis=0).sum())
