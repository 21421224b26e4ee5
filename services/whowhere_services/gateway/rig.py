"""Where a robot's sensors are, and when: calibrations and poses together."""

from dataclasses import dataclass

from whowhere import limits
from whowhere.errors import InvalidInputError
from whowhere.geometry import Transform
from whowhere.readings import Calibration, Frame, Pose, Reading, Scan, SensorKind
from whowhere_services.gateway.camera import Camera
from whowhere_services.gateway.poses import PoseHistory
from whowhere_services.gateway.shelf import Shelf

# Without a laser, the base frame takes its place.
_NO_LASER = Calibration("base", SensorKind.LASER, Transform())
# For a depth camera alone: x along its view, y left and z up, from the camera itself.
_UNMOUNTED_FRAME, _UNMOUNTED = "camera", Transform.level_camera(0, 0, 0)


@dataclass(frozen=True)
class Placement:
    """The frame that people are tracked in, with the laser and, if it is known, the robot's base in it."""

    frame: str
    laser: Transform
    base: Transform | None
    map: Transform | None = None
    fault: str = ""
    """Why the robot's odometry cannot be used."""


class Rig:
    """Several lasers, and one camera of each kind."""

    def __init__(self) -> None:
        self.poses, self.frames = PoseHistory(), Shelf()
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

    def note(self, reading: Reading) -> None:
        if isinstance(reading, Pose):
            self.poses.add(reading)
        elif isinstance(reading, Frame):
            self.frames.add(reading)

    def forget_readings(self) -> None:
        """After the robot's clock has jumped back."""
        self.poses, self.frames = PoseHistory(), Shelf()

    def calibrate(self, calibration: Calibration) -> None:
        if calibration.kind is SensorKind.LASER:
            self.lasers[calibration.sensor] = calibration
        else:
            self.cameras[calibration.kind] = calibration

    def placement(self, stamp_ns: int, laser_name: str | None = None) -> Placement:
        """The odometry frame where a pose and the first laser's mount allow it; else that laser's frame."""
        first, pose = next(iter(self.lasers.values()), _NO_LASER), self.poses.at(stamp_ns)
        laser = self.lasers[laser_name] if laser_name else first
        if laser is not first and not (first.mount and laser.mount):
            unknown = (laser if first.mount else first).sensor
            raise InvalidInputError(f"several lasers need their mounts, and that of {unknown} is not known")
        if pose and laser.mount:
            return Placement(pose.frame, pose.base @ laser.mount, pose.base, pose.map)
        lack = "no pose lies near its stamp" if laser.mount else "its mount on the robot is not known"
        fault = f"{lack}, so people are tracked in the laser's frame" if self.poses else ""
        base = first.mount.inverse() if first.mount else None
        placed = base @ laser.mount if base and laser.mount and laser is not first else Transform()
        return Placement(first.frame or first.sensor, placed, base, None, fault)

    def camera(self, stamp_ns: int, width: int, height: int, kind: SensorKind = SensorKind.COLOR) -> Camera:
        """A camera as it stood for a frame. The error says what calibration is missing."""
        own, placement = self.cameras[kind], self.placement(stamp_ns)
        if own.intrinsics is None:
            raise InvalidInputError("the camera has no calibration (intrinsics, or camera_info)")
        intrinsics = own.intrinsics.resized(width, height)
        if own.mount is None and not self.lasers and SensorKind.DEPTH in self.cameras:
            return Camera(_UNMOUNTED_FRAME, Transform(), _UNMOUNTED, intrinsics)
        if own.mount is None:
            raise InvalidInputError("the camera's mount on the robot is not known (calibration, or tf)")
        if placement.base is None:
            raise InvalidInputError("the laser's mount on the robot is not known (calibration, or tf)")
        if own.mount.rotate(0, 0, 1)[2] > 0.95:
            raise InvalidInputError(
                "the camera's mount looks straight up; it must be its optical frame, with z forward"
            )
        return Camera(placement.frame, placement.base, own.mount, intrinsics, placement.map)
