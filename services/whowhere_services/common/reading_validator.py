"""Decides which of a robot's readings can be used, and finds the faults of its sensors.

Every check in `common.checks` is applied here. Live streams, replays and `whowhere doctor` all pass through
this one class, so they find the same faults.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from whowhere.errors import InvalidInputError
from whowhere.faults import Fault, FaultCode
from whowhere.images import Pixels
from whowhere.readings import CAMERAS, Calibration, Frame, Pose, Reading, Scan, SensorKind, from_request
from whowhere.results import Problem, SensorStatus
from whowhere.v1 import gateway_pb2
from whowhere_services.common.checks import Finding
from whowhere_services.common.checks.calibrations import check_camera, check_laser
from whowhere_services.common.checks.camera_clocks import CameraAgreement
from whowhere_services.common.checks.clocks import WINDOW_NS, LaserAgreement
from whowhere_services.common.checks.images import check_image
from whowhere_services.common.checks.odometry import OdometryCheck
from whowhere_services.common.checks.scans import check_angles, check_scan
from whowhere_services.common.frame_synchronizer import FrameSynchronizer
from whowhere_services.common.rig import Rig, SensorPose
from whowhere_services.common.sensor_health import SensorHealth
from whowhere_services.common.sensor_id import SensorId, sensor_id
from whowhere_services.common.stamp_filter import AcceptedReading, StampFilter
from whowhere_services.common.stream_policy import StreamPolicy
from whowhere_services.runtime import metrics
from whowhere_services.runtime.problems import dropped_as_invalid

_KINDS = {kind.value: kind for kind in SensorKind}
_READINGS = {kind: metrics.READINGS.labels(kind) for kind in SensorKind}
# A camera's image is decoded and checked this often while it is sound.
_SOUND_IMAGE_PERIOD_NS = 950_000_000
# While it has a fault it is checked more often, so that the end of the fault is noticed soon.
_FAULTY_IMAGE_PERIOD_NS = 180_000_000
# If a reading is further than this from every measured pose, the estimate of its pose may be far off.
_ODOMETRY_GAP_NS = 500_000_000


class UncheckedHeader(NamedTuple):
    """The sensor, stamp and kind that a request claims. It serves to report a request that is invalid."""

    sensor: str
    stamp_ns: int
    kind: SensorKind | None


class TimeBreak:
    """Marks a break in sensor time. Readings that are still waiting must go before any that follow it."""


class HealthReport(NamedTuple):
    """What a result says about the robot's sensors."""

    statuses: tuple[SensorStatus, ...]
    faults: tuple[Fault, ...]


def _header(request: gateway_pb2.StreamRequest) -> UncheckedHeader:
    if request.HasField("scan"):
        return UncheckedHeader(request.scan.sensor, request.scan.stamp_ns, SensorKind.LASER)
    if request.HasField("pose"):
        return UncheckedHeader(Pose.sensor, request.pose.stamp_ns, Pose.kind)
    message = request.frame if request.HasField("frame") else request.calibration
    return UncheckedHeader(message.sensor, message.stamp_ns, _KINDS.get(message.kind))


