"""How each look changes the log-odds that a candidate is a person.

It is a sequential test. A look adds the detection's log-odds less a bar, since furniture that is half
like a person is so in every scan. The bar falls for what walks, for a track, and again for a track that
has walked or that a camera found. It rises among clutter, and for a thing in which cameras see nobody.
"""

import math
from typing import NamedTuple

import numpy as np

from whowhere.geometry import Floats
from whowhere_services.common.pose2d import Flags, Indices, Points
from whowhere_services.tracker.filtering.track_table import FIRST_ODDS, TrackTable

# Log-odds.
_SUREST = 6.0
_WEIGHT_AT_REST, _WEIGHT_MOVING = 0.4, 0.7
_BAR, _TRACK_BAR, _PROVEN_BAR, _CAMERA_BAR = -0.4, -1.0, -2.5, -1.0
_STILL_BAR, _ALL_BUT_SURE = 1.4, 3.0
_WALKING, _CLUTTER = 1.2, 1.8
_DOUBT, _WALKER_DOUBT = 10.0, 2.5
_MISSED_IN_VIEW, _MISSED_HIDDEN, _MISSED_BY_CAMERA = 1.2, 0.2, 1.2
_LONG_THERE = 1.0
# Weights in association.
_FAINTEST, _FURNITURE = 0.005, 0.2
# Metres, and metres a second.
_STEP, _WALK, _PACE = 0.4, 0.8, 0.6
# Seconds.
_VOUCHED_S = 1.2
_DOUBTED_AFTER_S, _LONGEST_LOOK_S = 1.2, 0.4
# Looks that come faster than these repeat each other, and count for less.
_SCAN_S, _FRAME_S = 0.1, 0.2


class Found(NamedTuple):
    """Possible people in a scan."""

    places: Points
    odds: Floats
    arrived: Floats
    """From 1 if it has just come into free space, to -1 if it has stood there for a while."""

    def only(self, wanted: Indices | Flags) -> "Found":
        return Found(self.places[wanted], self.odds[wanted], self.arrived[wanted])


def likeness(rows: TrackTable, found: Found, scores: Floats) -> Floats:
    """Log-weights, rows by detections: people take what is like a person, and furniture keeps its own."""
    likely = rows.probabilities[:, None]
    alike = np.log(likely * (scores + _FAINTEST) + (_FURNITURE - _FURNITURE * likely) * (1.1 - scores))
    pace = np.minimum(np.abs(rows.velocities) / _PACE, 1)[:, None]
    return np.asarray(alike + pace * (_LONG_THERE * np.minimum(found.arrived, 0)))


def add_finds(
    rows: TrackTable, hit: Indices, found: Found, clutter: float, now_s: float, elapsed: float
) -> None:
    """`found` has a detection for each of the rows hit. `clutter` is how many weak ones a scan has."""
    travelled = np.abs(rows.places - rows.birth_positions)[hit]
    pace = np.minimum(np.abs(rows.velocities)[hit] / _PACE, travelled / _STEP)
    walking = np.maximum(found.arrived, 0) * np.minimum(pace, 1)
    left = hit[(walking > 0.5) & (travelled > _WALK)]
    rows.has_moved[left] |= rows.numbers[left] > 0
    rows.doubt[left] = 0

    track_bars = np.where(rows.has_moved | (rows.last_camera_hit_s > -np.inf), _PROVEN_BAR, _TRACK_BAR)
    bars = np.where(rows.numbers, track_bars, _BAR + _CLUTTER * math.log1p(clutter))[hit] - _WALKING * walking
    if rows.doubt.any():
        bars += (rows.doubt * np.where(rows.has_moved, _WALKER_DOUBT, _DOUBT))[hit] * (1 - walking)
    # A thing at rest shows the same side again and again.
    weights = _WEIGHT_AT_REST + (_WEIGHT_MOVING - _WEIGHT_AT_REST) * np.minimum(pace, 1)
    evidence = weights * (np.minimum(found.odds, _SUREST) - bars)
    # Legs that hardly show say nothing against somebody whom a camera sees.
    evidence *= (evidence > 0) | (rows.last_camera_hit_s < now_s - _VOUCHED_S)[hit]
    rows.odds[hit] += evidence * np.where(rows.birth_s[hit] < now_s, _scan_share(elapsed), 1)


def add_misses(rows: TrackTable, lost: Indices, in_view: Floats, elapsed: float) -> None:
    rows.odds[lost] -= (_MISSED_HIDDEN + _MISSED_IN_VIEW * in_view) * _scan_share(elapsed)


def add_sightings(
    rows: TrackTable, sensor: int, hit: Indices, scores: Floats, now_s: float, elapsed: float
) -> None:
    """`scores` are the probabilities that a sensor other than a laser gives for the rows hit."""
    odds = np.log(scores / (1 - scores))
    is_displaced = np.abs(rows.places - rows.birth_positions)[hit] > _STEP + 2 * rows.position_std(hit)
    rows.camera_confirmed[hit] |= rows.has_moved[hit] | is_displaced | (odds > _ALL_BUT_SURE)
    # A coat on a chair is half like a person in every frame, and that must not add up.
    evidence = odds - np.where(rows.camera_confirmed[hit], _CAMERA_BAR, _STILL_BAR)
    # Being only half sure is no veto on what another sensor sees.
    is_shared = (rows.seen_by & ~(1 << sensor))[hit] > 0
    evidence[is_shared] = np.maximum(evidence, np.minimum(odds - _CAMERA_BAR, 0))[is_shared]
    sure = hit[evidence > 0]
    rows.odds[sure] = np.maximum(rows.odds[sure], FIRST_ODDS)
    rows.odds[hit] += evidence * np.where(
        rows.last_camera_hit_s[hit] > now_s - _VOUCHED_S, _frame_share(elapsed), 1
    )
    rows.last_camera_hit_s[sure], rows.doubt[sure] = now_s, 0


def add_doubt(rows: TrackTable, missed: Flags, elapsed: float) -> None:
    """A camera's miss counts at once only against those that no other sensor sees."""
    rows.doubt[missed] = np.minimum(rows.doubt[missed] + min(elapsed, _LONGEST_LOOK_S) / _DOUBTED_AFTER_S, 1)
    rows.odds[missed & ~rows.seen] -= _MISSED_BY_CAMERA * _frame_share(elapsed)


def _scan_share(elapsed: float) -> float:
    return min(elapsed / _SCAN_S, 1.5)


def _frame_share(elapsed: float) -> float:
    return min(elapsed / _FRAME_S, 1)
