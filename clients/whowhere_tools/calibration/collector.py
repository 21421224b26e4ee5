"""Gathers where the lasers find people and where each camera does. Neither influences the other."""

from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from whowhere.detector import DetectorClient
from whowhere.errors import InvalidInputError
from whowhere.geometry import Floats, Transform
from whowhere.lens import Intrinsics
from whowhere.readings import CAMERAS, Calibration, Frame, Reading, Scan, SensorKind
from whowhere.results import Detection, Detections, Problem, Tracks
from whowhere.results.detections import LIKELY, Position
from whowhere.tracker import PlacedScan, TrackerClient
from whowhere_services.common.checks.calibrations import without_impossible_parts
from whowhere_services.common.orientation import QuarterTurns
from whowhere_services.common.rig import SensorPose
from whowhere_services.common.sensor_id import sensor_id
from whowhere_tools.calibration.floor_plane import depth_points
from whowhere_tools.sources.playback import Moment, Playback

LEVEL_CAMERA = Transform.level_camera(0, 0, 0)
"""This is a camera's optical frame in the frame of its housing, which has x along the view and z up."""

# People are detected at most this often in each camera. Nearer frames would repeat the same errors.
_DETECTION_PERIOD_NS = 180_000_000
# The detector takes most of the time, so it works on this many frames at once while the reading goes on.
_DETECTIONS_AT_ONCE = 3
# One depth image, and one image to draw on, are kept from each span of this length.
_SAMPLE_PERIOD_NS = 3 * 10**9
# Only this many of each are kept, which bounds the memory.
_MOST_SAMPLES = 20
# A camera whose mount changes by more than this, in metres or radians, is on a moving joint.
_MOST_PLAY = 0.01

CompanionPose = Callable[[Calibration, Calibration], Transform | None]
"""Given a camera's sensor and a companion, this returns the companion's optical frame in the camera's."""


class PeopleInImage(NamedTuple):
    """Holds the people of one image, turned upright. Their positions are in the upright housing's frame."""

    stamp_ns: int
    pose: SensorPose
    mount: Transform | None
    """This is the mount that the robot gave at that time, for the image as it was sent."""
    people: tuple[Detection, ...]
    depth_gap_ns: int = 0
    """The depth image that gave the positions is stamped this much later."""


@dataclass
class CameraData:
    """Holds what one camera saw. `calibration` is that of the sensor whose images were searched."""

    calibration: Calibration
    turns: QuarterTurns
    lens: Intrinsics | None = None
    """These are the intrinsics of the upright images. They are None if the camera has none that fit."""
    companions: list[tuple[Calibration, Transform | None]] = field(default_factory=list)
    """Each companion comes with its optical frame in the camera's, if that is known."""
    images: list[PeopleInImage] = field(default_factory=list)
    depth_points: list[tuple[int, Floats]] = field(default_factory=list)
    """These are some depth images: each one's stamp, and its points (n, 3) in the upright housing's frame."""
    samples: dict[int, tuple[Frame, PeopleInImage]] = field(default_factory=dict)
    """These are the frames with the most people, one for each span of time."""

    @property
    def has_people(self) -> bool:
        return any(image.people for image in self.images)

    @property
    def has_moved(self) -> bool:
        """Whether the robot reported a changing mount, as for a camera on a pan and tilt head."""
        mounts = [each.mount for each in self.images if each.mount]
        changes = (mounts[0].inverse() @ each for each in mounts)
        return any(np.abs([*each.translation, *each.quaternion[:3]]).max() > _MOST_PLAY for each in changes)


class PeopleInScan(NamedTuple):
    """Holds one scan, the robot's base in the tracking frame at its stamp, and the tracker's answer."""

    placed: PlacedScan
    base: Transform
    tracks: Tracks


class _PendingImage(NamedTuple):
    """Holds a frame that the detector is working on, and what is needed to store its answer."""

    frame: Frame
    depth: Frame | None
    calibrations: Mapping[SensorKind, Calibration]
    image: PeopleInImage
    """This has no people yet."""
    answer: Future[Detections]


