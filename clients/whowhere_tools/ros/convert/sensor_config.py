"""What the user knows of the sensors, where a recording or a robot does not say it."""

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
    """One sensor's. `body` has x along its view; `rectified` is the lens for images that are."""

    body: Transform | None = None
    frame: str | None = None
    intrinsics: Intrinsics | None = None
    rectified: Intrinsics | None = None
    field_of_view_deg: tuple[float, ...] = ()
    metres_per_count: float | None = None
    kelvin_per_count: float | None = None
    clock_offset_ns: int = 0
    stamp_on_arrival: bool = False

    def mount(self, kind: SensorKind) -> Transform | None:
        return self.body @ Transform.level_camera(0, 0, 0) if self.body and kind in CAMERAS else self.body

    def in_units(self, image: Image, kind: SensorKind, metres_per_count: float | None = None) -> Image:
        """In the protocol's units. `metres_per_count` is the camera's own word, if the user has none."""
        if (unit := self.metres_per_count or metres_per_count) and kind is SensorKind.DEPTH:
            pixels = image.pixels()
            if pixels.dtype != np.uint16 or not math.isclose(unit, 0.001, rel_tol=1e-6):
                return Image.lossless(pixels.astype(np.float32) * np.float32(unit))
        if (unit := self.kelvin_per_count) and kind is SensorKind.THERMAL:
            return Image.lossless((image.pixels() * unit - _ZERO_CELSIUS_K).astype(np.float32))
        return image

    def pinhole(self, width: int, height: int) -> Intrinsics:
        """From the field of view. With no vertical angle, pixels are square."""
        sides = zip((width, height), self.field_of_view_deg, strict=False)
        focal = [side / 2 / math.tan(math.radians(angle) / 2) for side, angle in sides]
        return Intrinsics(width, height, focal[0], focal[-1], width / 2, height / 2)


@dataclass(frozen=True)
class RigFile:
    """Its sections are named after a kind of sensor, or after a topic."""

    sections: Mapping[str, SensorConfig] = field(default_factory=dict)

    def setups(self, sensors: Mapping[str, SensorKind]) -> dict[str, SensorConfig]:
        """By topic. A topic's own section takes the place of its kind's."""
        own = {name: self.sections.get(f"/{name.lstrip('/')}") for name in sensors}
        setups = {
            name: own[name] or self.sections.get(str(kind), SensorConfig()) for name, kind in sensors.items()
        }
        sharing = [name for name, kind in sensors.items() if kind is SensorKind.LASER and not own[name]]
        if len(sharing) > 1 and setups[sharing[0]].body:
            raise InvalidInputError(f"the rig file needs a section for each laser: {', '.join(sharing)}")
        return setups
