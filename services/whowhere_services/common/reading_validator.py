"""The door of a robot's stream: what comes in, what is refused, and which sensors are working.

Every check of `whowhere_services.checks` is applied here. Live streams, replays and `whowhere doctor` all
pass through this one class, so they find the same faults.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from whowhere.errors import InvalidInputError
from whowhere.faults import Fault, FaultCode
from whowhere.images import Pixels
from whowhere.readings import CAMERAS, Calibration, Frame, Pose, Reading, Scan, SensorKind, from_request
from whowhere.results import Mode, Problem, SensorStatus, Tracks
from whowhere.v1 import gateway_pb2
from whowhere_services.common.checks import Finding
from whowhere_services.common.checks.calibrations import check_camera, check_laser
from whowhere_services.common.checks.clocks import WINDOW_NS, LaserAgreement
from whowhere_services.common.checks.images import check_image
from whowhere_services.common.checks.odometry import OdometryCheck
from whowhere_services.common.checks.scans import check_scan
from whowhere_services.common.rig import Rig, SensorPose
from whowhere_services.common.sensor_health import SensorHealth
from whowhere_services.common.stamp_filter import StampFilter, Timed
from whowhere_services.runtime import metrics
from whowhere_services.runtime.problems import dropped_as_invalid

_KINDS = {kind.value: kind for kind in SensorKind}
_READINGS = {kind: metrics.READINGS.labels(kind) for kind in SensorKind}
# How often a camera's image is decoded to be checked: while it is sound, and while it has a fault.
_SOUND_IMAGE_PERIOD_NS, _FAULTY_IMAGE_PERIOD_NS = 950_000_000, 180_000_000
# Further from a measured pose than this, an estimate may be far off.
_ODOMETRY_GAP_NS = 500_000_000


class Source(NamedTuple):
    """What a request says of itself, before it is checked."""

    sensor: str
    stamp_ns: int
    kind: SensorKind | None


class TimeBreak:
    """A break in sensor time. Readings that are still waiting must be dealt with before any that follow."""


class Health(NamedTuple):
    """What a result says about the robot's sensors."""

    statuses: tuple[SensorStatus, ...]
    faults: tuple[Fault, ...]


def _source(request: gateway_pb2.StreamRequest) -> Source:
    if request.HasField("scan"):
        return Source(request.scan.sensor, request.scan.stamp_ns, SensorKind.LASER)
    if request.HasField("pose"):
        return Source(Pose.sensor, request.pose.stamp_ns, Pose.kind)
    message = request.frame if request.HasField("frame") else request.calibration
    return Source(message.sensor, message.stamp_ns, _KINDS.get(message.kind))


