"""What a robot sends. Stamps are nanoseconds on the robot's clock.

Values are checked in `from_proto`, where they arrive, so that a bad one costs its sender only that reading.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from whowhere import limits
from whowhere.enums import OpenEnum
from whowhere.errors import InvalidInputError
from whowhere.faults import Fault, declared_faults
from whowhere.geometry import Floats, Transform
from whowhere.images import Image, Pixels
from whowhere.lens import Intrinsics
from whowhere.v1 import gateway_pb2, sensors_pb2


class SensorKind(OpenEnum):
    LASER = sensors_pb2.SENSOR_KIND_LASER
    COLOR = sensors_pb2.SENSOR_KIND_COLOR
    DEPTH = sensors_pb2.SENSOR_KIND_DEPTH
    THERMAL = sensors_pb2.SENSOR_KIND_THERMAL
    ODOMETRY = sensors_pb2.SENSOR_KIND_ODOMETRY

    # Kinds are keys at every reading, and Enum's own hash is a slow Python function.
    __hash__ = object.__hash__

    def __str__(self) -> str:
        return self.name.lower()


CAMERAS = (SensorKind.COLOR, SensorKind.DEPTH, SensorKind.THERMAL)
IMAGE_FRAME = "image"
MAP_FRAME = "map"


def checked_frame(text: str) -> str:
    """The name of a frame that is measured in metres."""
    name = limits.checked_name(text, "the frame's name")
    if name == IMAGE_FRAME:
        raise InvalidInputError(f'the frame "{IMAGE_FRAME}" is kept for tracks in pixels')
    return name


def _kind(value: int, allowed: tuple[SensorKind, ...]) -> SensorKind:
    for kind in allowed:
        if kind.value == value:
            return kind
    raise InvalidInputError(f"the sensor's kind must be one of {', '.join(map(str, allowed))}")


def has_known_lens_model(calibration: sensors_pb2.Calibration) -> bool:
    """Say whether this release can project through the calibration's lens, if it has one."""
    return calibration.intrinsics.lens in sensors_pb2.LensModel.values()


@dataclass(frozen=True, eq=False)
class Scan:
    """One sweep of a 2D laser: metres, and radians in the laser frame."""

    stamp_ns: int
    ranges: NDArray[np.floating[Any]] = field(repr=False)
    angle_min: float
    angle_max: float
    angle_increment: float
    range_min: float = 0.0
    range_max: float = math.inf
    sensor: str = "laser"
    time_increment: float = 0.0
    """Seconds from one beam to the next, as in ROS. `stamp_ns` is the first beam's."""

    kind = SensorKind.LASER

    def returns(self) -> tuple[Floats, Floats]:
        """The angles and ranges of the beams that hit something."""
        with np.errstate(invalid="ignore"):
            ranges = self.ranges.astype(np.float64)
        # Some drivers write the largest float, and not infinity, for no return.
        beams = np.flatnonzero(
            (ranges > 0) & (ranges >= self.range_min) & (ranges < min(self.range_max, 1e4))
        )
        return np.asarray(self.angle_min + self.angle_increment * beams, np.float64), ranges[beams]

    def points(self) -> Floats:
        """The x and y of each return, in the laser frame."""
        angles, ranges = self.returns()
        return np.column_stack([ranges * np.cos(angles), ranges * np.sin(angles)])

    def to_proto(self) -> sensors_pb2.Scan:
        return sensors_pb2.Scan(
            sensor=self.sensor,
            stamp_ns=self.stamp_ns,
            angle_min=self.angle_min,
            angle_max=self.angle_max,
            angle_increment=self.angle_increment,
            range_min=self.range_min,
            range_max=self.range_max,
            ranges=np.asarray(self.ranges, "<f4").tobytes(),
            time_increment=self.time_increment,
        )

    @classmethod
    def from_proto(cls, message: sensors_pb2.Scan) -> Scan:
        data = message.ranges
        beams, spare = divmod(len(data), 4)
        limits.at_most(limits.BEAMS, beams, "beams")
        if spare or not beams:
            raise InvalidInputError(f"the scan's {len(data)} bytes are not one or more float32 ranges")
        first, last, step = message.angle_min, message.angle_max, message.angle_increment
        if not step or not all(abs(angle) < 4 * math.pi for angle in (first, last, step)):
            raise InvalidInputError(
                "the scan's angles must be finite and in radians, with a step other than 0"
            )
        expected = (last - first) / step + 1
        # Drivers differ on whether a beam lies at angle_max.
        if abs(expected - beams) > 1.5:
            raise InvalidInputError(f"the scan has {beams} ranges, but its angles make {expected:.0f}")
        if not message.range_min < message.range_max:
            raise InvalidInputError("the scan's range_max must lie above its range_min")
        sensor = limits.checked_name(message.sensor, "the sensor's name")
        ranges = np.frombuffer(data, "<f4")
        reach = message.range_min, message.range_max
        return cls(message.stamp_ns, ranges, first, last, step, *reach, sensor, message.time_increment)


