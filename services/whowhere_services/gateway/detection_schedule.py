"""Decides which frames go to the detector. It is costly, and a laser keeps the tracks alive meanwhile."""

from collections.abc import Mapping

from whowhere.results import Track, Tracks
from whowhere_services.common.person_view import PersonView
from whowhere_services.common.rig import Rig
from whowhere_services.gateway.identification.resolver import IdentityResolver

# The least time between two detections. Each is a little under a whole number of frames at the usual rates.
_PERIOD_IN_DOUBT_NS = 180_000_000
_ROUTINE_PERIOD_NS = 450_000_000
# Somebody who is shorter than this share of the image is far away, and can wait for a routine detection.
_NEAR_HEIGHT_SHARE = 0.2


class DetectionSchedule:
    """Paces one camera's detections, by sensor time alone.

    It detects often while anything is in doubt. Routine detections find people whom the lasers cannot see.
    """

    def __init__(self, rig: Rig, resolver: IdentityResolver) -> None:
        self._rig, self._resolver = rig, resolver
        self._last_detection_ns: int | None = None

    def should_detect(
        self, stamp_ns: int, tracks: Tracks, views: Mapping[int, PersonView], image_height: int
    ) -> bool:
        """Say whether the frame with this stamp should go to the detector, and if so, note that it has.

        `views` are the tracks' projections into the frame, by track number.
        """
        least_px = _NEAR_HEIGHT_SHARE * image_height
        near = {number for number, view in views.items() if view.is_visible and view.box.height >= least_px}
        is_in_doubt = tracks.doubtful or any(
            self._is_in_doubt(track) for track in tracks.tracks if track.number in near
        )
        period_ns = _PERIOD_IN_DOUBT_NS if is_in_doubt else _ROUTINE_PERIOD_NS
        if self._last_detection_ns is not None and 0 <= stamp_ns - self._last_detection_ns < period_ns:
            return False
        self._last_detection_ns = stamp_ns
        return True

    def _is_in_doubt(self, track: Track) -> bool:
        has_laser_support = any(name in self._rig.lasers for name in track.sensors)
        return not track.seen or not has_laser_support or self._resolver.is_urgent(track.number)