def base_at(stamp_ns: int, scans: Sequence[PeopleInScan]) -> Transform:
    """Return the robot's base in the tracking frame at a stamp, between its poses at the scans around it."""
    index = bisect_left(scans, stamp_ns, key=lambda each: each.placed.stamp_ns)
    before, after = scans[max(index - 1, 0)], scans[min(index, len(scans) - 1)]
    span_ns = after.placed.stamp_ns - before.placed.stamp_ns
    return before.base.towards(after.base, (stamp_ns - before.placed.stamp_ns) / span_ns if span_ns else 0)


def pose_by_mounts(camera: Calibration, companion: Calibration) -> Transform | None:
    """Return a companion's optical frame in its camera's, from their two mounts, as the gateway does."""
    return camera.mount.inverse() @ companion.mount if camera.mount and companion.mount else None


class Collector:
    """Detects people in images as they come, so that few are kept, and keeps the scans for the tracker."""

    def __init__(
        self,
        detector: Callable[[], DetectorClient],
        report: Callable[[Problem], None],
        companion_pose: CompanionPose = pose_by_mounts,
    ) -> None:
        """`detector` is called for each image, and not before a laser and a camera have been heard."""
        self.cameras: dict[str, CameraData] = {}
        self._detector, self._report, self._companion_pose = detector, report, companion_pose
        self._playback = Playback((), report)
        self.rig = self._playback.rig
        self._scans: list[tuple[PlacedScan, Transform]] = []
        self._threads = ThreadPoolExecutor(_DETECTIONS_AT_ONCE, "whowhere-detect")
        self._pending: deque[_PendingImage] = deque()
        self._detected_ns: dict[str, int] = {}

    def push(self, reading: Reading) -> None:
        """Take in the robot's next reading."""
        for moment in self._playback.push(reading):
            self._add(moment)

    @property
    def seconds(self) -> float:
        """This is the time from the first usable scan to the newest."""
        return (self._scans[-1][0].stamp_ns - self._scans[0][0].stamp_ns) / 1e9 if self._scans else 0.0

    def finish(self) -> None:
        """Take in the readings that still wait for their turn, and wait for the detector's last answers."""
        for moment in self._playback.drain():
            self._add(moment)
        while self._pending:
            self._store(self._pending.popleft())
        self._threads.shutdown()

    def track(self, tracker: TrackerClient) -> list[PeopleInScan]:
        """Have a tracker that hears of no camera find the people in the scans."""
        answers = tracker.track(placed for placed, _ in self._scans)
        return [
            PeopleInScan(placed, base, tracks)
            for (placed, base), tracks in zip(self._scans, answers, strict=True)
            if isinstance(tracks, Tracks)
        ]

    def _add(self, moment: Moment) -> None:
        for reading in moment:
            self._playback.check(reading)
            try:
                if isinstance(reading, Scan):
                    self._add_scan(reading)
                elif self.rig.lasers:
                    self._add_frame(reading)
            except InvalidInputError as error:
                self._report(Problem(reading.sensor, reading.stamp_ns, str(error)))

    def _add_scan(self, scan: Scan) -> None:
        scan, pose = self.rig.place_scan(scan)
        # After the clock has jumped back, as in a looped bag, one stamp would stand for two moments.
        if pose.base and not (self._scans and scan.stamp_ns < self._scans[-1][0].stamp_ns):
            placed = PlacedScan(scan, pose.frame_id, pose.laser, None, pose.is_estimate, not pose.odometry)
            self._scans.append((placed, pose.base))

    def _add_frame(self, frame: Frame) -> None:
        size = frame.image.size()
        given = without_impossible_parts(self.rig.calibration_of(frame), size)
        sensors = self.rig.sensors_beside(sensor_id(frame))
        if frame.kind is not next(kind for kind in CAMERAS if kind in sensors):
            return
        camera = self.cameras.setdefault(frame.sensor, CameraData(given, QuarterTurns.of(given.mount)))
        last_ns = self._detected_ns.get(frame.sensor)
        is_due = last_ns is None or frame.stamp_ns - last_ns >= _DETECTION_PERIOD_NS
        pose = self.rig.sensor_pose(frame.stamp_ns)
        if not (is_due and given.intrinsics and pose.base):
            return
        camera.calibration, camera.lens = given, camera.turns.lens(given.intrinsics.resized(*size))
        companions = [each for kind, each in sensors.items() if kind is not frame.kind]
        camera.companions = [(each, self._companion_pose(given, each)) for each in companions]
        frames, calibrations = self._request(camera, frame)
        pixels = {str(kind): each.image for kind, each in frames.items()}
        answer = self._threads.submit(
            self._detector().detect,
            pixels.get("color"),
            depth=pixels.get("depth"),
            thermal=pixels.get("thermal"),
            calibrations=calibrations.values(),
        )
        depth = frames.get(SensorKind.DEPTH)
        image = PeopleInImage(
            frame.stamp_ns, pose, given.mount, (), (depth or frame).stamp_ns - frame.stamp_ns
        )
        self._detected_ns[frame.sensor] = frame.stamp_ns
        self._pending.append(_PendingImage(frame, depth, calibrations, image, answer))
        if len(self._pending) > _DETECTIONS_AT_ONCE:
            self._store(self._pending.popleft())

    def _request(
        self, camera: CameraData, frame: Frame
    ) -> tuple[dict[SensorKind, Frame], dict[SensorKind, Calibration]]:
        """Return the images to detect in, with mounts that say only which way is up in them.

        The detector's answer then owes nothing to a mount that may be wrong.
        """
        upright = camera.turns.back.mount(LEVEL_CAMERA)
        frames, calibrations = {frame.kind: frame}, {frame.kind: replace(camera.calibration, mount=upright)}
        poses = {each.kind: pose for each, pose in camera.companions}
        for other in self._playback.synchronizer.matching_frames(frame):
            if other.kind is SensorKind.DEPTH and self._playback.is_usable(other):
                given = without_impossible_parts(self.rig.calibration_of(other), other.image.size())
                frames[other.kind] = other
                calibrations[other.kind] = replace(given, mount=upright @ (poses[other.kind] or Transform()))
        return frames, calibrations

    def _store(self, pending: _PendingImage) -> None:
        """Wait for an answer, and store it. Answers are taken in the frames' order, so every run is alike."""
        frame, camera = pending.frame, self.cameras[pending.frame.sensor]
        try:
            found = camera.turns.detections(pending.answer.result(), *frame.image.size())
            people = tuple(each for each in found.people if each.score >= LIKELY)
            camera.images.append(pending.image._replace(people=people))
            self._keep_samples(camera, pending)
        except InvalidInputError as error:
            self._report(Problem(frame.sensor, frame.stamp_ns, str(error)))

    def _keep_samples(self, camera: CameraData, pending: _PendingImage) -> None:
        frame, depth, image = pending.frame, pending.depth, camera.images[-1]
        span = frame.stamp_ns // _SAMPLE_PERIOD_NS
        is_new_span = len(camera.images) == 1 or span != camera.images[-2].stamp_ns // _SAMPLE_PERIOD_NS
        if depth and is_new_span and len(camera.depth_points) < _MOST_SAMPLES:
            points = depth_points(depth, pending.calibrations[SensorKind.DEPTH])
            camera.depth_points.append((depth.stamp_ns, points))
        if span not in camera.samples or len(image.people) > len(camera.samples[span][1].people):
            camera.samples[span] = frame, image
        if len(camera.samples) > _MOST_SAMPLES:
            del camera.samples[min(camera.samples, key=lambda key: len(camera.samples[key][1].people))]


def in_base_frame(person: Detection, upright_mount: Transform) -> Detection:
    """Return a collected detection with its position in the base frame, for a camera with this mount."""
    if not person.position:
        return person
    x, y, z = (upright_mount @ LEVEL_CAMERA.inverse()).apply(np.array(person.position[:3])).tolist()
    return replace(person, position=Position(x, y, z, person.position.deviation))
