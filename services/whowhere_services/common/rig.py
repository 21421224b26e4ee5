"""A robot's sensors, and where each of them was at any moment."""

from dataclasses import dataclass, replace

from whowhere import limits
from whowhere.errors import LimitError
from whowhere.faults import FaultCode
from whowhere.geometry import Transform
from whowhere.readings import Calibration, Frame, Scan, SensorKind
from whowhere_services.common.camera_groups import Camera, group_into_cameras
from whowhere_services.common.camera_model import CameraModel
from whowhere_services.common.checks import FaultError, calibrations
from whowhere_services.common.deskew import deskewed, sweep_ns
from whowhere_services.common.pose_history import OdometryOrigin, PoseEstimate, PoseHistory
from whowhere_services.common.sensor_id import SensorId, sensor_id

# If the robot has no laser, its base frame takes the laser's place.
_NO_LASER = Calibration("base", SensorKind.LASER, Transform())
# A depth camera with no mount and no laser gets a frame of its own: x along its view, y left and z up.
_CAMERA_FRAME_ID = "camera"
_LEVEL_MOUNT = Transform.level_camera(0, 0, 0)


@dataclass(frozen=True)
class SensorPose:
    """Where a laser and the robot's base were at one moment, in the frame that people are tracked in."""

    frame_id: str
    laser: Transform
    base: Transform | None
    """It is None if the laser's mount is not known."""
    odometry: PoseEstimate | None = None
    """The robot's pose from which these were worked out. It is None if the frame is fixed to the robot."""

    @property
    def map(self) -> Transform | None:
        """The tracking frame in the map, if the robot is localised."""
        return self.odometry.pose.map if self.odometry else None

    @property
    def origin(self) -> OdometryOrigin:
        """The axes that the tracking frame had at this moment."""
        return self.odometry.origin if self.odometry else OdometryOrigin()

    @property
    def is_estimate(self) -> bool:
        """Whether the moment lies in a gap in the odometry, so that the pose was not measured."""
        return self.odometry is not None and self.odometry.anchor_ns is not None


