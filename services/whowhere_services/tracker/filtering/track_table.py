"""Holds the state of every track as a table, on which each step of the tracker works.

Everything that a sensor detects has a row, furniture too. A row with a number is a confirmed track, and is
reported. Any other row is a tentative track. In this package, "camera" stands for any sensor that sends
observations instead of scans, and a "hit" is a detection that was given to a track.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from whowhere.geometry import Floats
from whowhere_services.common.pose2d import Flags, Indices, Points, Pose2D
from whowhere_services.tracker.filtering.kalman import KalmanFilters

MAX_SENSORS = 32


class Step(NamedTuple):
    """Says which sensor's reading is being processed, and when. Times are seconds on the stream's clock."""

    sensor: int
    """This is the sensor's index, which is less than `MAX_SENSORS`."""
    now_s: float
    """This is the filters' time: the newest stamp of any sensor so far."""
    lag_s: float
    """The reading's own stamp is this much earlier."""
    period_s: float
    """The filters' time has advanced by this much since this sensor's last reading."""


@dataclass
class TrackTable(KalmanFilters):
    """Adds to each Kalman filter what is needed to decide whether it follows a person.

    A field has the shape (tracks,) unless it says otherwise. Times are seconds on the stream's clock, and
    minus infinity means never.
    """

    log_odds: Floats
    """These are the log-odds of the existence probability: that the track is a person."""
    numbers: Indices
    """A confirmed track has a number from 1. A tentative track has 0."""
    sensor_hit_s: Floats
    """This is the time of each sensor's last hit. The shape is (tracks, MAX_SENSORS)."""
    last_hit_s: Floats
    """This is the time of the last hit by any sensor."""
    seen_by: Indices
    """This has a bit for each sensor that hit the track in its latest reading."""
    last_camera_hit_s: Floats
    """This is when a camera last gave evidence in the track's favour."""
    birth_s: Floats
    birth_positions: Points
    has_moved: Flags
    """A range sensor has seen the confirmed track walk into free space, away from where it started."""
    camera_confirmed: Flags
    """A camera has found the track after it moved, or has once been almost certain of it."""
    camera_doubt: Floats
    """This rises from 0 to 1 while cameras look at the track and see nobody."""

    @property
    def probabilities(self) -> Floats:
        """These are the existence probabilities."""
        return np.asarray(expit(self.log_odds))

    @property
    def seen(self) -> Flags:
        """This says for each track whether any sensor hit it in its latest reading."""
        return self.seen_by > 0

    def hit_by(self, sensor: int) -> Flags:
        """Return for each track whether this sensor hit it in its latest reading."""
        return (self.seen_by & (1 << sensor)) > 0

    def record_hits(self, rows: Indices, step: Step) -> None:
        self.sensor_hit_s[rows, step.sensor] = self.last_hit_s[rows] = step.now_s
        self.seen_by[rows] |= 1 << step.sensor

    def transform(self, motion: Pose2D) -> None:
        super().transform(motion)
        self.birth_positions = motion.apply(self.birth_positions)
