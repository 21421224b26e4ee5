"""Are the mounts and lenses there, and can they be true?"""

import math
from collections.abc import Collection, Mapping

from whowhere.errors import InvalidInputError
from whowhere.geometry import Transform
from whowhere.readings import Calibration, SensorKind
from whowhere_tools.doctor.report import Report

_MOST_TILT_DEG = 10
_LOWEST_CAMERA_M = 0.1
_LOWEST_LASER_M = 0.02
_HIGHEST_LASER_M = 1.5
_GIVE_MOUNT = "publish it on tf, or give its `mount` in a --rig file"
_GIVE_FLOOR = "add base_footprint on the floor to tf, or give its `mount` in a --rig file"


def check_calibrations(
    report: Report, sensors: Collection[Calibration], sizes: Mapping[str, tuple[int, int]], *, moves: bool
) -> None:
    has_laser = any(each.kind is SensorKind.LASER for each in sensors)
    for each in sensors:
        if each.kind is SensorKind.LASER:
            _laser(report, each, is_joined=moves or len(sensors) > 1)
        else:
            lack = report.fault if has_laser else report.note
            loss = (
                "it adds nothing to the laser's tracks"
                if has_laser
                else "it cannot place people on the floor"
            )
            if each.mount:
                _camera_mount(report, each.sensor, each.mount)
            else:
                lack(each.sensor, f"{_frame(each)} has no mount, so {loss}", _GIVE_MOUNT)
            if each.intrinsics:
                _lens(report, each, sizes.get(each.sensor))
            else:
                fix = "publish camera_info, or give `calibration` or `field_of_view_deg` in a --rig file"
                lack(each.sensor, f"it has no intrinsics, so {loss}", fix)


def _frame(sensor: Calibration) -> str:
    return f"its frame {sensor.frame}" if sensor.frame else "it"


def _place(mount: Transform) -> str:
    return f"mounted at x {mount.x:.2f}, y {mount.y:.2f}, z {mount.z:.2f} m"


def _laser(report: Report, laser: Calibration, *, is_joined: bool) -> None:
    if not (mount := laser.mount):
        if is_joined:
            loss = "it cannot be joined with odometry or other sensors"
            report.fault(laser.sensor, f"{_frame(laser)} has no mount, so {loss}", _GIVE_MOUNT)
        else:
            report.note(
                laser.sensor, f"{_frame(laser)} has no mount, so people are placed in it", _GIVE_MOUNT
            )
        return
    up = mount.rotate(0, 0, 1)[2]
    turned = f"turned {round(math.degrees(mount.yaw))} degrees{', upside down' * (up < 0)}"
    report.ok(laser.sensor, f"{_place(mount)}, {turned}")
    if (tilt := math.degrees(math.acos(min(abs(up), 1)))) > _MOST_TILT_DEG:
        report.fault(laser.sensor, f"it is tilted by {tilt:.0f} degrees", "level it, or mend its mount")
    if mount.z < _LOWEST_LASER_M:
        report.note(laser.sensor, "it seems to lie on or below the floor", _GIVE_FLOOR)
    elif mount.z > _HIGHEST_LASER_M:
        report.fault(laser.sensor, "it scans above many people's heads", "lower it, or mend its mount")


def _camera_mount(report: Report, name: str, mount: Transform) -> None:
    x, y, z = mount.rotate(0, 0, 1)
    if z > 0.95:
        fix = "stamp its images with the optical frame (z forward), or give that `frame` in a --rig file"
        report.fault(name, "it seems to look straight up, so its frame is not an optical one", fix)
        return
    yaw, pitch = round(math.degrees(math.atan2(y, x))), round(math.degrees(math.atan2(-z, math.hypot(x, y))))
    report.ok(
        name, f"{_place(mount)}, turned {yaw} degrees, looking {abs(pitch)} {'up' if pitch < 0 else 'down'}"
    )
    if mount.z < _LOWEST_CAMERA_M:
        report.fault(name, "it seems to lie on the floor, so boxes would sit too high", _GIVE_FLOOR)


def _lens(report: Report, camera: Calibration, size: tuple[int, int] | None) -> None:
    assert camera.intrinsics
    lens, fix = camera.intrinsics, "calibrate it at the size that it runs at"
    try:
        lens.from_proto(lens.to_proto()).resized(*size or (lens.width, lens.height))
    except InvalidInputError as error:
        report.fault(camera.sensor, str(error), fix)
        return
    half = lens.width / 2 / lens.fx
    across = math.degrees(2 * (half if lens.fisheye else math.atan(half)))
    report.ok(camera.sensor, f"calibrated at {lens.width}x{lens.height}, about {across:.0f} degrees across")
    if max(abs(lens.cx / lens.width - 0.5), abs(lens.cy / lens.height - 0.5)) > 0.2:
        report.fault(
            camera.sensor, f"its optical centre ({lens.cx:.0f}, {lens.cy:.0f}) is far off the middle", fix
        )
