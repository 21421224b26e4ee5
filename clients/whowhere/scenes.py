"""Defines the scene, which shows a watcher what a robot's sensors see."""

from __future__ import annotations

import copy
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from whowhere.images import Image
from whowhere.readings import CAMERAS, Calibration, Frame, SensorKind, has_known_lens_model
from whowhere.v1 import gateway_pb2, sensors_pb2


@dataclass(frozen=True, eq=False)
class Scene:
    """Holds the sensor data behind one result.

    `points` is (returns, 2): the x and y of the lasers' returns, in metres in the result's frame. `color` is
    the first camera's colour frame, or None if it was sent before. `calibrations` describes the lasers and
    cameras. Sensor kinds, lens models and image encodings that this release does not know are left out.
    """

    points: NDArray[np.float32] = field(repr=False)
    color: Frame | None
    calibrations: tuple[Calibration, ...]
    other_colors: tuple[Frame, ...] = ()
    """These are the other cameras' colour frames that were not sent before."""

    @property
    def colors(self) -> dict[str, Frame]:
        """Return every camera's new colour frame, by the camera's name."""
        return {frame.sensor: frame for frame in (self.color, *self.other_colors) if frame}

    @classmethod
    def from_proto(cls, message: gateway_pb2.Scene) -> Scene:
        points = np.frombuffer(message.points, "<f4").reshape(-1, 2)
        calibrations = tuple(filter(None, map(_recognized_part, message.calibrations)))
        other_colors = tuple(filter(None, map(_recognized_color, message.other_colors)))
        return cls(points, _recognized_color(message.color), calibrations, other_colors)


def _recognized_color(message: sensors_pb2.Frame) -> Frame | None:
    is_recognized = message.kind == SensorKind.COLOR.value and Image(message.image).is_recognized
    return Frame.from_proto(message) if is_recognized else None


def _recognized_part(message: sensors_pb2.Calibration) -> Calibration | None:
    """Read a calibration, but leave out a kind of sensor or a lens model that this release does not know."""
    if SensorKind(message.kind) not in (SensorKind.LASER, *CAMERAS):
        return None
    if not has_known_lens_model(message):
        message = copy.deepcopy(message)
        message.ClearField("intrinsics")
    return Calibration.from_proto(message)
