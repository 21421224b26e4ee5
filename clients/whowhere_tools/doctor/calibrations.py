"""Describes each sensor's mount and lens. Their faults come from `whowhere_services.checks`."""

import math
from collections.abc import Collection

from whowhere.geometry import Transform
from whowhere.lens import Intrinsics
from whowhere.readings import Calibration, SensorKind
from whowhere_services.common.checks.calibrations import GIVE_FLOOR, GIVE_LENS, GIVE_MOUNT, impossible_mount
from whowhere_services.common.orientation import QuarterTurns
from whowhere_tools.doctor.report import Report

_LOWEST_LASER_M = 0.02


def describe_calibrations(report: Report, sensors: Collection[Calibration], *, moves: bool) -> None:
    has_laser = any(each.kind is SensorKind.LASER for each in sensors)
    for each in sensors:
        if each.kind is SensorKind.LASER:
            _laser(report, each, is_alone=not moves and len(sensors) == 1)
            continue
        if each.mount:
            _camera_mount(report, each.sensor, each.mount)
        elif not has_laser:
            report.note(
                each.sensor,
                f"{_frame(each)} has no mount, so it cannot place people on the floor",
                GIVE_MOUNT,
            )
        if each.intrinsics:
            _lens(report, each.sensor, each.intrinsics)
        elif not has_laser:
            report.note(
                each.sensor, "it has no intrinsics, so it cannot place people on the floor", GIVE_LENS
            )


def _frame(sensor: Calibration) -> str:
    return f"its frame {sensor.frame}" if sensor.frame else "it"


def _place(mount: Transform) -> str:
    return f"mounted at x {mount.x:.2f}, y {mount.y:.2f}, z {mount.z:.2f} m"


def _laser(report: Report, laser: Calibration, *, is_alone: bool) -> None:
    if not (mount := laser.mount):
        if is_alone:
            report.note(laser.sensor, f"{_frame(laser)} has no mount, so people are placed in it", GIVE_MOUNT)
        return
    is_upside_down = mount.rotate(0, 0, 1)[2] < 0
    turned = f"turned {round(math.degrees(mount.yaw))} degrees{', upside down' * is_upside_down}"
    report.ok(laser.sensor, f"{_place(mount)}, {turned}")
    if mount.z < _LOWEST_LASER_M:
        report.note(laser.sensor, "it seems to lie on or below the floor", GIVE_FLOOR)


def _camera_mount(report: Report, name: str, mount: Transform) -> None:
    if impossible_mount(mount):
        return
    x, y, z = mount.rotate(0, 0, 1)
    yaw, pitch = round(math.degrees(math.atan2(y, x))), round(math.degrees(math.atan2(-z, math.hypot(x, y))))
    lying = ("", ", on its side", ", upside down", ", on its side")[QuarterTurns.of(mount).count]
    looking = f"looking {abs(pitch)} {'up' if pitch < 0 else 'down'}"
    report.ok(name, f"{_place(mount)}, turned {yaw} degrees, {looking}{lying}")


def _lens(report: Report, name: str, lens: Intrinsics) -> None:
    half = lens.width / 2 / lens.fx
    across = math.degrees(2 * (half if lens.fisheye else math.atan(half)))
    report.ok(name, f"calibrated at {lens.width}x{lens.height}, about {across:.0f} degrees across")
