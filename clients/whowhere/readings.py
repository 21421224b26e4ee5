"""Defines the readings that a robot sends. Stamps are nanoseconds on the robot's clock.

Values are not checked when a reading is built. A service checks them in `from_proto`, so that a bad value
makes it skip that one reading, and the stream goes on.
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
from whowhere.layers import Layers
from whowhere.lens import Intrinsics
from whowhere.v1 import gateway_pb2, sensors_pb2


class SensorKind(OpenEnum):
    """Says what a sensor measures."""

    LASER = sensors_pb2.SENSOR_KIND_LASER
    COLOR = sensors_pb2.SENSOR_KIND_COLOR
    DEPTH = sensors_pb2.SENSOR_KIND_DEPTH
    THERMAL = sensors_pb2.SENSOR_KIND_THERMAL
    ODOMETRY = sensors_pb2.SENSOR_KIND_ODOMETRY

    # Every reading looks its kind up in dictionaries, and Enum's own hash is a slow Python function.
    __hash__ = object.__hash__

    def __str__(self) -> str:
        return self.name.lower()


CAMERAS = (SensorKind.COLOR, SensorKind.DEPTH, SensorKind.THERMAL)
"""These are the kinds of camera, in order of preference."""
IMAGE_FRAME = "image"
"""Tracks in the coordinate frame of this name have boxes in pixels, and no position in metres."""
MAP_FRAME = "map"

# A range of this many metres or more is no return. Some drivers write the largest float for that.
_NO_RETURN_M = 1e4
# Many drivers write a fixed angle_max, though their number of beams varies. A scan is refused only if that
# number is further from what its angles make than this fraction, which shows that its step is wrong.
_MAX_BEAM_MISMATCH = 0.25


def checked_frame(text: str) -> str:
    """Return the checked name of a coordinate frame that is measured in metres."""
    name = limits.checked_name(text, "the frame's name")
    if name == IMAGE_FRAME:
        raise InvalidInputError(f'the frame "{IMAGE_FRAME}" is kept for tracks in pixels')
    return name


def _checked_kind(value: int, allowed: tuple[SensorKind, ...]) -> SensorKind:
    for kind in allowed:
        if kind.value == value:
            return kind
    raise InvalidInputError(f"the sensor's kind must be one of {', '.join(map(str, allowed))}")


def has_known_lens_model(calibration: sensors_pb2.Calibration) -> bool:
    """Say whether this release can project through the calibration's lens, if it has one."""
    return calibration.intrinsics.lens in sensors_pb2.LensModel.values()


@dataclass(frozen=True, eq=False)
class Scan:
    """Holds one sweep of a 2D laser, like ROS's `LaserScan`, or one reduced cloud of a 3D lidar.

    `ranges` is (beams,) in metres. Beam i points at `angle_min + i * angle_increment` radians in the laser
    frame. A range that is 0, NaN, under `range_min`, or not under `range_max` means that the beam hit
    nothing.
    """

    stamp_ns: int
    ranges: NDArray[np.floating[Any]] = field(repr=False)
    angle_min: float
    angle_max: float
    angle_increment: float
    range_min: float = 0.0
    range_max: float = math.inf
    sensor: str = "laser"
    time_increment: float = 0.0
    """This is the time from one beam to the next, in seconds. `stamp_ns` is that of the first beam."""
    layers: Layers | None = None
    """These are a 3D lidar's returns at each height. `CloudReducer` makes such a scan."""

    kind = SensorKind.LASER

    @property
    def expected_beams(self) -> float:
        """This is the number of beams that `angle_max` implies. It places no beam, and drivers round it."""
        return (self.angle_max - self.angle_min) / self.angle_increment + 1

    def returns(self) -> tuple[Floats, Floats]:
        """Return the angles in radians and the ranges in metres of the beams that hit something.

        Both arrays have the shape (returns,).
        """
        with np.errstate(invalid="ignore"):
            ranges = self.ranges.astype(np.float64)
        beams = np.flatnonzero(
            (ranges > 0) & (ranges >= self.range_min) & (ranges < min(self.range_max, _NO_RETURN_M))
        )
        return np.asarray(self.angle_min + self.angle_increment * beams, np.float64), ranges[beams]

    def points(self) -> Floats:
        """Return the x and y of each return, as (returns, 2) metres in the laser frame."""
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
            layers=self.layers.to_proto() if self.layers else None,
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
        if not message.range_min < message.range_max:
            raise InvalidInputError("the scan's range_max must lie above its range_min")
        sensor = limits.checked_name(message.sensor, "the sensor's name")
        ranges = np.frombuffer(data, "<f4")
        range_limits = message.range_min, message.range_max
        layers = Layers.from_proto(message.layers, beams) if message.HasField("layers") else None
        if layers:
            checked_frame(layers.base_frame)
            if abs(step * beams - math.tau) > step / 2:
                raise InvalidInputError("a scan with layers must go once round the circle, anticlockwise")
        scan = cls(
            message.stamp_ns, ranges, first, last, step, *range_limits, sensor, message.time_increment, layers
        )
        if abs(scan.expected_beams - beams) > max(1.5, _MAX_BEAM_MISMATCH * beams):
            raise InvalidInputError(
                f"the scan has {beams} ranges, but its angles make {scan.expected_beams:.0f}"
            )
        return scan