class ReadingValidator:
    """Checks a reading's stamp when it arrives, in `admit`, and its content at its turn, in `inspect`.

    It adds the poses that it admits to `rig`, and the frames to `synchronizer`. It calls `report` for each
    reading that it refuses, and for each fault as it starts.
    """

    def __init__(
        self,
        policy: StreamPolicy,
        rig: Rig,
        synchronizer: FrameSynchronizer,
        report: Callable[[Problem], None],
    ) -> None:
        self.clock_jumps = 0
        """The number of times that the clock which the tracks follow has jumped back."""
        self.leading_camera: str | None = None
        """Of several cameras, the one whose clock the tracks follow while no laser works."""
        self._policy, self._now = policy, policy.now_ns
        self._rig, self._synchronizer, self._report = rig, synchronizer, report
        self._health = SensorHealth(report)
        self._stamp_filter = StampFilter(self.refuse, policy)
        self._laser_agreement = LaserAgreement()
        self._camera_agreement = CameraAgreement()
        self._odometry_check = OdometryCheck()
        self._newest_scan_ns: int | None = None
        self._last_result_ns: int | None = None
        self._next_image_check_ns: dict[SensorId, int] = {}
        self._image_sizes: dict[SensorId, tuple[int, int]] = {}
        self._checked_setups: dict[SensorId, object] = {}

    # When a request arrives

    def admit(self, request: gateway_pb2.StreamRequest) -> Iterator[Reading | TimeBreak]:
        """Yield the readings that may now go on: the request's own, and any that were held back until it."""
        try:
            reading = from_request(request)
            if not isinstance(reading, Pose):
                self._rig.add_sensor(reading)
        except InvalidInputError as error:
            self.refuse(_header(request), error)
            return
        self._health.add_sensor(reading, self._now(reading.stamp_ns))
        if isinstance(reading, Calibration):
            yield reading
            return
        _READINGS[reading.kind].inc()
        if len(self._rig.camera_groups) > 1:
            self._camera_agreement.note(reading)
        for accepted in self._stamp_filter.push(reading):
            yield from self._admit_accepted(accepted)

    def drain(self) -> Iterator[Reading | TimeBreak]:
        """Yield the readings that are still held back when a replay ends."""
        for accepted in self._stamp_filter.drain():
            yield from self._admit_accepted(accepted)

    def _admit_accepted(self, accepted: AcceptedReading) -> Iterator[Reading | TimeBreak]:
        reading, clock, jumped_back_ns = accepted
        finding = clock.finding
        if isinstance(reading, Scan) and not finding:
            finding = self._laser_agreement.check(reading.sensor, reading.stamp_ns)
        elif isinstance(reading, Frame) and not finding:
            finding = self._camera_agreement.check(reading, self._rig.camera_names)
        if finding:
            yield from self._admit_with_bad_stamp(reading, finding, had_worked=clock.has_worked)
            return
        self._health.set_findings(reading, "stamps")
        if isinstance(reading, Scan):
            # The lasers share the tracks' clock, which jumps back only if every laser in use does.
            newest_ns = reading.stamp_ns if self._newest_scan_ns is None else self._newest_scan_ns
            jumped_back_ns = newest_ns - reading.stamp_ns if reading.stamp_ns < newest_ns - WINDOW_NS else 0
            self._newest_scan_ns = reading.stamp_ns if jumped_back_ns else max(newest_ns, reading.stamp_ns)
        if jumped_back_ns:
            yield TimeBreak()
            self._handle_clock_jump(reading, jumped_back_ns, is_second_reading=clock.count == 1)
        if isinstance(reading, Pose):
            yield from self._admit_pose(reading)
            return
        if isinstance(reading, Frame):
            self._synchronizer.add(reading)
        yield reading

    def _admit_with_bad_stamp(
        self, reading: Scan | Frame | Pose, finding: Finding, had_worked: bool
    ) -> Iterator[Reading | TimeBreak]:
        """Drop a reading whose stamp is useless, unless it must go on to give a blind result."""
        gives_result = not isinstance(reading, Pose) and self.must_report_blindness(reading)
        if gives_result and had_worked:
            yield TimeBreak()
        self._health.set_findings(reading, "stamps", finding)
        if gives_result:
            yield reading
            yield TimeBreak()
        else:
            trusted_ns = self._newest_scan_ns or self._last_result_ns or reading.stamp_ns
            self._health.note_reading(reading, self._now(trusted_ns))
            metrics.DROPS.labels(reading.kind, "faulty").inc()

    def _handle_clock_jump(
        self, reading: Scan | Frame | Pose, jumped_back_ns: int, *, is_second_reading: bool
    ) -> None:
        """Forget a sensor's readings from before its clock jumped back, and report the jump."""
        seconds = jumped_back_ns / 1e9
        text = (
            f"its first stamp was {seconds:.1f} s too new"
            if is_second_reading
            else f"its clock jumped back by {seconds:.1f} s"
        )
        drives_tracks = isinstance(reading, Scan)
        if isinstance(reading, Pose):
            self._rig.poses.clear()
            self._odometry_check = OdometryCheck()
        elif isinstance(reading, Frame):
            self._synchronizer.clear(like=reading)
            self._next_image_check_ns.clear()
            drives_tracks = (
                self.lasers_are_silent()
                and self._synchronizer.is_from_preferred_camera(reading)
                and self.leading_camera in (None, self._rig.camera_of(sensor_id(reading)))
            )
        if drives_tracks:
            self.clock_jumps += 1
            self._last_result_ns = None
            self._health.restart_clock(self._now(reading.stamp_ns))
            text += ", so the tracks start afresh"
        finding = Finding(FaultCode.CLOCK_JUMP, f"{text}; unless a recording is looped, check its clock")
        self._health.add_transient(reading, finding, self._now(reading.stamp_ns))

    def _admit_pose(self, pose: Pose) -> Iterator[Pose]:
        poses, jump, finding = self._odometry_check.check(pose)
        if finding:
            self._health.add_transient(pose, finding, self._now(pose.stamp_ns))
        if jump:
            self._rig.poses.start_new_origin(jump)
        for each in poses:
            self._rig.poses.add(each)
            yield each

    # When a reading's turn comes

    def apply_calibration(self, calibration: Calibration) -> None:
        """Give a calibration to the rig, and note the faults that its sender declared."""
        self._rig.calibrate(calibration)
        self._note_declared_faults(calibration)

    def note_pose(self, pose: Pose) -> None:
        """Note that the odometry is alive, and the faults that its sender declared."""
        self._note_declared_faults(pose)
        self._note_alive(pose)

    def needs_pixels(self, frame: Frame) -> bool:
        """Say whether `inspect` should be given this frame's pixels. Decoding every frame would be slow."""
        return frame.stamp_ns >= self._next_image_check_ns.get(sensor_id(frame), frame.stamp_ns)

    def inspect(self, reading: Scan | Frame, pixels: Pixels | None = None) -> bool:
        """Check a reading's content and its sensor's calibration, and return whether it can be used."""
        if isinstance(reading, Scan):
            self._health.set_findings(reading, "content", check_scan(reading) or check_angles(reading))
        elif pixels is not None:
            self.inspect_pixels(reading, pixels)
        self._check_calibration(reading)
        self._note_alive(reading)
        if self._health.has_fatal_fault(reading):
            metrics.DROPS.labels(reading.kind, "faulty").inc()
            return False
        return True

    def inspect_pixels(self, frame: Frame, pixels: Pixels) -> bool:
        """Check a frame that has been decoded, at any scale, and return whether it is sound."""
        finding = check_image(frame.kind, pixels)
        self._health.set_findings(frame, "content", finding)
        self._image_sizes[sensor_id(frame)] = frame.image.size()
        period_ns = _FAULTY_IMAGE_PERIOD_NS if finding else _SOUND_IMAGE_PERIOD_NS
        self._next_image_check_ns[sensor_id(frame)] = frame.stamp_ns + period_ns
        return finding is None

    def check_pose(self, reading: Scan | Frame, pose: SensorPose) -> None:
        """Report a gap in the odometry around a reading that drives the tracks."""
        is_measured = pose.odometry and not pose.is_estimate
        if is_measured or not self._rig.poses:
            return
        if (gap_ns := self._rig.poses.gap_ns(reading.stamp_ns)) > _ODOMETRY_GAP_NS:
            text = f"no pose lies within {gap_ns / 1e9:.1f} s of a reading, so the robot's pose is in doubt"
            fix = "publish it steadily, at 5 Hz or more, on the same clock as the other sensors"
            odometry = Calibration(Pose.sensor, Pose.kind, stamp_ns=reading.stamp_ns)
            finding = Finding(FaultCode.ODOMETRY_GAP, f"{text}; {fix}")
            self._health.add_transient(odometry, finding, self._now(reading.stamp_ns))

    def _check_calibration(self, reading: Scan | Frame) -> None:
        rig, sensor = self._rig, sensor_id(reading)
        calibration, size = rig.calibration_of(reading), self._image_sizes.get(sensor)
        is_joined = bool(rig.poses or rig.cameras) or len(rig.lasers) > 1
        must_be_placed = bool(rig.lasers) or len(rig.camera_groups) > 1
        # The findings change only when one of these does, and checking every scan anew would be slow.
        setup = calibration, size, is_joined, must_be_placed
        if self._checked_setups.get(sensor) == setup:
            return
        self._checked_setups[sensor] = setup
        if isinstance(reading, Scan):
            finding = check_laser(calibration, is_joined=is_joined, is_3d=bool(reading.layers))
            self._health.set_findings(reading, "setup", finding)
        else:
            findings = check_camera(calibration, size, is_joined=must_be_placed)
            self._health.set_findings(reading, "setup", *findings)

    def _note_declared_faults(self, reading: Calibration | Pose) -> None:
        findings = [Finding(each.code, each.text) for each in reading.faults]
        self._health.set_findings(reading, "declared", *findings)

    def _note_alive(self, reading: Reading) -> None:
        # A sensor whose clock is behind that of the results must not count as silent.
        stamp_ns = max(reading.stamp_ns, self._last_result_ns or reading.stamp_ns)
        self._health.note_reading(reading, self._now(stamp_ns))

    # What became of a reading

    @contextmanager
    def refusing_if_invalid(self, reading: Reading) -> Iterator[None]:
        """Refuse the reading if the block raises InvalidInputError, and go on after the block."""
        try:
            yield
        except InvalidInputError as error:
            self.refuse(reading, error)

    def refuse(self, reading: UncheckedHeader | Reading, error: InvalidInputError) -> None:
        """Count a reading as invalid, and tell its sender why."""
        self._report(dropped_as_invalid(str(reading.kind or "unknown"), reading, error))

    def note_used(self, reading: Reading, finding: Finding | None = None, *, step: str = "use") -> None:
        """Note that a reading has passed a step of its processing.

        `finding` says what kept it from full use. It lasts until the sensor's next reading reaches the step.
        """
        self._health.set_findings(reading, step, finding)

    def note_dropped(
        self, reading: Reading, reason: str, finding: Finding | None = None, *, step: str = "use"
    ) -> None:
        """Do as `note_used` does for a valid reading that was not used, and count it under `reason`."""
        metrics.DROPS.labels(reading.kind, reason).inc()
        self.note_used(reading, finding, step=step)

    # The state of the sensors

    def lasers_are_silent(self) -> bool:
        """Say whether no laser is working, so that a camera must drive the tracks.

        With no wall clock, a camera takes over only from a laser that has a fault, and not during a pause.
        """
        if not self._policy.uses_wall_clock and self._rig.lasers and not self.has_faulty_laser():
            return False
        return not self._health.any_working(SensorKind.LASER, self._now(self._last_result_ns or 0))

    def has_faulty_laser(self) -> bool:
        """Say whether any laser's scans are being left out."""
        return self._health.any_fatal_fault(SensorKind.LASER)

    def must_report_blindness(self, reading: Scan | Frame) -> bool:
        """Say whether a useless reading must give a blind result, because no other sensor gives results."""
        now_ns = self._now(self._last_result_ns or reading.stamp_ns)
        others = [sensor for sensor in self._health.working_sensors(now_ns) if sensor != sensor_id(reading)]
        if not self.lasers_are_silent():
            return isinstance(reading, Scan) and not any(kind is SensorKind.LASER for kind, _ in others)
        cameras = [sensor for sensor in others if sensor[0] in CAMERAS]
        if isinstance(reading, Scan):
            return not cameras
        own, preferred = self._rig.camera_of(sensor_id(reading)), CAMERAS[: CAMERAS.index(reading.kind)]
        return not any(sensor[0] in preferred or self._rig.camera_of(sensor) != own for sensor in cameras)

    def is_usable(self, frame: Frame) -> bool:
        """Say whether an image of this frame's camera has been checked, and the camera has no fatal fault."""
        return sensor_id(frame) in self._image_sizes and not self._health.has_fatal_fault(frame)

    def is_left_out(self, sensor: Calibration) -> bool:
        """Say whether a sensor has a fault that keeps its readings from being used."""
        return self._health.has_fatal_fault(sensor)

    def may_miss_people(self, frame: Frame) -> bool:
        """Say whether a frame's camera is so badly exposed that finding nobody in it proves nothing."""
        return self._health.has_fault(frame, FaultCode.BAD_EXPOSURE)

    def health_report(self, stamp_ns: int) -> HealthReport:
        """Return the sensors' states and faults for the result with this stamp."""
        self._last_result_ns = stamp_ns
        return HealthReport(*self._health.summary(self._now(stamp_ns), stamp_ns))
