"""Describes each sensor's mount and lens. Their faults are found by `whowhere_services.common.checks`."""

import math
from collections.abc import Collection

from whowhere.geometry import Transform
from whowhere.lens import Intrinsics
from whowhere.readings import Calibration, SensorKind
from whowhere_services.common.checks.calibrations import GIVE_FLOOR, GIVE_LENS, GIVE_MOUNT, impossible_mount
from whowhere_services.common.orientation import QuarterTurns
from whowhere_tools.doctor.report import Report

# If a laser's mount is lower than this, the base frame probably does not lie on the floor.
_LOWEST_LASER_M = 0.02


def describe_calibrations(report: Report, sensors: Collection[Calibration], *, moves: bool) -> None:
    """Report each sensor's mount and lens, or what is lost without them. `moves` says there is odometry."""
    has_laser = any(each.kind is SensorKind.LASER for each in sensors)
    for each in sensors:
        if each.kind is SensorKind.LASER:
            _describe_laser(report, each, is_alone=not moves and len(sensors) == 1)
            continue
        if each.mount:
            _describe_camera_mount(report, each.sensor, each.mount)
        elif not has_laser:
            report.note(
                each.sensor,
                f"{_frame_text(each)} has no mount, so it cannot place people on the floor",
                GIVE_MOUNT,
            )
        if each.intrinsics:
            _describe_lens(report, each.sensor, each.intrinsics)
        elif not has_laser:
            report.note(
                each.sensor, "it has no intrinsics, so it cannot place people on the floor", GIVE_LENS
            )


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
    is_upside_down = mount.rotate(0, 0, 1)[2] < 0
    turned = f"turned {round(math.degrees(mount.yaw))} degrees{', upside down' if is_upside_down else ''}"
    report.ok(laser.sensor, f"{_position_text(mount)}, {turned}")
    if mount.z < _LOWEST_LASER_M:
        report.note(laser.sensor, "it seems to lie on or below the floor", GIVE_FLOOR)


def _describe_camera_mount(report: Report, name: str, mount: Transform) -> None:
    if impossible_mount(mount):
        return
    # The z axis of an optical frame is the direction in which the camera looks.
    x, y, z = mount.rotate(0, 0, 1)
    yaw = round(math.degrees(math.atan2(y, x)))
    pitch = round(math.degrees(math.atan2(-z, math.hypot(x, y))))
    roll = ("", ", on its side", ", upside down", ", on its side")[QuarterTurns.of(mount).count]
    looking = f"looking {abs(pitch)} {'up' if pitch < 0 else 'down'}"
    report.ok(name, f"{_position_text(mount)}, turned {yaw} degrees, {looking}{roll}")


def _describe_lens(report: Report, name: str, lens: Intrinsics) -> None:
    half_width = lens.width / 2 / lens.fx
    field_of_view_deg = math.degrees(2 * (half_width if lens.fisheye else math.atan(half_width)))
    report.ok(name, f"calibrated at {lens.width}x{lens.height}, about {field_of_view_deg:.0f} degrees across")
