"""Holds the pipelines of a robot's cameras, and gathers their boxes for a result."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from whowhere.geometry import Box
from whowhere.readings import Frame, SensorKind
from whowhere.results import Track
from whowhere_services.common.frame_synchronizer import FrameSynchronizer
from whowhere_services.common.reading_validator import ReadingValidator
from whowhere_services.common.rig import Rig
from whowhere_services.common.sensor_id import SensorId, sensor_id
from whowhere_services.gateway.backends.detector import DetectorSession
from whowhere_services.gateway.backends.tracker import TrackerSession
from whowhere_services.gateway.camera_pipeline import CameraPipeline
from whowhere_services.gateway.crop_identifier import CropIdentifier
from whowhere_services.gateway.detection_schedule import DetectionSchedule
from whowhere_services.gateway.identification.resolver import IdentityResolver
from whowhere_services.gateway.person_finder import CameraMethod, PersonFinder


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
    """Gives each camera a pipeline of its own."""

    def __init__(
        self,
        method: CameraMethod,
        rig: Rig,
        synchronizer: FrameSynchronizer,
        validator: ReadingValidator,
        tracker: TrackerSession,
        new_detector: Callable[[], DetectorSession],
        resolver: IdentityResolver,
        new_identifier: Callable[[], CropIdentifier],
    ) -> None:
        self._rig, self._validator, self._tracker = rig, validator, tracker
        self._resolver, self._new_identifier = resolver, new_identifier
        self._finder = PersonFinder(method, rig, synchronizer, validator, new_detector())
        self._pipelines: dict[SensorId, CameraPipeline] = {}

    @property
    def detector_has_failed(self) -> bool:
        return bool(self._finder.detector.failure)

    def pipeline_of(self, frame: Frame) -> CameraPipeline:
        """Return the pipeline of a primary frame's sensor."""
        if (sensor := sensor_id(frame)) not in self._pipelines:
            schedule = DetectionSchedule(self._rig, self._resolver)
            self._pipelines[sensor] = CameraPipeline(
                self._rig, self._validator, schedule, self._finder, self._new_identifier(), self._tracker
            )
        return self._pipelines[sensor]

    def boxes_near(self, stamp_ns: int) -> ResultBoxes:
        """Return the boxes in each camera's newest image, if that is near to a result's stamp."""
        found = {
            name: near for (_, name), each in self._pipelines.items() if (near := each.boxes_near(stamp_ns))
        }
        first = max(found, key=lambda name: found[name][0], default=None)
        return ResultBoxes(first, {k: v[0] for k, v in found.items()}, {k: v[1] for k, v in found.items()})

    def last_color_frames(self) -> list[Frame | None]:
        """Return each colour camera's last frame, starting with the first camera's."""
        pipelines = (self._pipelines.get(key) for key in self._rig.cameras if key[0] is SensorKind.COLOR)
        return [each.last_color_frame if each else None for each in pipelines]

    def drop_frames(self) -> None:
        """Let go of the frames that are kept for watchers."""
        for pipeline in self._pipelines.values():
            pipeline.last_color_frame = None

    def close(self) -> None:
        """End the streams to the detector."""
        self._finder.detector.close()
