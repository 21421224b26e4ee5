"""Checks that each sensor's mount and intrinsics are known, and that they are plausible.

A mount is the sensor's laser frame or optical frame in the robot's base frame.
"""

import math
from dataclasses import replace

from whowhere.errors import InvalidInputError
from whowhere.faults import FaultCode
from whowhere.geometry import Transform
from whowhere.lens import Intrinsics
from whowhere.readings import Calibration
from whowhere_services.common.checks import Finding
from whowhere_services.common.orientation import QuarterTurns, shows_people_upright

# These texts end a fault's message, and tell the user how to fix it.
GIVE_MOUNT = "publish it on tf, or give its `mount` in a --rig file"
GIVE_FLOOR = "add base_footprint on the floor to tf, or give its `mount` in a --rig file"
GIVE_LENS = "publish camera_info, or give `calibration` or `field_of_view_deg` in a --rig file"

# A laser whose plane is further from horizontal than this many degrees is reported. It is still used.
_MAX_LASER_TILT_DEG = 10
# A laser that is more than this many metres above the floor is reported. It is still used.
_MAX_LASER_HEIGHT_M = 1.5
LOWEST_CAMERA_M = 0.1
"""A camera under this many metres high is reported, because its base frame then cannot be on the floor."""
# This is the sine of 45 degrees. If a camera's z axis points more steeply upwards, its mount is not used.
# That catches a body frame, whose z points up, given for an optical frame, unless the camera looks far down.
_MAX_UPWARD_SINE = 0.7
# Intrinsics are not used if the principal point is further from the middle than this share of the image's
# width or height. A real lens is centred far better.
_MAX_OFF_CENTRE = 0.2


def check_laser(laser: Calibration, *, is_joined: bool, is_3d: bool = False) -> Finding | None:
    """Return the fault in a laser's mount, if there is one.

    `is_joined` says that the robot has odometry or other sensors. Only then is a missing mount a fault.
    A 3D lidar may have any tilt and height.
    """
    if not (mount := laser.mount):
        text = f"its mount is not known, so it cannot be joined with odometry or other sensors; {GIVE_MOUNT}"
        return Finding(FaultCode.NO_MOUNT, text) if is_joined else None
    if is_3d:
        return None
    # The absolute value makes a laser that is mounted upside down count as level.
    cos_tilt = min(abs(mount.rotate(0, 0, 1)[2]), 1)
    if (tilt := math.degrees(math.acos(cos_tilt))) > _MAX_LASER_TILT_DEG:
        return Finding(
            FaultCode.BAD_MOUNT, f"it is tilted by {tilt:.0f} degrees; level it, or correct its mount"
        )
    if mount.z > _MAX_LASER_HEIGHT_M:
        return Finding(
            FaultCode.BAD_MOUNT, "it scans above many people's heads; lower it, or correct its mount"
        )
    return None


def check_camera(camera: Calibration, size: tuple[int, int] | None, *, is_joined: bool) -> list[Finding]:
    """Return the faults in a camera's mount and intrinsics.

    `size` is the width and height of its images in pixels, if one has come. `is_joined` says that the robot
    has a laser or other cameras. If not, a missing calibration is no fault: people are tracked in pixels.
    """
    findings = []
    if camera.mount:
        findings.append(impossible_mount(camera.mount) or _poor_mount(camera.mount))
    elif is_joined:
        findings.append(missing_mount())
    if lens := camera.intrinsics:
        findings.append(impossible_lens(lens, *size or (lens.width, lens.height)))
    elif is_joined:
        findings.append(missing_lens())
    return [finding for finding in findings if finding]


def without_impossible_parts(camera: Calibration, size: tuple[int, int]) -> Calibration:
    """Return a camera's calibration with any impossible mount or intrinsics removed."""
    mount = None if camera.mount and impossible_mount(camera.mount) else camera.mount
    lens = None if camera.intrinsics and impossible_lens(camera.intrinsics, *size) else camera.intrinsics
    return replace(camera, mount=mount, intrinsics=lens)


def missing_mount() -> Finding:
    """Return the fault of a camera that has no mount, on a robot with other sensors."""
    return Finding(
        FaultCode.NO_MOUNT, f"its mount is not known, so tracks get no names from it; {GIVE_MOUNT}"
    )


def missing_lens() -> Finding:
    """Return the fault of a camera that has no intrinsics, on a robot with other sensors."""
    return Finding(
        FaultCode.NO_INTRINSICS, f"it has no intrinsics, so tracks get no names from it; {GIVE_LENS}"
    )


def impossible_mount(mount: Transform) -> Finding | None:
    """Return a fault if a camera's mount must not be used to place people."""
    if mount.rotate(0, 0, 1)[2] <= _MAX_UPWARD_SINE:
        return None
    text = "it seems to look straight up, so its frame is not an optical one, and it cannot place people"
    fix = "stamp its images with the optical frame (z forward), or give that `frame` in a --rig file"
    return Finding(FaultCode.BAD_MOUNT, f"{text}; {fix}")


def impossible_lens(lens: Intrinsics, width: int, height: int) -> Finding | None:
    """Return a fault if the intrinsics must not be used to place people in images of this size."""
    consequence = "so it cannot place people; calibrate it at the size that it runs at"
    try:
        lens.resized(width, height)
    except InvalidInputError as error:
        return Finding(FaultCode.BAD_INTRINSICS, f"{error}, {consequence}")
    off_centre = max(abs(lens.cx / lens.width - 0.5), abs(lens.cy / lens.height - 0.5))
    if off_centre > _MAX_OFF_CENTRE and not lens.cropped:
        text = f"its optical centre ({lens.cx:.0f}, {lens.cy:.0f}) is far off the middle"
        return Finding(FaultCode.BAD_INTRINSICS, f"{text} of {lens.width}x{lens.height}, {consequence}")
    return None


def _poor_mount(mount: Transform) -> Finding | None:
    """Return a fault if a camera's mount can be used, but will give poor results."""
    if mount.z < LOWEST_CAMERA_M:
        text = f"it seems to lie on the floor, so boxes would sit too high; {GIVE_FLOOR}"
        return Finding(FaultCode.BAD_MOUNT, text)
    if not shows_people_upright(QuarterTurns.of(mount).mount(mount)):
        text = "people lean in its images or are seen from above, so the detector misses them"
        return Finding(FaultCode.BAD_MOUNT, f"{text}; mount it upright, on its side or upside down")
    return None
