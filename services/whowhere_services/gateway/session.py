"""The gateway's spine: everything that happens to one robot's readings, from a scan or an image to a result.

The session does not decide when a reading is processed (see `scheduling`), or where a result goes (see
`outputs`). It reaches the other services only through `backends.interfaces`.
"""

import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from whowhere.errors import UnavailableError
from whowhere.faults import Fault
from whowhere.readings import Frame, Scan, SensorKind
from whowhere.results import People, Problem
from whowhere.tracker import PlacedScan
from whowhere_services.common.checks import FaultError, Finding
from whowhere_services.common.checks.images import decoded_thumbnail
from whowhere_services.common.frame_synchronizer import FrameSynchronizer
from whowhere_services.common.reading_validator import HealthReport, ReadingValidator
from whowhere_services.common.rig import Rig, SensorPose
from whowhere_services.common.stream_policy import StreamPolicy
from whowhere_services.gateway.backends.detector import DetectorSession
from whowhere_services.gateway.backends.identity import IdentitySession
from whowhere_services.gateway.backends.interfaces import Backend, Backends
from whowhere_services.gateway.backends.tracker import FARTHEST_PREDICTION_NS, TrackerResponse, TrackerSession
from whowhere_services.gateway.cameras.camera_pipeline import service_unavailable
from whowhere_services.gateway.cameras.config import CameraConfig
from whowhere_services.gateway.cameras.robot_cameras import RobotCameras
from whowhere_services.gateway.identification.resolver import IdentityResolver
from whowhere_services.gateway.outputs.watchers import Snapshot
from whowhere_services.gateway.site.robot_site import RobotSite
from whowhere_services.gateway.track_continuity import Epoch
from whowhere_services.gateway.track_update import TrackUpdate
from whowhere_services.runtime import metrics
from whowhere_services.runtime.decoding import in_thread

# The tracker's responses to this many scans fit in one message, even at the limit of tracks.
_LARGEST_BATCH = 64
_SCAN_SECONDS = metrics.STAGE_SECONDS.labels(SensorKind.LASER)


class _PendingScan(NamedTuple):
    """A scan that has been checked and placed, and has yet to be sent to the tracker."""

    placed: PlacedScan
    pose: SensorPose
    epoch: Epoch
    health: HealthReport | None


