"""Checks that each sensor's mount and lens are known, and that they can be true."""

import math
from dataclasses import replace

from whowhere.errors import InvalidInputError
from whowhere.faults import FaultCode
from whowhere.geometry import Transform
from whowhere.lens import Intrinsics
from whowhere.readings import Calibration
from whowhere_services.common.checks import Finding
from whowhere_services.common.orientation import QuarterTurns, shows_people_upright

GIVE_MOUNT = "publish it on tf, or give its `mount` in a --rig file"
GIVE_FLOOR = "add base_footprint on the floor to tf, or give its `mount` in a --rig file"
GIVE_LENS = "publish camera_info, or give `calibration` or `field_of_view_deg` in a --rig file"

_MOST_TILT_DEG = 10
_HIGHEST_LASER_M = 1.5
LOWEST_CAMERA_M = 0.1
"""If a camera's mount is lower than this, the base frame does not lie on the floor."""
# The sine of 45 degrees. A body frame, whose z points up, gives more unless the camera looks steeply down.
_STEEPEST_VIEW = 0.7
# As a share of the image's size. A real lens is centred far better than this.
_MOST_OFF_CENTRE = 0.2


def check_laser(laser: Calibration, *, is_joined: bool) -> Finding | None:
    """`is_joined` says that the robot has odometry or other sensors, which need the laser's mount."""
    if not (mount := laser.mount):
        text = f"its mount is not known, so it cannot be joined with odometry or other sensors; {GIVE_MOUNT}"
        return Finding(FaultCode.NO_MOUNT, text) if is_joined else None
    if (tilt := math.degrees(math.acos(min(abs(mount.rotate(0, 0, 1)[2]), 1)))) > _MOST_TILT_DEG:
        return Finding(
            FaultCode.BAD_MOUNT, f"it is tilted by {tilt:.0f} degrees; level it, or correct its mount"
        )
    if mount.z > _HIGHEST_LASER_M:
        return Finding(
            FaultCode.BAD_MOUNT, "it scans above many people's heads; lower it, or correct its mount"
        )
    return None


def check_camera(camera: Calibration, size: tuple[int, int] | None, *, has_laser: bool) -> list[Finding]:
    """Return a camera's faults. `size` is that of its frames, if one has come.

    Without a laser, a camera that has no calibration is no fault: it tracks people in pixels.
    """
    findings = []
    if camera.mount:
        findings.append(impossible_mount(camera.mount) or _awkward_mount(camera.mount))
    elif has_laser:
        findings.append(missing_mount())
    if lens := camera.intrinsics:
        findings.append(impossible_lens(lens, *size or (lens.width, lens.height)))
    elif has_laser:
        findings.append(missing_lens())
    return [finding for finding in findings if finding]


def without_impossible_parts(camera: Calibration, size: tuple[int, int]) -> Calibration:
    """Return a camera's calibration without a mount or intrinsics that cannot be true."""
    mount = None if camera.mount and impossible_mount(camera.mount) else camera.mount
    lens = None if camera.intrinsics and impossible_lens(camera.intrinsics, *size) else camera.intrinsics
    return replace(camera, mount=mount, intrinsics=lens)


def missing_mount() -> Finding:
    return Finding(
        FaultCode.NO_MOUNT, f"its mount is not known, so tracks get no names from it; {GIVE_MOUNT}"
    )


def missing_lens() -> Finding:
    return Finding(
        FaultCode.NO_INTRINSICS, f"it has no intrinsics, so tracks get no names from it; {GIVE_LENS}"
    )


def impossible_mount(mount: Transform) -> Finding | None:
    """Return the fault for which a camera's mount must not be used to place people."""
    if mount.rotate(0, 0, 1)[2] <= _STEEPEST_VIEW:
        return None
    text = "it seems to look straight up, so its frame is not an optical one, and it cannot place people"
    fix = "stamp its images with the optical frame (z forward), or give that `frame` in a --rig file"
    return Finding(FaultCode.BAD_MOUNT, f"{text}; {fix}")


def impossible_lens(lens: Intrinsics, width: int, height: int) -> Finding | None:
    """Return the fault for which intrinsics must not be used to place people in frames of this size."""
    consequence = "so it cannot place people; calibrate it at the size that it runs at"
    try:
        lens.resized(width, height)
    except InvalidInputError as error:
        return Finding(FaultCode.BAD_INTRINSICS, f"{error}, {consequence}")
    off_centre = max(abs(lens.cx / lens.width - 0.5), abs(lens.cy / lens.height - 0.5))
    if off_centre > _MOST_OFF_CENTRE and not lens.cropped:
        text = f"its optical centre ({lens.cx:.0f}, {lens.cy:.0f}) is far off the middle"
        return Finding(FaultCode.BAD_INTRINSICS, f"{text} of {lens.width}x{lens.height}, {consequence}")
    return None


def _awkward_mount(mount: Transform) -> Finding | None:
    if mount.z < LOWEST_CAMERA_M:
        text = f"it seems to lie on the floor, so boxes would sit too high; {GIVE_FLOOR}"
        return Finding(FaultCode.BAD_MOUNT, text)
    if not shows_people_upright(QuarterTurns.of(mount).mount(mount)):
        text = "people lean in its images or are seen from above, so the detector misses them"
        return Finding(FaultCode.BAD_MOUNT, f"{text}; mount it upright, on its side or upside down")
    return None
