"""Decides which frames go to the detector. It is costly, and a laser keeps the tracks alive meanwhile."""

from collections.abc import Mapping

from whowhere.readings import Frame
from whowhere.results import Track, Tracks
from whowhere_services.common.person_view import PersonView
from whowhere_services.common.rig import Rig
from whowhere_services.gateway.cameras.detection_budget import DetectionBudget, Need
from whowhere_services.gateway.identification.resolver import IdentityResolver

# The least time between two detections. Each is a little under a whole number of frames at the usual rates.
_PERIOD_IN_DOUBT_NS = 180_000_000
_ROUTINE_PERIOD_NS = 450_000_000
# Somebody who is shorter than this share of the image is far away, and can wait for a routine detection.
_NEAR_HEIGHT_SHARE = 0.2


class DetectionSchedule:
    """Paces one camera's detections, by sensor time alone.

    It detects often while anything is in doubt. Routine detections find people whom the lasers cannot see.
    While other cameras run, it gets its share of the robot's `budget`.
    """

    def __init__(self, rig: Rig, resolver: IdentityResolver, budget: DetectionBudget) -> None:
        self._rig, self._resolver, self._budget = rig, resolver, budget
        self._last_detection_ns: int | None = None
        self.period_ns: int | None = None
        """The least time between detections at the last frame. It is None while the budget decides."""

    def should_detect(
        self,
        frame: Frame,
        tracks: Tracks,
        views: Mapping[int, PersonView],
        image_height: int,
        *,
        has_laser: bool,
    ) -> bool:
        """Say whether a frame should go to the detector, and if so, note that it has.

        `views` are the tracks' projections into the frame, by track number.
        """
        visible = [view for view in views.items() if view[1].is_visible]
        near = {number for number, view in visible if view.box.height >= _NEAR_HEIGHT_SHARE * image_height}
        has_doubtful_track = any(self._is_in_doubt(track) for track in tracks.tracks if track.number in near)
        if has_doubtful_track or frame.sensor in tracks.doubtful_cameras:
            need = Need.DOUBT
        else:
            need = Need.ROUTINE if visible else Need.EMPTY
        is_due = self._budget.grants(frame, need, has_laser=has_laser)
        self.period_ns = None
        if is_due is None:
            period_ns = _PERIOD_IN_DOUBT_NS if has_doubtful_track or tracks.doubtful else _ROUTINE_PERIOD_NS
            last_ns = self._last_detection_ns
            self.period_ns = period_ns if has_laser else 0
            is_due = last_ns is None or not 0 <= frame.stamp_ns - last_ns < self.period_ns
        if is_due:
            self._last_detection_ns = frame.stamp_ns
        return is_due

    def _is_in_doubt(self, track: Track) -> bool:
        has_laser_support = any(name in self._rig.lasers for name in track.sensors)
        return not track.seen or not has_laser_support or self._resolver.is_urgent(track.number)