class Rig:
    """Holds each sensor's calibration and the robot's recent poses, and combines them."""

    def __init__(self) -> None:
        self.poses = PoseHistory()
        self.lasers: dict[str, Calibration] = {}
        # This holds the name of the base frame that each 3D lidar gives.
        self._lidar_bases: dict[str, str] = {}
        self.cameras: dict[SensorId, Calibration] = {}
        """Every colour, depth and thermal sensor."""
        self.camera_groups: dict[str, Camera] = {}
        """The same sensors, by the name of the camera that they make up. The first camera comes first."""
        self.camera_names: dict[SensorId, str] = {}
        """The name of each of those sensors' camera, in the same order."""

    def add_sensor(self, reading: Scan | Frame | Calibration) -> None:
        """Note the sensor that a reading comes from, if it is new. It starts with an empty calibration."""
        name, kind = reading.sensor, reading.kind
        if kind is SensorKind.LASER:
            if name not in self.lasers:
                limits.at_most(limits.LASERS, len(self.lasers) + 1, "lasers on one robot")
                self.lasers[name] = Calibration(name, kind)
            if isinstance(reading, Scan) and reading.layers:
                self._lidar_bases[name] = reading.layers.base_frame
        elif (kind, name) not in self.cameras:
            known = [other for other_kind, other in self.cameras if other_kind is kind]
            if len(known) >= limits.CAMERAS:
                raise LimitError(
                    f"a robot has at most {limits.CAMERAS} cameras, so this {kind} sensor is not used; "
                    f"leave out it or one of {', '.join(known)}"
                )
            # Its frames must be paired rightly even before its calibration's turn has come.
            self.calibrate(
                Calibration(name, kind, camera=reading.camera if isinstance(reading, Calibration) else "")
            )

    def calibrate(self, calibration: Calibration) -> None:
        """Replace a sensor's calibration."""
        if calibration.kind is SensorKind.LASER:
            self.lasers[calibration.sensor] = calibration
        else:
            self.cameras[sensor_id(calibration)] = calibration
            self.camera_groups = group_into_cameras(self.cameras.values())
            self.camera_names = {
                sensor_id(each): name for name, group in self.camera_groups.items() for each in group.values()
            }

    def camera_of(self, sensor: SensorId) -> str:
        """Return the name of the camera that a colour, depth or thermal sensor belongs to."""
        return self.camera_names[sensor]

    def sensors_beside(self, sensor: SensorId) -> Camera:
        """Return all sensors of the camera that this one belongs to."""
        return self.camera_groups[self.camera_names[sensor]]

    def calibration_of(self, reading: Scan | Frame) -> Calibration:
        """Return the calibration of the sensor that made a reading."""
        return self.lasers[reading.sensor] if isinstance(reading, Scan) else self.cameras[sensor_id(reading)]

    def camera_of_kind(self, kind: SensorKind) -> Calibration | None:
        """Return the calibration of the robot's first colour, depth or thermal sensor, if it has one."""
        return next((camera for camera in self.cameras.values() if camera.kind is kind), None)

    def sensor_pose(self, stamp_ns: int, laser_name: str | None = None) -> SensorPose:
        """Return the pose of the named laser, or of the first one.

        People are tracked in the odometry frame if there is a pose for the stamp and the laser's mount is
        known. Otherwise they are tracked in the first laser's frame, or in the base frame if that is a 3D
        lidar, whose own frame may be tilted.
        """
        first = next(iter(self.lasers.values()), _NO_LASER)
        laser = self.lasers[laser_name] if laser_name else first
        if laser is not first and not (first.mount and laser.mount):
            unknown = (laser if first.mount else first).sensor
            text = f"several lasers need their mounts, and that of {unknown} is not known"
            raise FaultError(FaultCode.NO_MOUNT, f"{text}; {calibrations.GIVE_MOUNT}")
        if laser.mount and (odometry := self.poses.estimate_at(stamp_ns)):
            pose = odometry.pose
            return SensorPose(pose.frame, pose.base @ laser.mount, pose.base, odometry)
        if laser.mount and first.sensor in self._lidar_bases:
            return SensorPose(self._lidar_bases[first.sensor], laser.mount, Transform())
        base = first.mount.inverse() if first.mount else None
        in_first = base @ laser.mount if base and laser.mount and laser is not first else Transform()
        return SensorPose(first.frame or first.sensor, in_first, base)

    def place_scan(self, scan: Scan) -> tuple[Scan, SensorPose]:
        """Return a scan, corrected for the robot's motion during its sweep, and its laser's pose."""
        pose = self._scan_pose(scan, scan.stamp_ns)
        if pose.odometry and (duration_ns := sweep_ns(scan)):
            end = self._scan_pose(scan, scan.stamp_ns + duration_ns)
            if (end.frame_id, end.origin) == (pose.frame_id, pose.origin):
                scan = deskewed(scan, pose.laser.inverse() @ end.laser)
        return scan, pose

    def _scan_pose(self, scan: Scan, stamp_ns: int) -> SensorPose:
        """Return the pose of the frame that a scan's beams are in. For a 3D lidar, it is the level frame."""
        pose = self.sensor_pose(stamp_ns, scan.sensor)
        if scan.layers and self.lasers[scan.sensor].mount:
            return replace(pose, laser=pose.laser @ scan.layers.level)
        return pose

    def camera_model(self, camera: Calibration, stamp_ns: int, width: int, height: int) -> CameraModel:
        """Return the model of a camera as it stood at a stamp, for images of this size in pixels.

        Raises FaultError, which says what is missing from the calibration, or cannot be true.
        """
        pose = self.sensor_pose(stamp_ns)
        if camera.intrinsics is None:
            raise FaultError(*calibrations.missing_lens()[:2])
        if finding := calibrations.impossible_lens(camera.intrinsics, width, height):
            raise FaultError(finding.code, finding.text)
        intrinsics = camera.intrinsics.resized(width, height)
        if (
            camera.mount is None
            and not self.lasers
            and SensorKind.DEPTH in self.sensors_beside(sensor_id(camera))
        ):
            return CameraModel(_CAMERA_FRAME_ID, Transform(), _LEVEL_MOUNT, intrinsics)
        if camera.mount is None:
            raise FaultError(*calibrations.missing_mount()[:2])
        if pose.base is None:
            text = "the laser's mount is not known, so tracks get no names"
            raise FaultError(FaultCode.NO_MOUNT, f"{text}; publish it on tf, or give it in a --rig file")
        if finding := calibrations.impossible_mount(camera.mount):
            raise FaultError(finding.code, finding.text)
        return CameraModel(pose.frame_id, pose.base, camera.mount, intrinsics, pose.map, pose.origin)
