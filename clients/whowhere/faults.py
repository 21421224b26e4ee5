"""Describes faults in a robot's sensors, clocks, odometry and set-up.

`docs/reference/checks.md` explains each code.
"""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import dataclass

from whowhere import limits
from whowhere.v1 import sensors_pb2


class FaultCode(str, enum.Enum):
    """Lists the fault codes that this release knows. Each equals its text, such as "laser_no_data"."""

    SENSOR_SILENT = "sensor_silent"
    INVALID_READING = "invalid_reading"
    WRONG_UNIT = "wrong_unit"
    LASER_NO_DATA = "laser_no_data"
    DEPTH_NO_DATA = "depth_no_data"
    BAD_EXPOSURE = "bad_exposure"
    STAMP_OUTLIER = "stamp_outlier"
    STAMP_UNIT = "stamp_unit"
    STAMPS_STUCK = "stamps_stuck"
    CLOCK_JUMP = "clock_jump"
    CLOCK_SKEW = "clock_skew"
    ODOMETRY_GAP = "odometry_gap"
    ODOMETRY_JUMP = "odometry_jump"
    ODOMETRY_CONFLICT = "odometry_conflict"
    TF_INVALID = "tf_invalid"
    TF_CONFLICT = "tf_conflict"
    MIXED_FRAMES = "mixed_frames"
    NO_MOUNT = "no_mount"
    BAD_MOUNT = "bad_mount"
    MISALIGNED = "misaligned"
    NO_INTRINSICS = "no_intrinsics"
    BAD_INTRINSICS = "bad_intrinsics"
    MAP_UNUSED = "map_unused"
    SERVICE_UNAVAILABLE = "service_unavailable"
    OVERLOADED = "overloaded"

    def __str__(self) -> str:
        return str(self.value)


@dataclass(frozen=True)
class Fault:
    """Describes something that is wrong. Results carry it for as long as it lasts.

    `code` is one of `FaultCode`, or a code of a later release. `text` says what is wrong and then, after a
    semicolon, how to fix it. `sensor` names the sensor that it concerns.
    """

    code: str
    text: str
    sensor: str = ""

    def to_proto(self) -> sensors_pb2.Fault:
        return sensors_pb2.Fault(code=str(self.code), text=self.text, sensor=self.sensor)

    @classmethod
    def from_proto(cls, message: sensors_pb2.Fault) -> Fault:
        return cls(message.code, message.text, message.sensor)


def declared_faults(messages: Sequence[sensors_pb2.Fault]) -> tuple[Fault, ...]:
    """Read the faults that a robot declares in a reading.

    Their number and length are limited, because every result repeats them.
    """
    if not messages:
        return ()
    limits.at_most(limits.DECLARED_FAULTS, len(messages), "faults in a reading")
    return tuple(
        Fault(limits.checked_name(each.code, "a fault's code"), each.text[: limits.FAULT_CHARACTERS])
        for each in messages
    )
