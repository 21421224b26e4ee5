"""Where a robot's sensors are, and when: calibrations and poses together."""

from dataclasses import dataclass

from whowhere.errors import InvalidInputError
from whowhere.geometry import Transform
from whowhere.readings import Calibration, Frame, Scan, SensorKind
from whowhere_services.gateway.poses import PoseHistory
from whowhere_services.gateway.views import Camera

# Without a laser, the base frame takes its place.
_NO_LASER = Calibration("base", SensorKind.LASER, Transform())


@dataclass(frozen=True)
class Placement:
    """The frame that people are tracked in, with the laser and, if it is known, the robot's base in it."""

    frame: str
    laser: Transform
    base: Transform | None
    fault: str = ""
    """Why the robot's odometry cannot be used."""


class Rig:
    """One sensor of each kind."""

    def __init__(self) -> None:
        self.poses = PoseHistory()
        self._sensors: dict[SensorKind, Calibration] = {}

    @property
    def has_laser(self) -> bool:
        return SensorKind.LASER in self._sensors

    def announce(self, reading: Scan | Frame | Calibration) -> None:
        known = self._sensors.setdefault(reading.kind, Calibration(reading.sensor, reading.kind))
        if known.sensor != reading.sensor:
            raise InvalidInputError(
                f"a stream has one {reading.kind} sensor, and this one's is {known.sensor}"
            )

    def calibrate(self, calibration: Calibration) -> None:
        self._sensors[calibration.kind] = calibration

    def placement(self, stamp_ns: int) -> Placement:
        """The odometry frame where a pose and the laser's mount allow it; else the laser's own frame."""
        laser, pose = self._sensors.get(SensorKind.LASER, _NO_LASER), self.poses.at(stamp_ns)
        if pose and laser.mount:
            return Placement(pose.frame, pose.base @ laser.mount, pose.base)
        lack = "no pose lies near its stamp" if laser.mount else "its mount on the robot is not known"
        fault = f"{lack}, so people are tracked in the laser's frame" if self.poses else ""
        base = laser.mount.inverse() if laser.mount else None
        return Placement(laser.frame or laser.sensor, Transform(), base, fault)

    def camera(self, stamp_ns: int, width: int, height: int) -> Camera:
        """The colour camera as it stood for a frame. The error says what calibration is missing."""
        color, placement = self._sensors[SensorKind.COLOR], self.placement(stamp_ns)
        if color.intrinsics is None:
            raise InvalidInputError("the camera has no calibration (intrinsics, or camera_info)")
        if color.mount is None:
            raise InvalidInputError("the camera's mount on the robot is not known (calibration, or tf)")
        if placement.base is None:
            raise InvalidInputError("the laser's mount on the robot is not known (calibration, or tf)")
        if color.mount.rotate(0, 0, 1)[2] > 0.95:
            raise InvalidInputError(
                "the camera's mount looks straight up; it must be its optical frame, with z forward"
            )
        return Camera(placement.frame, placement.base, color.mount, color.intrinsics.resized(width, height))
