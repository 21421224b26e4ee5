"""Asking the detector about a robot's frames, and saying so when it cannot be asked."""

import math
from dataclasses import replace
from functools import partial
from itertools import combinations

from whowhere import detector
from whowhere.errors import InvalidInputError, UnavailableError
from whowhere.geometry import Transform
from whowhere.readings import Frame, SensorKind
from whowhere.results import Detections, Mode, Problem
from whowhere.v1 import detector_pb2
from whowhere_services.common.camera_model import CameraModel
from whowhere_services.common.checks.calibrations import without_impossible_parts
from whowhere_services.common.checks.images import decoded_thumbnail
from whowhere_services.common.reading_validator import ReadingValidator
from whowhere_services.gateway.backends.channels import TIMEOUTS_S, Backends
from whowhere_services.runtime.decoding import in_thread

# A camera that has moved or turned more than this needs a new background.
_STILL_METRES, _STILL_RADIANS = 0.02, 0.01


class DetectorSession:
    def __init__(self, intake: ReadingValidator, backends: Backends) -> None:
        self._intake, self._rig, self._backends = intake, intake.rig, backends
        self._subtracting = backends.detecting(TIMEOUTS_S[intake.mode])
        self._background_pose: Transform | None = None
        self._has_answered = False
        self._is_absent = not backends.detector
        self.failure = "" if backends.detector else "this gateway runs without a detector"
        """Why the last look came to nothing, if it did."""

    def close(self) -> None:
        self._subtracting.close()

    @property
    def subtracts_background(self) -> bool:
        """Whether people are found by background subtraction, which is only for a camera with no laser."""
        return self._backends.subtracts_background and not self._rig.lasers

    async def detect(self, leader: Frame, camera: CameraModel | None) -> Detections | None:
        """None if the detector cannot be had."""
        if self._is_absent:
            return None
        try:
            if self.subtracts_background:
                found = await self._subtract(leader)
            else:
                found = await self._ask(leader, camera)
        except UnavailableError as error:
            # A replay has the detector all the way or not at all, or it would not be the same every time.
            self._is_absent = self._intake.mode is Mode.REPLAY
            if self._is_absent and self._has_answered:
                raise
            self._subtracting.close()
            self.failure, self._subtracting = (
                str(error),
                self._backends.detecting(TIMEOUTS_S[self._intake.mode]),
            )
            return None
        except InvalidInputError as error:
            # A frame that cannot be decoded is skipped. For any other, the laser's crops still serve.
            await in_thread(leader.image.pixel_count(), partial(decoded_thumbnail, leader))
            self.failure = f"the detector refuses its frames: {error}"
            return None
        self.failure, self._has_answered = "", True
        return found

    async def _ask(self, leader: Frame, camera: CameraModel | None) -> Detections:
        """With as many of the other cameras' frames as the detector takes. The rest are reported."""
        companions = [frame for frame in self._rig.frames.companions(leader) if self._intake.is_usable(frame)]
        refusals: dict[tuple[SensorKind, ...], InvalidInputError] = {}
        subsets = (
            kept for count in range(len(companions), -1, -1) for kept in combinations(companions, count)
        )
        # The detector checks the frames before it looks at any, so a refusal costs little.
        for kept in subsets:
            try:
                found = await self._backends.detect(self._request([leader, *kept], camera), self._intake.mode)
            except InvalidInputError as error:
                refusals[tuple(frame.kind for frame in kept)] = error
                continue
            for frame in (each for each in companions if each not in kept):
                self._intake.refuse(frame, refusals.get((frame.kind,)) or next(iter(refusals.values())))
            return found
        raise refusals[()]

    def _request(self, frames: list[Frame], camera: CameraModel | None) -> detector_pb2.DetectRequest:
        calibrations = [self._rig.cameras[frame.kind] for frame in frames]
        # The detector is not given what the checks have found cannot be true.
        calibrations = list(
            map(without_impossible_parts, calibrations, (frame.image.size() for frame in frames))
        )
        if camera:
            # A camera with no mount of its own is taken to sit where the leader does.
            is_mounted = calibrations[0].mount is not None
            calibrations = [
                each if is_mounted and each.mount else replace(each, mount=camera.mount)
                for each in calibrations
            ]
        images = {frame.kind: frame.image for frame in frames}
        return detector.request(
            images.get(SensorKind.COLOR),
            images.get(SensorKind.DEPTH),
            images.get(SensorKind.THERMAL),
            calibrations,
        )

    async def _subtract(self, frame: Frame) -> Detections:
        request = detector_pb2.DetectStreamRequest(
            color=frame.to_proto(), restart=self._has_moved(frame.stamp_ns)
        )
        found = detector.outcome(await self._subtracting.ask(request))
        if isinstance(found, Problem):
            raise InvalidInputError(found.cause)
        return found

    def _has_moved(self, stamp_ns: int) -> bool:
        pose = self._rig.poses.at(stamp_ns)
        if pose is None:
            return False
        self._background_pose = self._background_pose or pose.base
        change = self._background_pose.inverse() @ pose.base
        if math.hypot(change.x, change.y) <= _STILL_METRES and abs(change.yaw) <= _STILL_RADIANS:
            return False
        self._background_pose = pose.base
        return True