@dataclass(frozen=True)
class Frame:
    """Holds one image from a colour, depth or thermal camera, with the time of its exposure."""

    stamp_ns: int
    image: Image
    kind: SensorKind
    sensor: str

    @classmethod
    def color(cls, stamp_ns: int, rgb: Pixels, sensor: str = "color") -> Frame:
        """Make a frame from (height, width, 3) uint8 RGB or (height, width) grey. It is sent as JPEG."""
        return cls(stamp_ns, Image.jpeg(rgb), SensorKind.COLOR, sensor)

    @classmethod
    def depth(cls, stamp_ns: int, depth: Pixels, sensor: str = "depth") -> Frame:
        """Make a frame from (height, width) uint16 millimetres or float32 metres. It is sent without loss.

        Depth is measured along the optical frame's z axis. 0 and NaN mean that there is no measurement.
        """
        return cls(stamp_ns, Image.lossless(depth), SensorKind.DEPTH, sensor)

    @classmethod
    def thermal(cls, stamp_ns: int, heat: Pixels, sensor: str = "thermal") -> Frame:
        """Make a frame from (height, width) float32 degrees Celsius, or uint8 or uint16 counts.

        It is sent without loss.
        """
        return cls(stamp_ns, Image.lossless(heat), SensorKind.THERMAL, sensor)

    def pixels(self, enough: int | None = None) -> Pixels:
        """Decode the image, and check that it suits the camera's kind.

        Colour is (height, width, 3), and the others are (height, width). `enough` applies only to colour, and
        `Image.pixels` explains it.
        """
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
        return cls(message.stamp_ns, Image(message.image), _checked_kind(message.kind, CAMERAS), sensor)


@dataclass(frozen=True)
class Pose:
    """Says where odometry puts the robot at one moment.

    `base` is the robot's base frame in the odometry frame, and `frame` is the odometry frame's name. `map` is
    the odometry frame in the map frame, if the robot is localised.
    """

    stamp_ns: int
    base: Transform
    frame: str = "odom"
    map: Transform | None = None
    faults: tuple[Fault, ...] = ()
    """These are the faults that the robot knows its odometry to have. Results repeat them."""
    map_name: str = ""
    """This says which of the site's maps the robot is on, such as "floor 2"."""

    kind = SensorKind.ODOMETRY
    sensor = "odometry"

    def to_proto(self) -> sensors_pb2.Pose:
        return sensors_pb2.Pose(
            stamp_ns=self.stamp_ns,
            frame=self.frame,
            base=self.base.to_proto(),
            map=self.map.to_proto() if self.map else None,
            map_name=self.map_name,
            faults=[fault.to_proto() for fault in self.faults],
        )

    @classmethod
    def from_proto(cls, message: sensors_pb2.Pose) -> Pose:
        frame = checked_frame(message.frame)
        in_map = Transform.from_field(message, "map", "the map pose")
        base = Transform.from_proto(message.base, "the pose")
        map_name = message.map_name and limits.checked_name(message.map_name, "the map's name")
        return cls(message.stamp_ns, base, frame, in_map, declared_faults(message.faults), map_name)


@dataclass(frozen=True)
class Calibration:
    """Announces a sensor, and says what is known about it. A later calibration replaces an earlier one.

    `mount` is the sensor's laser frame or optical frame in the robot's base frame, and `frame` is the name of
    that sensor frame. It holds from `stamp_ns` on, or from the start if that is 0.
    """

    sensor: str
    kind: SensorKind
    mount: Transform | None = None
    intrinsics: Intrinsics | None = None
    frame: str = ""
    stamp_ns: int = 0
    faults: tuple[Fault, ...] = ()
    """These are the faults that the robot knows the sensor's set-up to have. Results repeat them."""
    camera: str = ""
    """For a depth or thermal sensor, this names the camera that it belongs to: that of a colour sensor.

    If it is empty, that is the colour sensor with the same name, or else the only one, or else the one that
    looks the same way.
    """

    def to_proto(self) -> sensors_pb2.Calibration:
        return sensors_pb2.Calibration(
            sensor=self.sensor,
            stamp_ns=self.stamp_ns,
            kind=self.kind.value,
            frame=self.frame,
            mount=self.mount.to_proto() if self.mount else None,
            intrinsics=self.intrinsics.to_proto() if self.intrinsics else None,
            faults=[fault.to_proto() for fault in self.faults],
            camera=self.camera,
        )

    @classmethod
    def from_proto(cls, message: sensors_pb2.Calibration) -> Calibration:
        if not has_known_lens_model(message):
            raise InvalidInputError("the lens model must be radial-tangential or fisheye")
        return cls(
            limits.checked_name(message.sensor, "the sensor's name"),
            _checked_kind(message.kind, (SensorKind.LASER, *CAMERAS)),
            Transform.from_field(message, "mount", "the mount"),
            Intrinsics.from_proto(message.intrinsics) if message.HasField("intrinsics") else None,
            message.frame and checked_frame(message.frame),
            message.stamp_ns,
            declared_faults(message.faults),
            message.camera and limits.checked_name(message.camera, "the camera's name"),
        )


Reading = Scan | Frame | Pose | Calibration

_TYPES_BY_FIELD: dict[str, Any] = {"scan": Scan, "frame": Frame, "pose": Pose, "calibration": Calibration}
_FIELDS_BY_TYPE = {kind: name for name, kind in _TYPES_BY_FIELD.items()}


def to_request(reading: Reading) -> gateway_pb2.StreamRequest:
    """Wrap a reading in a request of the gateway's `Stream`."""
    content: dict[str, Any] = {_FIELDS_BY_TYPE[type(reading)]: reading.to_proto()}
    return gateway_pb2.StreamRequest(**content)


def from_request(request: gateway_pb2.StreamRequest) -> Reading:
    """Return the checked reading in a request, or raise `InvalidInputError`."""
    name = request.WhichOneof("content") or ""
    if name not in _TYPES_BY_FIELD:
        raise InvalidInputError(
            "after `open`, a request holds a scan, frame, pose or calibration, or in a replay a batch"
        )
    return cast("Reading", _TYPES_BY_FIELD[name].from_proto(getattr(request, name)))