class RobotSession:
    """Owns all state of one robot's stream: its rig, its sensors' health, its tracks and their identities."""

    def __init__(
        self,
        robot: str,
        policy: StreamPolicy,
        backends: Backends,
        report: Callable[[Problem], None],
        cameras: CameraConfig | None = None,
        strangers_need_gallery: bool = False,
    ) -> None:
        """`report` is called for each reading that is refused, and for each fault as it starts.

        The last two arguments come from the gateway's settings.
        """
        self.robot, self.policy = robot, policy
        self._backends, self._report = backends, report
        self._rig = Rig()
        self.synchronizer = FrameSynchronizer(self._rig.camera_of)
        self.validator = ReadingValidator(policy, self._rig, self.synchronizer, report)
        self.resolver = IdentityResolver(strangers_need_gallery=strangers_need_gallery)
        self._tracker = TrackerSession(backends.tracker, policy.timeout_s, self.resolver)
        self._detector = DetectorSession(backends.detector, policy)
        self.identity = IdentitySession(backends.identity, policy, self.resolver)
        self._cameras = RobotCameras(
            cameras or CameraConfig(),
            self._rig,
            self.synchronizer,
            self.validator,
            self._tracker,
            self._detector,
            self.identity,
            self.resolver,
        )
        self.site = RobotSite()
        self._pending_scans: list[_PendingScan] = []
        self._last_scans: dict[str, PlacedScan] = {}
        self._last_pose: SensorPose | None = None
        self._tracker_faults: tuple[Fault, ...] = ()
        self._tracker_is_down = False

    @property
    def stream_id(self) -> str:
        """The id within which this session's track numbers are unique."""
        return self._tracker.stream_id

    @property
    def has_cameras(self) -> bool:
        """Whether any camera has sent a frame or a calibration."""
        return bool(self._rig.cameras)

    async def on_scan(self, scan: Scan, *, may_wait: bool = False) -> list[TrackUpdate]:
        """Check a scan, place it by the robot's pose, and update the tracks with it.

        With `may_wait`, the scan may be kept to share a message to the tracker with the next ones, which is
        much cheaper. Its update is then returned by a later call, or by `flush_scans`.
        """
        if not self.validator.inspect(scan):
            return [*await self.flush_scans(), *self._blind_if_alone(scan)]
        try:
            scan, pose = self._rig.place_scan(scan)
        except FaultError as error:
            self.validator.note_dropped(scan, "uncalibrated", Finding(error.code, str(error)), step="placing")
            return []
        self.validator.note_used(scan, step="placing")
        self.validator.check_pose(scan, pose)
        epoch = Epoch(self.validator.clock_jumps, pose.frame_id, pose.origin)
        if self._tracker.is_stale(epoch):
            self.validator.note_dropped(scan, "late")
            return []
        placed = PlacedScan(scan, pose.frame_id, pose.laser, pose.map, pose.is_estimate, not pose.odometry)
        health = self.validator.health_report(scan.stamp_ns) if may_wait else None
        self._pending_scans.append(_PendingScan(placed, pose, epoch, health))
        # In a gap in the odometry, the next scan's pose depends on the tracker's response to this one.
        if may_wait and not pose.is_estimate and len(self._pending_scans) < _LARGEST_BATCH:
            return []
        return await self.flush_scans()

    async def on_image(self, frame: Frame) -> list[TrackUpdate]:
        """Check a camera's frame, find its people, update the tracks with them, and identify the tracks.

        A frame gives an update only while no laser is working, and only if it is the leading camera's.
        Otherwise it refines the tracks.
        """
        # The clock may jump back during the calls below. The frame then belongs to the time before.
        clock_jumps = self.validator.clock_jumps
        with self.validator.refusing_if_invalid(frame), metrics.STAGE_SECONDS.labels(frame.kind).time():
            pixels = None
            if self.validator.needs_pixels(frame):
                pixels = await in_thread(frame.image.pixel_count(), partial(decoded_thumbnail, frame))
            if not self.validator.inspect(frame, pixels):
                return self._blind_if_alone(frame)
            if not self.synchronizer.is_primary(frame):
                # It goes to the detector with the primary camera's frame of the same moment.
                self.validator.note_used(frame, self.synchronizer.clock_fault(frame))
                return []
            try:
                if not self.validator.lasers_are_silent():
                    await self._cameras.pipeline_of(frame).fuse_with_laser(frame, clock_jumps)
                    return []
                if not self._cameras.takes_lead(frame):
                    await self._cameras.assist_leader(frame, clock_jumps)
                    return []
                self._last_pose = self._rig.sensor_pose(frame.stamp_ns)
                self.validator.check_pose(frame, self._last_pose)
                self._tracker.floor_map = self.site.floor_map(self._last_pose)
                update = await self._cameras.track_without_laser(frame, clock_jumps)
            except UnavailableError as error:
                return self._survive_tracker_outage(frame, error)
            if update:
                self._tracker_is_down = False
                return [update]
        return []

    async def flush_scans(self) -> list[TrackUpdate]:
        """Send the scans that are waiting to the tracker, and return their updates."""
        batch, self._pending_scans = self._pending_scans, []
        if not batch:
            return []
        started_s = time.perf_counter()
        try:
            responses = await self._tracker.send(
                [(each.placed, each.epoch) for each in batch],
                [self.site.floor_map(each.pose) for each in batch],
            )
        except UnavailableError as error:
            return self._survive_tracker_outage(batch[-1].placed.scan, error)
        finally:
            seconds_each = (time.perf_counter() - started_s) / len(batch)
            for _ in batch:
                _SCAN_SECONDS.observe(seconds_each)
        updates = []
        for pending, response in zip(batch, responses, strict=True):
            with self.validator.refusing_if_invalid(pending.placed.scan):
                updates.append(self._apply_scan(pending, response))
        return updates

    def with_later_evidence(self, update: TrackUpdate) -> TrackUpdate:
        """Return an update with the tracks as the other readings of the same stamp have left them."""
        latest = self._tracker.latest
        if update.pose and latest and latest.stamp_ns == update.tracks.stamp_ns:
            return update._replace(tracks=latest)
        return update

    def result(self, update: TrackUpdate) -> People:
        """Give an update's tracks their names and boxes, and add the state of the sensors and services."""
        metrics.RESULTS.inc()
        tracks = update.tracks
        statuses, faults = update.health or self.validator.health_report(tracks.stamp_ns)
        boxes = self._cameras.boxes_near(tracks.stamp_ns)
        pose = update.pose or self._last_pose
        pose = pose if pose and pose.frame_id == tracks.frame else None
        map_faults = tracks.faults + self.site.faults(pose)
        self._report_new_faults(map_faults, tracks.stamp_ns)
        result = People(
            robot=self.robot,
            stream_id=self.stream_id,
            mode=self.policy.mode,
            stamp_ns=tracks.stamp_ns,
            frame=tracks.frame,
            people=self.resolver.people(map(boxes.added_to, tracks.tracks)),
            blind=update.is_blind,
            sensors=statuses,
            image_stamp_ns=boxes.first_stamp_ns,
            degraded=self._degraded_services(),
            base=pose.base if pose else None,
            map=pose.map if pose else None,
            faults=faults + map_faults,
            image_stamps_ns=boxes.stamps_ns,
        )
        return self.site.placed(result, pose)

    def snapshot(self, result: People) -> Snapshot:
        """Return what the sensors showed at a result, for a watcher to draw."""
        scans = [
            placed
            for placed in self._last_scans.values()
            if placed.frame == result.frame
            and abs(result.stamp_ns - placed.stamp_ns) < FARTHEST_PREDICTION_NS
        ]
        calibrations = *self._rig.lasers.values(), *self._rig.cameras.values()
        return Snapshot.of(scans, calibrations, self._cameras.last_color_frames())

    def drop_frames(self) -> None:
        """Let go of every frame that is kept for later, to free its memory."""
        self.synchronizer.clear()
        self._cameras.drop_frames()

    def close(self) -> None:
        """End this robot's streams to the other services."""
        self._tracker.close()
        self._detector.close()

    def _apply_scan(self, pending: _PendingScan, response: TrackerResponse) -> TrackUpdate:
        scan, pose = pending.placed.scan, pending.pose
        tracks = self._tracker.apply(response)
        if pose.odometry:
            self._rig.poses.apply_drift(pose.odometry, tracks.drift)
        self._last_scans[scan.sensor], self._last_pose = pending.placed, pose
        self._tracker_is_down = False
        self.validator.note_used(scan)
        return TrackUpdate(tracks, pose=pose, health=pending.health)

    def _blind(self, reading: Scan | Frame) -> TrackUpdate:
        return TrackUpdate.blind(reading.stamp_ns, self._rig.sensor_pose(reading.stamp_ns).frame_id)

    def _blind_if_alone(self, useless: Scan | Frame) -> list[TrackUpdate]:
        """A useless reading gives a blind update, unless another sensor is giving results."""
        return [self._blind(useless)] if self.validator.must_report_blindness(useless) else []

    def _survive_tracker_outage(self, reading: Scan | Frame, error: UnavailableError) -> list[TrackUpdate]:
        if not self.policy.survives_outages:
            raise error
        self._tracker_is_down = True
        finding = service_unavailable(f"{error}, so nobody is tracked")
        self.validator.note_dropped(reading, "unavailable", finding)
        drives_tracks = isinstance(reading, Scan) or (
            self.validator.lasers_are_silent() and self._cameras.leads(reading)
        )
        return [self._blind(reading)] if drives_tracks else []

    def _report_new_faults(self, tracker_faults: tuple[Fault, ...], stamp_ns: int) -> None:
        for fault in tracker_faults:
            if fault not in self._tracker_faults:
                self._report(Problem(fault.sensor, stamp_ns, fault.text, fault.code))
        self._tracker_faults = tracker_faults

    def _degraded_services(self) -> tuple[str, ...]:
        backends = self._backends
        services: list[tuple[Backend | None, bool]] = [(backends.tracker, self._tracker_is_down)]
        if self._rig.cameras:
            services.append((backends.detector, bool(self._detector.failure)))
            services.append((backends.identity, bool(self.identity.failure)))
        # Health checks run by the wall clock, so they must not change the output of a replay.
        return tuple(
            backend.name
            for backend, has_failed in services
            if backend and (has_failed or (self.policy.uses_wall_clock and not backend.is_up))
        )