@dataclass(frozen=True)
class Frame:
    """One picture from a colour, depth or thermal camera."""

    stamp_ns: int
    image: Image
    kind: SensorKind
    sensor: str

    @classmethod
    def color(cls, stamp_ns: int, rgb: Pixels, sensor: str = "color") -> Frame:
        """From uint8 RGB or grey; it travels as JPEG."""
        return cls(stamp_ns, Image.jpeg(rgb), SensorKind.COLOR, sensor)

    @classmethod
    def depth(cls, stamp_ns: int, depth: Pixels, sensor: str = "depth") -> Frame:
        """From uint16 millimetres or float32 metres; it arrives bit for bit."""
        return cls(stamp_ns, Image.lossless(depth), SensorKind.DEPTH, sensor)

    @classmethod
    def thermal(cls, stamp_ns: int, heat: Pixels, sensor: str = "thermal") -> Frame:
        """From float32 degrees Celsius, or uint8 or uint16 counts; it arrives bit for bit."""
        return cls(stamp_ns, Image.lossless(heat), SensorKind.THERMAL, sensor)

    def pixels(self, enough: int | None = None) -> Pixels:
        """Decode the image, and check that it suits the camera's kind. `enough` is for `Image.rgb`."""
        if self.kind is SensorKind.COLOR:
            return self.image.rgb(enough)
        pixels = self.image.pixels()
        # Grey thermal pictures are often saved as RGB.
        if self.kind is SensorKind.THERMAL and pixels.ndim == 3 and (pixels == pixels[..., :1]).all():
            return pixels[..., 0]
        if pixels.ndim != 2:
            raise InvalidInputError(f"a {self.kind} frame has one channel, not three")
        if self.kind is SensorKind.DEPTH and pixels.dtype == np.uint8:
            raise InvalidInputError("depth is uint16 millimetres or float32 metres, not uint8")
        return pixels

    def to_proto(self) -> sensors_pb2.Frame:
        return sensors_pb2.Frame(
            sensor=self.sensor, stamp_ns=self.stamp_ns, kind=self.kind.value, image=self.image.message
        )

    @classmethod
    def from_proto(cls, message: sensors_pb2.Frame) -> Frame:
        sensor = limits.checked_name(message.sensor, "the sensor's name")
        return cls(message.stamp_ns, Image(message.image), _kind(message.kind, CAMERAS), sensor)


@dataclass(frozen=True)
class Pose:
    """The robot's base frame in the odometry frame, which `frame` names; and that frame in the map."""

    stamp_ns: int
    base: Transform
    frame: str = "odom"
    map: Transform | None = None
    faults: tuple[Fault, ...] = ()
    """What the robot knows to be wrong with its odometry. Results repeat these."""

    kind = SensorKind.ODOMETRY
    sensor = "odometry"

    def to_proto(self) -> sensors_pb2.Pose:
        return sensors_pb2.Pose(
            stamp_ns=self.stamp_ns,
            frame=self.frame,
            base=self.base.to_proto(),
            map=self.map.to_proto() if self.map else None,
            faults=[fault.to_proto() for fault in self.faults],
        )

    @classmethod
    def from_proto(cls, message: sensors_pb2.Pose) -> Pose:
        frame = checked_frame(message.frame)
        in_map = Transform.from_field(message, "map", "the map pose")
        base = Transform.from_proto(message.base, "the pose")
        return cls(message.stamp_ns, base, frame, in_map, declared_faults(message.faults))


@dataclass(frozen=True)
class Calibration:
    """Announces a sensor. `mount` is its laser frame or optical frame in the base frame."""

    sensor: str
    kind: SensorKind
    mount: Transform | None = None
    intrinsics: Intrinsics | None = None
    frame: str = ""
    stamp_ns: int = 0
    faults: tuple[Fault, ...] = ()
    """What the robot knows to be wrong with the sensor's set-up. Results repeat these."""

    def to_proto(self) -> sensors_pb2.Calibration:
        return sensors_pb2.Calibration(
            sensor=self.sensor,
            stamp_ns=self.stamp_ns,
            kind=self.kind.value,
            frame=self.frame,
            mount=self.mount.to_proto() if self.mount else None,
            intrinsics=self.intrinsics.to_proto() if self.intrinsics else None,
            faults=[fault.to_proto() for fault in self.faults],
        )

    @classmethod
    def from_proto(cls, message: sensors_pb2.Calibration) -> Calibration:
        if not has_known_lens_model(message):
            raise InvalidInputError("the lens model must be radial-tangential or fisheye")
        return cls(
            limits.checked_name(message.sensor, "the sensor's name"),
            _kind(message.kind, (SensorKind.LASER, *CAMERAS)),
            Transform.from_field(message, "mount", "the mount"),
            Intrinsics.from_proto(message.intrinsics) if message.HasField("intrinsics") else None,
            message.frame and checked_frame(message.frame),
            message.stamp_ns,
            declared_faults(message.faults),
        )


Reading = Scan | Frame | Pose | Calibration

_BY_FIELD: dict[str, Any] = {"scan": Scan, "frame": Frame, "pose": Pose, "calibration": Calibration}
_FIELDS = {kind: name for name, kind in _BY_FIELD.items()}


def to_request(reading: Reading) -> gateway_pb2.StreamRequest:
    content: dict[str, Any] = {_FIELDS[type(reading)]: reading.to_proto()}
    return gateway_pb2.StreamRequest(**content)


def from_request(request: gateway_pb2.StreamRequest) -> Reading:
    name = request.WhichOneof("content") or ""
    if name not in _BY_FIELD:
        raise InvalidInputError(
            "after `open`, a request holds a scan, frame, pose or calibration, or in a replay a batch"
        )
    return cast("Reading", _BY_FIELD[name].from_proto(getattr(request, name)))
