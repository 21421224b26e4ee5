"""Finds the people in a camera's frame: chooses the method, and puts the detector's request together."""

import math
from dataclasses import replace

from whowhere.errors import InvalidInputError
from whowhere.geometry import Transform
from whowhere.readings import Calibration, Frame
from whowhere.results import Detections
from whowhere_services.common.camera_model import CameraModel
from whowhere_services.common.checks.calibrations import without_impossible_parts
from whowhere_services.common.frame_synchronizer import FrameSynchronizer
from whowhere_services.common.reading_validator import ReadingValidator
from whowhere_services.common.rig import Rig
from whowhere_services.gateway.backends.detector import DetectorSession
from whowhere_services.gateway.cameras.config import CameraMethod

# A camera that has moved or turned by more than this needs a new background.
_STILL_METRES = 0.02
_STILL_RADIANS = 0.01


class PersonFinder:
    """Finds one camera's people with the detector's network, or by the paper's background subtraction."""

    def __init__(
        self,
        method: CameraMethod,
        rig: Rig,
        synchronizer: FrameSynchronizer,
        validator: ReadingValidator,
        detector: DetectorSession,
    ) -> None:
        self.detector = detector
        self.failure = detector.failure
        """Why this camera's last call gave no detections. Another camera's call may have fared otherwise."""
        self._method, self._rig, self._synchronizer, self._validator = method, rig, synchronizer, validator
        self._background_pose: Transform | None = None

    @property
    def subtracts_background(self) -> bool:
        """Whether background subtraction is in use. It is only for a robot with no laser."""
        return self._method == "background" and not self._rig.lasers

    async def find(
        self, primary: Frame, camera: CameraModel | None, period_ns: int | None, *, high_resolution: bool
    ) -> Detections | None:
        """Return the people in a frame, or None if the detector has failed.

        `camera` is the model of the frame's camera, if that is calibrated. `period_ns` is the time after
        which the next detection is likely to be wanted, if that is known.
        """
        if self.subtracts_background:
            found = await self.detector.subtract_background(
                primary, restart=self._has_moved(primary.stamp_ns)
            )
        else:
            found = await self._find_with_network(primary, camera, period_ns, high_resolution=high_resolution)
        self.failure = self.detector.failure
        return found

    async def _find_with_network(
        self, primary: Frame, camera: CameraModel | None, period_ns: int | None, *, high_resolution: bool
    ) -> Detections | None:
        frames, calibrations = [primary], [self._calibration_of(primary)]
        for frame in filter(self._validator.is_usable, self._synchronizer.matching_frames(primary)):
            with self._validator.refusing_if_invalid(frame):
                calibrations.append(self._calibration_of(frame))
                frames.append(frame)
        if camera:
            # A camera with no mount of its own is taken to sit where the primary camera does.
            is_mounted = calibrations[0].mount is not None
            calibrations = [
                each if is_mounted and each.mount else replace(each, mount=camera.mount)
                for each in calibrations
            ]
        upcoming = [] if period_ns is None else self._synchronizer.later_frames(primary, period_ns)
        found = await self.detector.detect(frames, calibrations, upcoming, high_resolution=high_resolution)
        frames_by_kind = {str(frame.kind): frame for frame in frames}
        for problem in found.problems if found else ():
            self._validator.refuse(frames_by_kind[problem.sensor], InvalidInputError(problem.cause))
        return found

    def _calibration_of(self, frame: Frame) -> Calibration:
        """Return the plausible parts of a camera's calibration. This raises if the frame is damaged."""
        return without_impossible_parts(self._rig.calibration_of(frame), frame.image.size())

    def _has_moved(self, stamp_ns: int) -> bool:
        """Say whether the robot has moved since the background was learned."""
        pose = self._rig.poses.at(stamp_ns)
        if pose is None:
            return False
        self._background_pose = self._background_pose or pose.base
        change = self._background_pose.inverse() @ pose.base
        if math.hypot(change.x, change.y) <= _STILL_METRES and abs(change.yaw) <= _STILL_RADIANS:
            return False
        self._background_pose = pose.base
        return True
