"""What processing one reading gives: the tracks from which a result is made."""

from typing import NamedTuple

from whowhere.results import Tracks
from whowhere_services.common.reading_validator import HealthReport
from whowhere_services.common.rig import SensorPose


class TrackUpdate(NamedTuple):
    """The tracks at one reading's stamp, before they get their names and boxes."""

    tracks: Tracks
    is_blind: bool = False
    """No sensor could see anything, so the lack of tracks does not mean that nobody is there."""
    pose: SensorPose | None = None
    """The robot's pose at that stamp. If it is None, the result gives the last pose that was known."""
    health: HealthReport | None = None
    """If the reading waited in a batch, this is the state that the sensors had at its turn."""

    @classmethod
    def blind(cls, stamp_ns: int, frame_id: str) -> "TrackUpdate":
        """Return an update with no tracks, for a moment at which nothing could be seen."""
        return cls(Tracks(stamp_ns, frame_id, ()), is_blind=True)
