"""Where a robot's sensors are, and when: calibrations and poses together."""

from dataclasses import dataclass

from whowhere import limits
from whowhere.errors import InvalidInputError
from whowhere.faults import FaultCode
from whowhere.geometry import Transform
from whowhere.readings import Calibration, Frame, Scan, SensorKind
from whowhere_services.common.camera_model import CameraModel
from whowhere_services.common.checks import FaultError, calibrations
from whowhere_services.common.deskew import deskewed, sweep_ns
from whowhere_services.common.frame_synchronizer import FrameSynchronizer
from whowhere_services.common.pose_history import OdometryOrigin, PoseEstimate, PoseHistory

# Without a laser, the base frame takes its place.
_NO_LASER = Calibration("base", SensorKind.LASER, Transform())
# For a depth camera alone: x along its view, y left and z up, from the camera itself.
_UNMOUNTED_FRAME, _UNMOUNTED = "camera", Transform.level_camera(0, 0, 0)


@dataclass(frozen=True)
class SensorPose:
    """The frame that people are tracked in, with the laser and, if it is known, the robot's base in it."""

    frame: str
    laser: Transform
    base: Transform | None
    fix: PoseEstimate | None = None
    """The pose that it rests on, if the frame is the odometry's."""

    @property
    def map(self) -> Transform | None:
        return self.fix.pose.map if self.fix else None

    @property
    def origin(self) -> OdometryOrigin:
        return self.fix.origin if self.fix else OdometryOrigin()

    @property
    def is_estimate(self) -> bool:
        return self.fix is not None and self.fix.anchor_ns is not None


class Rig:
    """Several lasers, and one camera of each kind."""

    def __init__(self) -> None:
        self.poses, self.frames = PoseHistory(), FrameSynchronizer()
        self.lasers: dict[str, Calibration] = {}
        self.cameras: dict[SensorKind, Calibration] = {}

    def announce(self, reading: Scan | Frame | Calibration) -> None:
        name, kind = reading.sensor, reading.kind
        if kind is SensorKind.LASER:
            if name not in self.lasers:
                limits.at_most(limits.LASERS, len(self.lasers) + 1, "lasers on one robot")
                self.lasers[name] = Calibration(name, kind)
        elif (known := self.cameras.setdefault(kind, Calibration(name, kind)).sensor) != name:
            raise InvalidInputError(f"a stream has one {kind} sensor, and this one's is {known}")

    def calibrate(self, calibration: Calibration) -> None:
        if calibration.kind is SensorKind.LASER:
            self.lasers[calibration.sensor] = calibration
        else:
            self.cameras[calibration.kind] = calibration

    def placement(self, stamp_ns: int, laser_name: str | None = None) -> SensorPose:
        """The odometry frame where a pose and the first laser's mount allow it; else that laser's frame."""
        first = next(iter(self.lasers.values()), _NO_LASER)
        laser = self.lasers[laser_name] if laser_name else first
        if laser is not first and not (first.mount and laser.mount):
            unknown = (laser if first.mount else first).sensor
            text = f"several lasers need their mounts, and that of {unknown} is not known"
            raise FaultError(FaultCode.NO_MOUNT, f"{text}; {calibrations.GIVE_MOUNT}")
        if laser.mount and (fix := self.poses.fix(stamp_ns)):
            return SensorPose(fix.pose.frame, fix.pose.base @ laser.mount, fix.pose.base, fix)
        base = first.mount.inverse() if first.mount else None
        placed = base @ laser.mount if base and laser.mount and laser is not first else Transform()
        return SensorPose(first.frame or first.sensor, placed, base)

    def placed(self, scan: Scan) -> tuple[Scan, SensorPose]:
        """Return a scan's placement, and the scan with each beam corrected for the pose at its own time."""
        placement = self.placement(scan.stamp_ns, scan.sensor)
        if placement.fix and (duration_ns := sweep_ns(scan)):
            end = self.placement(scan.stamp_ns + duration_ns, scan.sensor)
            if (end.frame, end.origin) == (placement.frame, placement.origin):
                scan = deskewed(scan, placement.laser.inverse() @ end.laser)
        return scan, placement

    def camera(
        self, stamp_ns: int, width: int, height: int, kind: SensorKind = SensorKind.COLOR
    ) -> CameraModel:
        """A camera as it stood for a frame. The error says what calibration is missing."""
        own, placement = self.cameras[kind], self.placement(stamp_ns)
        if own.intrinsics is None:
            raise FaultError(*calibrations.missing_lens()[:2])
        if finding := calibrations.impossible_lens(own.intrinsics, width, height):
            raise FaultError(finding.code, finding.text)
        intrinsics = own.intrinsics.resized(width, height)
        if own.mount is None and not self.lasers and SensorKind.DEPTH in self.cameras:
            return CameraModel(_UNMOUNTED_FRAME, Transform(), _UNMOUNTED, intrinsics)
        if own.mount is None:
            raise FaultError(*calibrations.missing_mount()[:2])
        if placement.base is None:
            text = "the laser's mount is not known, so tracks get no names"
            raise FaultError(FaultCode.NO_MOUNT, f"{text}; publish it on tf, or give it in a --rig file")
        if finding := calibrations.impossible_mount(own.mount):
            raise FaultError(finding.code, finding.text)
        return CameraModel(
            placement.frame, placement.base, own.mount, intrinsics, placement.map, placement.origin
        )
