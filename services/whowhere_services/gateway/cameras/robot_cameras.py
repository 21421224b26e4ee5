"""Makes a robot's cameras work together, and gathers their boxes for a result."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

from whowhere.geometry import Box
from whowhere.readings import Frame, SensorKind
from whowhere.results import Track
from whowhere.tracker import Observations
from whowhere_services.common.checks.clocks import WINDOW_NS
from whowhere_services.common.frame_synchronizer import FrameSynchronizer
from whowhere_services.common.reading_validator import ReadingValidator
from whowhere_services.common.rig import Rig
from whowhere_services.common.sensor_id import SensorId, sensor_id
from whowhere_services.gateway.backends.detector import DetectorSession
from whowhere_services.gateway.backends.identity import IdentitySession
from whowhere_services.gateway.backends.tracker import TrackerSession
from whowhere_services.gateway.cameras.alignment_guard import AlignmentGuard
from whowhere_services.gateway.cameras.camera_pipeline import CameraPipeline
from whowhere_services.gateway.cameras.config import CameraConfig
from whowhere_services.gateway.cameras.crop_identifier import CropIdentifier
from whowhere_services.gateway.cameras.detection_budget import DetectionBudget
from whowhere_services.gateway.cameras.detection_schedule import DetectionSchedule
from whowhere_services.gateway.cameras.leading_camera import LeadingCamera, Placement
from whowhere_services.gateway.cameras.person_finder import PersonFinder
from whowhere_services.gateway.cameras.pixel_tracking import PixelTracking
from whowhere_services.gateway.identification.resolver import IdentityResolver
from whowhere_services.gateway.track_continuity import Epoch
from whowhere_services.gateway.track_update import TrackUpdate

_PREDICTION_SENSOR = "(prediction)"
# With no laser, results are blind once no camera has had a good look for this long.
_BLIND_AFTER_NS = 2 * 10**9


class ResultBoxes(NamedTuple):
    """The tracks' boxes in each camera's image, for one result. The keys are the sensors' names."""

    first: str | None
    """The sensor whose boxes are also given as each track's `box`."""
    stamps_ns: Mapping[str, int]
    boxes: Mapping[str, Mapping[int, Box]]

    @property
    def first_stamp_ns(self) -> int | None:
        return self.stamps_ns.get(self.first or "")

    def added_to(self, track: Track) -> Track:
        """Return a track with its boxes."""
        own = {name: boxes[track.number] for name, boxes in self.boxes.items() if track.number in boxes}
        box = own.get(self.first or "")
        return Track(track.number, track.seen, track.motion, box, track.probability, track.sensors, own)


