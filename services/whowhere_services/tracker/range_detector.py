"""Defines what the tracker needs from any detector of people in range data.

The tracker never sees a scan. To add a detector, implement `RangeDetector` and give a function that makes one
to `ProbabilisticTracker`. All positions here are x + iy in metres, in the frame to track in.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import expit

from whowhere.geometry import Floats
from whowhere.tracker import PlacedScan
from whowhere_services.common.pose2d import Flags, Indices, Points, Pose2D

# This is a probability of 0.12. Weaker detections are mostly furniture, so results leave them out.
_LEAST_REPORTED_LOG_ODDS = -2.0


class RangeDetections(NamedTuple):
    """Lists the possible people in one scan. Each array has the shape (detections,)."""

    positions: Points
    log_odds: Floats
    """These are the log-odds that each is a person. Weak detections are welcome: evidence adds up."""
    novelty: Floats
    """This is 1 if it has just come into free space, -1 if it has stood there a while, and 0 if unknown."""
    clearance: Floats | None = None
    """This is the distance in metres to the nearest other thing. A large one shows that it stands alone on
    free floor. None counts as 0."""

    def select(self, which: Indices | Flags) -> "RangeDetections":
        clearance = None if self.clearance is None else self.clearance[which]
        return RangeDetections(self.positions[which], self.log_odds[which], self.novelty[which], clearance)

    def as_rows(self) -> Floats:
        """Return the likelier detections in the form of `Tracks.range_detections`."""
        rows = np.array([self.positions.real, self.positions.imag, expit(self.log_odds), self.novelty]).T
        return rows[self.log_odds > _LEAST_REPORTED_LOG_ODDS]


# Given positions (n,), this returns the fraction (n,) of a person at each that the sensor's beams reach.
Visibility = Callable[[Points], Floats]


def _no_walls() -> Points:
    return np.empty(0, complex)


class RangeResult(NamedTuple):
    """Holds all that a detector learned from one scan. The functions are called only when they are needed."""

    detections: RangeDetections
    visibility: Visibility
    """The tracker uses this to tell a person who is hidden from one who has gone."""
    walls: Callable[[], Points] = _no_walls
    """This returns points on walls, at which a coasting track stops."""
    world_motion: Pose2D | None = None
    """If the frame to track in has moved with the robot since the scan before, this is how the world has
    moved in that frame. The tracks are moved by it."""


class RangeDetector(Protocol):
    """Finds people in one sensor's scans. Each sensor of a stream has its own, so it may keep a history."""

    def detect(self, reading: PlacedScan, stamp_s: float) -> RangeResult:
        """Find the people in the next scan. `stamp_s` is in seconds since the stream's first reading."""

    def shift(self, motion: Pose2D) -> None:
        """Allow for a reset of the odometry. `motion` is the frame's old axes in its new ones."""
