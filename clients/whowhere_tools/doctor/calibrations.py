"""Describes each sensor's mount and lens. Their faults are found by `whowhere_services.common.checks`."""

import math
from collections.abc import Collection, Mapping

from whowhere.geometry import Transform
from whowhere.lens import Intrinsics
from whowhere.readings import Calibration, SensorKind
from whowhere_services.common.camera_groups import Camera, group_into_cameras
from whowhere_services.common.checks.calibrations import GIVE_FLOOR, GIVE_LENS, GIVE_MOUNT, impossible_mount
from whowhere_tools.doctor.report import Report
from whowhere_tools.output.lens_angles import field_of_view

# If a laser's mount is lower than this, the base frame probably does not lie on the floor.
_LOWEST_LASER_M = 0.02


def describe_calibrations(report: Report, sensors: Collection[Calibration], *, moves: bool) -> None:
    """Report each sensor's mount and lens, or what is lost without them. `moves` says there is odometry."""
    cameras = group_into_cameras(sensors)
    # A missing mount or lens is then a fault, which the gateway's checks report.
    must_be_placed = len(cameras) > 1 or any(each.kind is SensorKind.LASER for each in sensors)
    if len(cameras) > 1:
        _describe_cameras(report, cameras)
    for each in sensors:
        if each.kind is SensorKind.LASER:
            _describe_laser(report, each, is_alone=not moves and len(sensors) == 1)
            continue
        if each.mount:
            _describe_camera_mount(report, each.sensor, each.mount)
        elif not must_be_placed:
            report.note(
                each.sensor,
                f"{_frame_text(each)} has no mount, so it cannot place people on the floor",
                GIVE_MOUNT,
            )
        if each.intrinsics:
            _describe_lens(report, each.sensor, each.intrinsics)
        elif not must_be_placed:
            report.note(
                each.sensor, "it has no intrinsics, so it cannot place people on the floor", GIVE_LENS
            )


def _describe_cameras(report: Report, cameras: Mapping[str, Camera]) -> None:
    """Say which depth and thermal sensors go with each camera, so that a wrong pairing can be seen."""
    for number, (name, camera) in enumerate(cameras.items(), 1):
        companions = [
            f"{kind} from {each.sensor}" for kind, each in camera.items() if kind is not SensorKind.COLOR
        ]
        text = f"camera {number} of {len(cameras)}{', with ' if companions else ''}{' and '.join(companions)}"
        if SensorKind.COLOR in camera:
            report.ok(name, text)
        else:
            fix = "if it belongs to a colour camera, give that topic as its `camera` in a --rig file"
            report.note(name, f"{text} but no colour, so it names nobody", fix)


def _frame_text(sensor: Calibration) -> str:
    return f"its frame {sensor.frame}" if sensor.frame else "it"


def _position_text(mount: Transform) -> str:
    return f"mounted at x {mount.x:.2f}, y {mount.y:.2f}, z {mount.z:.2f} m"


def _describe_laser(report: Report, laser: Calibration, *, is_alone: bool) -> None:
    if not (mount := laser.mount):
        if is_alone:
            report.note(
                laser.sensor, f"{_frame_text(laser)} has no mount, so people are placed in it", GIVE_MOUNT
            )
        return
    pitch = _pitch_deg(*mount.rotate(1, 0, 0))
    turned = f"turned {round(math.degrees(mount.yaw))} degrees{f', {_pitch_text(pitch)}' if pitch else ''}"
    roll = _roll_text(mount.rotate(0, 1, 0)[2], mount.rotate(0, 0, 1)[2])
    report.ok(laser.sensor, f"{_position_text(mount)}, {turned}{roll}")
    if mount.z < _LOWEST_LASER_M:
        report.note(laser.sensor, "it seems to lie on or below the floor", GIVE_FLOOR)


def _describe_camera_mount(report: Report, name: str, mount: Transform) -> None:
    if impossible_mount(mount):
        return
    # The z axis of an optical frame is the direction in which the camera looks.
    x, y, z = mount.rotate(0, 0, 1)
    yaw = round(math.degrees(math.atan2(y, x)))
    roll = _roll_text(mount.rotate(-1, 0, 0)[2], mount.rotate(0, -1, 0)[2])
    report.ok(
        name, f"{_position_text(mount)}, turned {yaw} degrees, {_pitch_text(_pitch_deg(x, y, z))}{roll}"
    )


def _pitch_deg(x: float, y: float, z: float) -> int:
    """Return how far a direction points below the horizontal."""
    return round(math.degrees(math.atan2(-z, math.hypot(x, y))))


def _pitch_text(pitch_deg: int) -> str:
    return f"looking {abs(pitch_deg)} {'up' if pitch_deg < 0 else 'down'}"


def _roll_text(left_z: float, up_z: float) -> str:
    """Describe the rig file's `roll_deg`, from the heights of a sensor's unit vectors to its left and top."""
    roll_deg = round(math.degrees(math.atan2(left_z, up_z)))
    posture = ("", " (on its side)", " (upside down)")[round(abs(roll_deg) / 90)]
    return f", rolled {180 if roll_deg == -180 else roll_deg}{posture}" if roll_deg else ""


def _describe_lens(report: Report, name: str, lens: Intrinsics) -> None:
    field_of_view_deg = math.degrees(field_of_view(lens))
    report.ok(name, f"calibrated at {lens.width}x{lens.height}, about {field_of_view_deg:.0f} degrees across")
