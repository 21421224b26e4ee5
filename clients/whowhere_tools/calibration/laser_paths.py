"""Holds the paths of the people whom the lasers saw, as seen from the robot's base."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from whowhere.geometry import Floats
from whowhere_services.common.pose2d import Points, Pose2D
from whowhere_tools.calibration.collector import PeopleInScan

# A detection within this many metres of a track is that track's.
_OWN_DETECTION_M = 0.3
# A path is interpolated across gaps of up to this many seconds.
_LONGEST_GAP_S = 0.45


@dataclass(frozen=True)
class LaserPaths:
    """Has, for each track, its times in seconds and its positions as x + iy in metres in the base frame.

    In the base frame, a camera's clock offset shifts the people's motion and the robot's own alike.
    """

    paths: Sequence[tuple[Floats, Points]]

    @classmethod
    def of(cls, scans: Sequence[PeopleInScan], start_ns: int) -> "LaserPaths":
        """Follow each track through the scans, with times counted from `start_ns`.

        The positions are the scans' own detections. A filter's estimate lags behind somebody who turns, and
        that would pass for a clock offset.
        """
        times, positions = defaultdict(list), defaultdict(list)
        for _, base, tracks in scans:
            if tracks.range_detections is None or not len(tracks.range_detections):
                continue
            detected = tracks.range_detections[:, 0] + 1j * tracks.range_detections[:, 1]
            in_base = Pose2D.from_transform(base).inverse().apply(detected)
            for track in tracks.tracks:
                if track.seen and track.motion:
                    distances = np.abs(detected - complex(track.motion.x, track.motion.y))
                    if distances.min() < _OWN_DETECTION_M:
                        times[track.number].append((tracks.stamp_ns - start_ns) / 1e9)
                        positions[track.number].append(in_base[distances.argmin()])
        return cls([(np.array(times[k]), np.array(positions[k])) for k in times if len(times[k]) > 1])

    def at(self, times_s: Floats) -> Points:
        """Return the positions, shape (times, tracks). They are NaN where the laser did not see a track."""
        found = np.full((len(times_s), len(self.paths)), np.nan, complex)
        for column, (times, positions) in enumerate(self.paths):
            rows = np.flatnonzero((times_s >= times[0]) & (times_s <= times[-1]))
            after = np.searchsorted(times, times_s[rows]).clip(1)
            rows = rows[times[after] - times[after - 1] <= _LONGEST_GAP_S]
            found[rows, column] = np.interp(times_s[rows], times, positions)
        return found
