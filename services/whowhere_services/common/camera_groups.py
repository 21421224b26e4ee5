"""Decides which colour, depth and thermal sensors make up one camera."""

import math
from collections.abc import Collection

from whowhere.readings import CAMERAS, Calibration, SensorKind

Camera = dict[SensorKind, Calibration]
"""One camera's sensors. It has at most one of each kind."""

# Sensors whose optical axes are further apart than this share too little of their view to be one camera.
_LARGEST_ANGLE_RAD = math.radians(30)


def group_into_cameras(sensors: Collection[Calibration]) -> dict[str, Camera]:
    """Return the cameras by name. Those with colour come first, in the order of `sensors`.

    Each colour sensor is a camera. A depth or thermal sensor joins, by the first rule that applies:
    the camera that its calibration names; the one with its own name; the robot's only camera; the one that
    looks the same way; or, if a mount is missing, the only one that is left. Otherwise it is a camera itself.
    """
    cameras: dict[str, Camera] = {}
    for kind in CAMERAS:
        own = [sensor for sensor in sensors if sensor.kind is kind]
        if kind is not SensorKind.COLOR:
            # If two name one camera, the later one has replaced the earlier.
            for sensor in reversed(own):
                if name := sensor.camera or (sensor.sensor in cameras and sensor.sensor):
                    cameras.setdefault(name, {}).setdefault(kind, sensor)
            _join_by_view(cameras, _without_camera(own, cameras))
        for sensor in _without_camera(own, cameras):
            is_taken = sensor.sensor in cameras
            cameras[f"{sensor.sensor} ({kind})" if is_taken else sensor.sensor] = {kind: sensor}
    return cameras


def _without_camera(sensors: list[Calibration], cameras: dict[str, Camera]) -> list[Calibration]:
    return [each for each in sensors if all(camera.get(each.kind) is not each for camera in cameras.values())]


def _join_by_view(cameras: dict[str, Camera], sensors: list[Calibration]) -> None:
    """Add sensors of one kind to the cameras that lack that kind, the best matches first."""
    pairs = [(camera, each) for camera in cameras.values() for each in sensors if each.kind not in camera]
    angles = [_angle_between(next(iter(camera.values())), sensor) for camera, sensor in pairs]
    if len(pairs) == 1 and (len(cameras) == 1 or math.isinf(angles[0])):
        angles = [0.0]
    for index in sorted(range(len(pairs)), key=angles.__getitem__):
        camera, sensor = pairs[index]
        if angles[index] <= _LARGEST_ANGLE_RAD and _without_camera([sensor], cameras):
            camera.setdefault(sensor.kind, sensor)


def _angle_between(one: Calibration, other: Calibration) -> float:
    """Return the angle between two optical axes in radians, or infinity if a mount is not known."""
    if not (one.mount and other.mount):
        return math.inf
    chord = math.dist(one.mount.rotate(0, 0, 1), other.mount.rotate(0, 0, 1))
    return 2 * math.asin(min(chord / 2, 1))