class RobotCameras:
    """Gives each camera a pipeline of its own. They share the tracks, and one budget of detector calls.

    While no laser works, one camera leads: each of its frames gives a result, as each scan otherwise does.
    """

    def __init__(
        self,
        config: CameraConfig,
        rig: Rig,
        synchronizer: FrameSynchronizer,
        validator: ReadingValidator,
        tracker: TrackerSession,
        detector: DetectorSession,
        identity: IdentitySession,
        resolver: IdentityResolver,
    ) -> None:
        self._rig, self._validator, self._tracker, self._detector = rig, validator, tracker, detector
        self._new_schedule = partial(DetectionSchedule, rig, resolver, DetectionBudget(rig))
        self._new_finder = partial(PersonFinder, config.method, rig, synchronizer, validator, detector)
        self._new_guard = partial(AlignmentGuard, validator, tracker, resolver)
        self._new_identifier = partial(CropIdentifier, validator, identity, resolver)
        self._new_pixel_tracking = partial(PixelTracking, tracker, config.video_period_s)
        self._pipelines: dict[SensorId, CameraPipeline] = {}
        self._leader = LeadingCamera()

    def pipeline_of(self, frame: Frame) -> CameraPipeline:
        """Return the pipeline of a primary frame's sensor."""
        if (sensor := sensor_id(frame)) not in self._pipelines:
            self._pipelines[sensor] = CameraPipeline(
                self._rig,
                self._validator,
                self._new_schedule(),
                self._new_finder(),
                self._new_identifier(),
                self._tracker,
                self._new_guard(),
                self._new_pixel_tracking(),
            )
        return self._pipelines[sensor]

    def leads(self, frame: Frame) -> bool:
        """Say whether a frame's camera is the one that gives the results while no laser works."""
        return not self._are_several or self._leader.name == self._rig.camera_of(sensor_id(frame))

    def takes_lead(self, frame: Frame) -> bool:
        """Note a usable frame while no laser works, and say whether its camera now leads."""
        if not self._are_several:
            return True
        camera, leader = self._rig.camera_of(sensor_id(frame)), self._leader
        placement = self.pipeline_of(frame).placement(frame)
        if leader.name is None and placement < Placement.ON_THE_FLOOR:
            self._reserve_lead(other_than=camera)
        before, placed_before = leader.name, leader.placement
        is_vacant = all(
            map(self._validator.is_left_out, self._rig.camera_groups.get(before or "", {}).values())
        )
        order = list(self._rig.camera_groups).index(camera)
        if not leader.offer(frame, camera, placement, order, is_vacant=is_vacant):
            return False
        self._validator.leading_camera = camera
        if before not in (None, camera):
            latest = self._tracker.latest
            is_behind = latest and latest.stamp_ns - frame.stamp_ns > WINDOW_NS
            # The tracks, and any background, mean nothing on another clock or in another camera's pixels.
            if is_behind or min(placement, placed_before) < Placement.ON_THE_FLOOR:
                self._tracker.restart_tracks()
                self._detector.close()
        return True

    async def assist_leader(self, frame: Frame, clock_jumps: int) -> None:
        """Refine the tracks with the frame of a camera that does not lead."""
        pipeline = self.pipeline_of(frame)
        if pipeline.placement(frame) is Placement.ON_THE_FLOOR:
            await pipeline.fuse_with_laser(frame, clock_jumps)
        else:
            pipeline.leave_out(frame)

    async def track_without_laser(self, frame: Frame, clock_jumps: int) -> TrackUpdate | None:
        """Return the update that a frame of the leading camera gives."""
        pipeline = self.pipeline_of(frame)
        if not self._are_several or self._leader.placement < Placement.ON_THE_FLOOR:
            return await pipeline.track_without_laser(frame, clock_jumps)
        pose = self._rig.sensor_pose(frame.stamp_ns)
        epoch = Epoch(clock_jumps, pose.frame_id, pose.origin)
        if self._tracker.is_stale(epoch):
            return None
        # The budget may pass over this frame. A reading with nobody in it and no coverage claims nothing, and
        # only moves the tracks on to its stamp.
        prediction = Observations(frame.stamp_ns, pose.frame_id, [], _PREDICTION_SENSOR, None, pose.map)
        await self._tracker.track(prediction, epoch)
        await pipeline.fuse_with_laser(frame, clock_jumps)
        tracks = self._tracker.tracks_near(frame.stamp_ns, epoch)
        # A laser may have started during the calls, and then it drives the tracks.
        if not tracks or tracks.stamp_ns != frame.stamp_ns or not self._validator.lasers_are_silent():
            return None
        if not tracks.tracks and (self._detector.failure or not self._any_sees(frame.stamp_ns)):
            return TrackUpdate.blind(frame.stamp_ns, pose.frame_id)
        return TrackUpdate(tracks, pose=pose)

    def boxes_near(self, stamp_ns: int) -> ResultBoxes:
        """Return the boxes in each camera's newest image, if that is near to a result's stamp."""
        first, stamps_ns, boxes = None, {}, {}
        for order, camera in enumerate(self._rig.camera_groups.values()):
            found = [
                (sensor.sensor, *near)
                for sensor in camera.values()
                if (pipeline := self._pipelines.get(sensor_id(sensor)))
                and (near := pipeline.boxes_near(stamp_ns))
            ]
            if found:
                name, image_ns, own = max(found, key=lambda each: each[1])
                first, stamps_ns[name], boxes[name] = first if order else name, image_ns, own
        return ResultBoxes(first, stamps_ns, boxes)

    def last_color_frames(self) -> list[Frame | None]:
        """Return each colour camera's last frame, starting with the first camera's."""
        pipelines = (self._pipelines.get(key) for key in self._rig.cameras if key[0] is SensorKind.COLOR)
        return [each.last_color_frame if each else None for each in pipelines]

    def drop_frames(self) -> None:
        """Let go of the frames that are kept for watchers."""
        for pipeline in self._pipelines.values():
            pipeline.last_color_frame = None

    @property
    def _are_several(self) -> bool:
        return len(self._rig.camera_groups) > 1

    def _reserve_lead(self, other_than: str) -> None:
        """Give the lead to a calibrated camera before its first frame, so that results start in metres."""
        for name, camera in self._rig.camera_groups.items():
            if name != other_than and any(each.mount and each.intrinsics for each in camera.values()):
                self._leader.name, self._leader.placement = name, Placement.ON_THE_FLOOR
                return

    def _any_sees(self, stamp_ns: int) -> bool:
        """Say whether any camera has lately had a frame in which it would have found people."""
        sights_ns = (pipeline.last_sight_ns for pipeline in self._pipelines.values())
        return any(each is not None and abs(stamp_ns - each) < _BLIND_AFTER_NS for each in sights_ns)
