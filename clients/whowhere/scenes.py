"""What a robot's sensors show, for those who watch it."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from whowhere.readings import Calibration, Frame
from whowhere.v1 import gateway_pb2


@dataclass(frozen=True, eq=False)
class Scene:
    """`points` are the x and y of the lasers' returns, in the result's frame. `color` is None unless new."""

    points: NDArray[np.float32] = field(repr=False)
    color: Frame | None
    calibrations: tuple[Calibration, ...]

    @classmethod
    def from_proto(cls, message: gateway_pb2.Scene) -> Scene:
        color = Frame.from_proto(message.color) if message.HasField("color") else None
        calibrations = tuple(map(Calibration.from_proto, message.calibrations))
        return cls(np.frombuffer(message.points, "<f4").reshape(-1, 2), color, calibrations)
