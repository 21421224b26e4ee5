"""The one place that decides when a stream's tracks restart.

| when | the tracks |
| --- | --- |
| the clock that they follow jumps back | restart |
| the frame to track in changes, as when the first pose arrives | restart |
| the tracker was lost, or a fixed camera learns its background anew | restart |
| the odometry jumps | move with it, and keep their numbers |
| a reading is from before one of those | are left alone, and the reading is dropped |
| anything else, such as a gap in the odometry, a late laser or a stray stamp | go on |
"""

from typing import NamedTuple

from whowhere.geometry import Transform
from whowhere_services.common.pose_history import OdometryOrigin


class Epoch(NamedTuple):
    """The clock and the axes in which a reading was placed. Tracks are comparable only within one epoch."""

    clock_jumps: int
    frame_id: str
    origin: OdometryOrigin


class Transition(NamedTuple):
    """What must happen to the tracks before a reading updates them."""

    restarts: bool = False
    shift: Transform | None = None
    """If the odometry has jumped, this is the pose of its old axes in the new ones."""


class TrackContinuity:
    """Compares each reading's epoch with that of the tracks."""

    def __init__(self) -> None:
        self.epoch: Epoch | None = None

    def restart(self) -> None:
        """Make the next reading start with no tracks."""
        self.epoch = None

    def is_stale(self, epoch: Epoch) -> bool:
        """Say whether a reading is from before a jump that the tracks have already made."""
        if self.epoch is None or epoch.clock_jumps != self.epoch.clock_jumps:
            return self.epoch is not None and epoch.clock_jumps < self.epoch.clock_jumps
        return epoch.frame_id == self.epoch.frame_id and epoch.origin.jumps < self.epoch.origin.jumps

    def enter(self, epoch: Epoch) -> Transition:
        """Bring the tracks into the epoch of a reading that is not stale."""
        before, self.epoch = self.epoch, epoch
        if before is None or (before.clock_jumps, before.frame_id) != (epoch.clock_jumps, epoch.frame_id):
            return Transition(restarts=True)
        if before.origin.jumps != epoch.origin.jumps:
            return Transition(shift=epoch.origin.first_axes @ before.origin.first_axes.inverse())
        return Transition()
