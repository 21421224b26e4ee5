"""Keeps a camera out of the tracks and the names while it disagrees with the lasers."""

from collections.abc import Iterable

from whowhere.readings import Frame
from whowhere.results import Detections
from whowhere_services.common.camera_model import CameraModel
from whowhere_services.common.checks.alignment import AlignmentCheck
from whowhere_services.common.reading_validator import ReadingValidator
from whowhere_services.gateway.backends.tracker import TrackerSession
from whowhere_services.gateway.identification.resolver import IdentityResolver
from whowhere_services.gateway.track_continuity import Epoch

_STEP = "alignment"


class AlignmentGuard:
    """Applies the `AlignmentCheck` to one camera.

    A misaligned camera lays one person's box on another's track, and so would give that track a wrong name.
    Its frames still go to the detector, so that the end of the fault is noticed. That takes a laser, so
    the fault lasts while none works.
    """

    def __init__(
        self, validator: ReadingValidator, tracker: TrackerSession, resolver: IdentityResolver
    ) -> None:
        self._validator, self._tracker, self._resolver = validator, tracker, resolver
        self._check = AlignmentCheck()
        self._described: set[int] = set()
        """These are the tracks, running or lately ended, whose names or crops may come from this camera."""

    @property
    def is_misaligned(self) -> bool:
        return self._check.finding is not None

    def admits(self, frame: Frame, camera: CameraModel, found: Detections | None, epoch: Epoch) -> bool:
        """Check a frame's people against the lasers', and say whether the frame may be used."""
        if found:
            self._check.add(frame.stamp_ns, camera, found.people, self._tracker.recent(epoch))
        if not self._check.finding:
            self._validator.note_used(frame, step=_STEP)
            return True
        self._validator.note_dropped(frame, "uncalibrated", self._check.finding, step=_STEP)
        while self._described:
            self._resolver.withdraw(self._described.pop())
        return False

    def note_described(self, tracks: Iterable[int]) -> None:
        """Note the tracks that a frame gave evidence about. It is withdrawn if the fault starts."""
        self._described = set(filter(self._resolver.can_confirm, (*self._described, *tracks)))