class ReadingValidator:
    """Checks a reading's stamp when it arrives, in `admit`, and its content at its turn, in `inspect`."""

    def __init__(self, mode: Mode, report: Callable[[Problem], None]) -> None:
        self.mode, self.rig = mode, Rig()
        self.clock_jumps = 0
        """How often the clock that the tracks follow has jumped back."""
        self._report, self._health = report, SensorHealth(report)
        self._stamps = StampFilter(self.refuse, is_live=mode is Mode.LIVE)
        self._lasers, self._odometry = LaserAgreement(), OdometryCheck()
        self._newest_scan_ns: int | None = None
        self._result_ns: int | None = None
        self._image_due_ns: dict[SensorKind, int] = {}
        self._sizes: dict[SensorKind, tuple[int, int]] = {}
        self._tracker_faults: tuple[Fault, ...] = ()
        self._checked_setups: dict[tuple[SensorKind, str], object] = {}

    def admit(self, request: gateway_pb2.StreamRequest) -> Iterator[Reading | TimeBreak]:
        """Yield what a request lets go on: its reading, none, or also some that were held back."""
        try:
            reading = from_request(request)
            if not isinstance(reading, Pose):
                self.rig.announce(reading)
        except InvalidInputError as error:
            self.refuse(_source(request), error)
            return
        self._health.announce(reading, self._now(reading.stamp_ns))
        if isinstance(reading, Calibration):
            yield reading
            return
        _READINGS[reading.kind].inc()
        for timed in self._stamps.push(reading):
            yield from self._admit_timed(timed)

    def drain(self) -> Iterator[Reading | TimeBreak]:
        """Yield what is still held back when a replay ends."""
        for timed in self._stamps.drain():
            yield from self._admit_timed(timed)

    def _admit_timed(self, timed: Timed) -> Iterator[Reading | TimeBreak]:
        reading, clock, jumped_back_ns = timed
        finding = clock.finding
        if isinstance(reading, Scan) and not finding:
            finding = self._lasers.check(reading.sensor, reading.stamp_ns)
        if finding:
            yield from self._leave_out(reading, finding, had_worked=clock.has_worked)
            return
        self._health.set(reading, "stamps")
        if isinstance(reading, Scan):
            # The lasers share the tracks' clock, which jumps only if those in use all do.
            newest_ns = reading.stamp_ns if self._newest_scan_ns is None else self._newest_scan_ns
            jumped_back_ns = newest_ns - reading.stamp_ns if reading.stamp_ns < newest_ns - WINDOW_NS else 0
            self._newest_scan_ns = reading.stamp_ns if jumped_back_ns else max(newest_ns, reading.stamp_ns)
        if jumped_back_ns:
            yield TimeBreak()
            self._start_over(reading, jumped_back_ns, is_second=clock.count == 1)
        if isinstance(reading, Pose):
            yield from self._admit_pose(reading)
            return
        if isinstance(reading, Frame):
            self.rig.frames.add(reading)
        yield reading

    def _leave_out(
        self, reading: Scan | Frame | Pose, finding: Finding, had_worked: bool
    ) -> Iterator[Reading | TimeBreak]:
        """A reading with a useless stamp goes on only if it must give a result, which is then blind."""
        gives_result = not isinstance(reading, Pose) and self.must_report_blindness(reading)
        if gives_result and had_worked:
            yield TimeBreak()
        self._health.set(reading, "stamps", finding)
        if gives_result:
            yield reading
            yield TimeBreak()
        else:
            self._health.heard(
                reading, self._now(self._newest_scan_ns or self._result_ns or reading.stamp_ns)
            )
            metrics.DROPS.labels(reading.kind, "faulty").inc()

    def _start_over(self, reading: Scan | Frame | Pose, jumped_back_ns: int, *, is_second: bool) -> None:
        """Forget a sensor's readings from before its clock jumped back."""
        seconds = jumped_back_ns / 1e9
        text = (
            f"its first stamp was {seconds:.1f} s too new"
            if is_second
            else f"its clock jumped back by {seconds:.1f} s"
        )
        if isinstance(reading, Pose):
            self.rig.poses.clear()
            self._odometry = OdometryCheck()
        elif isinstance(reading, Frame):
            self.rig.frames.clear()
            self._image_due_ns.clear()
        is_leading = (
            isinstance(reading, Frame) and self.lasers_are_silent() and self.rig.frames.is_best(reading)
        )
        if isinstance(reading, Scan) or is_leading:
            self.clock_jumps, self._result_ns = self.clock_jumps + 1, None
            self._health.restart_clock(self._now(reading.stamp_ns))
            text += ", so the tracks start afresh"
        finding = Finding(FaultCode.CLOCK_JUMP, f"{text}; unless a recording is looped, check its clock")
        self._health.flash(reading, finding, self._now(reading.stamp_ns))

    def _admit_pose(self, pose: Pose) -> Iterator[Pose]:
        poses, jump, finding = self._odometry.check(pose)
        if finding:
            self._health.flash(pose, finding, self._now(pose.stamp_ns))
        if jump:
            self.rig.poses.jump(jump)
        for each in poses:
            self.rig.poses.add(each)
            yield each

    def calibrate(self, calibration: Calibration) -> None:
        self.rig.calibrate(calibration)
        self._declare(calibration)

    def take_pose(self, pose: Pose) -> None:
        self._declare(pose)
        self._heard(pose)

    def _declare(self, reading: Calibration | Pose) -> None:
        self._health.set(reading, "declared", *[Finding(each.code, each.text) for each in reading.faults])

    def wants_pixels(self, frame: Frame) -> bool:
        """Say whether `inspect` should be given this frame's pixels. Decoding them all would be slow."""
        return frame.stamp_ns >= self._image_due_ns.get(frame.kind, frame.stamp_ns)

    def inspect(self, reading: Scan | Frame, pixels: Pixels | None = None) -> bool:
        """Check a reading and its sensor's set-up when its turn comes. Returns whether it can be used."""
        if isinstance(reading, Scan):
            self._health.set(reading, "content", check_scan(reading))
        elif pixels is not None:
            self.inspect_pixels(reading, pixels)
        self._check_setup(reading)
        self._heard(reading)
        if self._health.is_ruled_out(reading):
            metrics.DROPS.labels(reading.kind, "faulty").inc()
            return False
        return True

    def inspect_pixels(self, frame: Frame, pixels: Pixels) -> bool:
        """Check a frame that has been decoded, at any scale. Returns whether it is sound."""
        finding = check_image(frame.kind, pixels)
        self._health.set(frame, "content", finding)
        self._sizes[frame.kind] = frame.image.size()
        period_ns = _FAULTY_IMAGE_PERIOD_NS if finding else _SOUND_IMAGE_PERIOD_NS
        self._image_due_ns[frame.kind] = frame.stamp_ns + period_ns
        return finding is None

    def _check_setup(self, reading: Scan | Frame) -> None:
        rig, size = self.rig, self._sizes.get(reading.kind)
        own = rig.lasers[reading.sensor] if isinstance(reading, Scan) else rig.cameras[reading.kind]
        is_joined = bool(rig.poses or rig.cameras) or len(rig.lasers) > 1
        # The answer changes only when one of these does, and a scan's path is short of time.
        setup = own, size, is_joined, bool(rig.lasers)
        if self._checked_setups.get(key := (reading.kind, reading.sensor)) != setup:
            self._checked_setups[key] = setup
            if isinstance(reading, Scan):
                self._health.set(reading, "setup", check_laser(own, is_joined=is_joined))
            else:
                self._health.set(reading, "setup", *check_camera(own, size, has_laser=bool(rig.lasers)))

    def check_pose(self, reading: Scan | Frame, placement: SensorPose) -> None:
        """Report a gap in the odometry around a reading that the tracks follow."""
        is_near = placement.fix and not placement.is_estimate
        if (
            self.rig.poses
            and not is_near
            and (gap_ns := self.rig.poses.gap_ns(reading.stamp_ns)) > _ODOMETRY_GAP_NS
        ):
            text = f"no pose lies within {gap_ns / 1e9:.1f} s of a reading, so the robot's pose is in doubt"
            fix = "publish it steadily, at 5 Hz or more, on the same clock as the other sensors"
            odometry = Calibration(Pose.sensor, Pose.kind, stamp_ns=reading.stamp_ns)
            finding = Finding(FaultCode.ODOMETRY_GAP, f"{text}; {fix}")
            self._health.flash(odometry, finding, self._now(reading.stamp_ns))

    def _heard(self, reading: Reading) -> None:
        # A sensor whose clock is behind is not silent.
        self._health.heard(reading, self._now(max(reading.stamp_ns, self._result_ns or reading.stamp_ns)))

    @contextmanager
    def skipping_if_bad(self, source: Source | Reading) -> Iterator[None]:
        try:
            yield
        except InvalidInputError as error:
            self.refuse(source, error)

    def refuse(self, source: Source | Reading, error: InvalidInputError) -> None:
        self._report(dropped_as_invalid(str(source.kind or "unknown"), source, error))

    def lasers_are_silent(self) -> bool:
        """Say whether the cameras must give the results. In a replay, they do so only for a faulty laser."""
        if self.mode is Mode.REPLAY and self.rig.lasers and not self.has_faulty_laser():
            return False
        return not self._health.any_working([SensorKind.LASER], self._now(self._result_ns or 0))

    def has_faulty_laser(self) -> bool:
        return self._health.any_ruled_out(SensorKind.LASER)

    def must_report_blindness(self, reading: Scan | Frame) -> bool:
        """Say whether a useless reading must give a blind result, because no other sensor gives results."""
        now_ns = self._now(self._result_ns or reading.stamp_ns)
        if not self.lasers_are_silent():
            return isinstance(reading, Scan) and not self._health.any_working(
                [SensorKind.LASER], now_ns, reading
            )
        if isinstance(reading, Scan):
            return not self._health.any_working(CAMERAS, now_ns, reading)
        return not self._health.any_working(CAMERAS[: CAMERAS.index(reading.kind)], now_ns, reading)

    def is_usable(self, frame: Frame) -> bool:
        """Say whether a frame's camera has given a sound image, and has no fault that rules it out."""
        return frame.kind in self._sizes and not self._health.is_ruled_out(frame)

    def may_miss_people(self, frame: Frame) -> bool:
        """Say whether a camera has a fault because of which finding nobody proves nothing."""
        return self._health.has(frame, FaultCode.BAD_EXPOSURE)

    def used(self, reading: Reading, finding: Finding | None = None) -> None:
        """`finding` is what kept the reading from full use. It lasts until the sensor's next one is used."""
        self._health.set(reading, "use", finding)

    def unused(self, reading: Reading, reason: str, finding: Finding | None = None) -> None:
        metrics.DROPS.labels(reading.kind, reason).inc()
        self.used(reading, finding)

    def report_faults(self, tracks: Tracks) -> None:
        """Report each of the tracker's own faults as it starts."""
        for fault in tracks.faults:
            if fault not in self._tracker_faults:
                self._report(Problem(fault.sensor, tracks.stamp_ns, fault.text, fault.code))
        self._tracker_faults = tracks.faults

    def health(self, stamp_ns: int) -> Health:
        """Return the sensors' states and faults for the result with this stamp."""
        self._result_ns = stamp_ns
        return Health(*self._health.summary(self._now(stamp_ns), stamp_ns))

    def _now(self, stamp_ns: int) -> int:
        return stamp_ns if self.mode is Mode.REPLAY else time.monotonic_ns()
