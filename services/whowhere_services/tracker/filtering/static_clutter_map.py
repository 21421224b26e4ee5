"""Remembers furniture that looks like legs, so that it is still known when no camera points at it."""

import numpy as np

from whowhere_services.common.pose2d import Flags, Points, Pose2D
from whowhere_services.tracker.config.filtering import StaticClutterConfig
from whowhere_services.tracker.filtering.track_table import TrackTable


class StaticClutterMap:
    """Keeps the spots, in the frame to track in, where a laser finds something and cameras see nobody."""

    def __init__(self, config: StaticClutterConfig) -> None:
        self._config = config
        self._spots: Points = np.empty(0, complex)
        self._noted_s = np.empty(0)

    def __len__(self) -> int:
        return len(self._spots)

    def update(self, table: TrackTable, missed: Flags, people: Points, now_s: float) -> None:
        """Take in one image, in which the camera `missed` some tracks and found `people` at these positions.

        A missed track is added if it is tentative, at rest, fully doubted and still seen by another sensor.
        A spot is forgotten when it is old, or when the camera finds somebody there.
        """
        config = self._config
        is_at_rest = np.abs(table.velocities) < config.max_speed_mps
        is_clutter = missed & (table.camera_doubt == 1) & (table.numbers == 0) & is_at_rest & table.seen
        clutter = table.positions[is_clutter]
        is_replaced = self._is_near(self._spots, np.concatenate([clutter, people]))
        kept = ~is_replaced & (self._noted_s > now_s - config.memory_s)
        newest = slice(-config.max_spots, None)
        self._spots = np.concatenate([self._spots[kept], clutter])[newest]
        self._noted_s = np.concatenate([self._noted_s[kept], np.full(len(clutter), now_s)])[newest]

    def contains(self, positions: Points, now_s: float) -> Flags:
        """Return for each position whether it lies on a remembered spot."""
        return self._is_near(positions, self._spots[self._noted_s > now_s - self._config.memory_s])

    def transform(self, motion: Pose2D) -> None:
        """Move every spot rigidly."""
        self._spots = motion.apply(self._spots)

    def _is_near(self, positions: Points, others: Points) -> Flags:
        return np.asarray((np.abs(positions[:, None] - others) < self._config.radius_m).any(axis=1))
