"""Holds the values of a rig file, which add to or override what a recording or a robot says."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from whowhere.errors import InvalidInputError
from whowhere.geometry import Transform
from whowhere.images import Image
from whowhere.lens import Intrinsics
from whowhere.readings import CAMERAS, SensorKind

_ZERO_CELSIUS_K = 273.15


@dataclass(frozen=True)
class SensorConfig:
    """Holds what the rig file says about one sensor."""

    body: Transform | None = None
    """The pose of its housing in the base frame, with x along its view and z up."""
    frame_id: str | None = None
    """The tf frame to use in place of that in its messages."""
    camera: str | None = None
    """For a depth or thermal topic, the colour topic of the camera that it belongs to."""
    intrinsics: Intrinsics | None = None
    rectified: Intrinsics | None = None
    """The intrinsics of its rectified images."""
    field_of_view_deg: tuple[float, ...] = ()
    """The horizontal angle and, optionally, the vertical one."""
    metres_per_count: float | None = None
    kelvin_per_count: float | None = None
    clock_offset_ns: int = 0
    """This is added to each of its stamps."""
    stamp_on_arrival: bool = False
    """Whether the times of arrival replace the stamps in its messages."""

    def mount(self, kind: SensorKind) -> Transform | None:
        """Return its pose in the base frame. For a camera, that is the pose of its optical frame."""
        return self.body @ Transform.level_camera(0, 0, 0) if self.body and kind in CAMERAS else self.body

    def in_units(self, image: Image, kind: SensorKind, metres_per_count: float | None = None) -> Image:
        """Return an image in the protocol's units: 16-bit millimetres, float metres, or degrees Celsius.

        The argument `metres_per_count` is the unit that the camera reports. The rig file's unit wins.
        """
        if (unit := self.metres_per_count or metres_per_count) and kind is SensorKind.DEPTH:
            pixels = image.pixels()
            if pixels.dtype != np.uint16 or not math.isclose(unit, 0.001, rel_tol=1e-6):
                return Image.lossless(pixels.astype(np.float32) * np.float32(unit))
        if (unit := self.kelvin_per_count) and kind is SensorKind.THERMAL:
            return Image.lossless((image.pixels() * unit - _ZERO_CELSIUS_K).astype(np.float32))
        return image

    def pinhole(self, width: int, height: int) -> Intrinsics:
        """Return the pinhole intrinsics for its field of view. With no vertical angle, pixels are square."""
        sides = zip((width, height), self.field_of_view_deg, strict=False)
        focal = [side / 2 / math.tan(math.radians(angle) / 2) for side, angle in sides]
        return Intrinsics(width, height, focal[0], focal[-1], width / 2, height / 2)


@dataclass(frozen=True)
class RigFile:
    """Holds the sections of a rig file. Each is named after a kind of sensor, or after a topic."""

    sections: Mapping[str, SensorConfig] = field(default_factory=dict)

    def sensor_configs(self, sensors: Mapping[str, SensorKind]) -> dict[str, SensorConfig]:
        """Return the configuration of each of these topics. A topic's own section replaces its kind's."""
        own = {name: self.sections.get(f"/{name.lstrip('/')}") for name in sensors}
        configs = {
            name: own[name] or self.sections.get(str(kind), SensorConfig()) for name, kind in sensors.items()
        }
        for kind in (SensorKind.LASER, *CAMERAS):
            sharing = [name for name in sensors if sensors[name] is kind and not own[name]]
            if len(sharing) > 1 and configs[sharing[0]].body:
                sensor = f"{kind} camera" if kind in CAMERAS else kind
                raise InvalidInputError(
                    f"the rig file needs a section for each {sensor}: {', '.join(sharing)}"
                )
        return configs
