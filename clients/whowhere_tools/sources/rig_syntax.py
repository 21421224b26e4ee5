"""Parses and validates the YAML of a rig file. docs/reference/recordings.md describes each key."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from whowhere.errors import InvalidInputError
from whowhere.geometry import Transform
from whowhere.lens import Intrinsics
from whowhere.readings import SensorKind
from whowhere_services.runtime.yaml_files import read_mapping, validated
from whowhere_tools.ros.convert import messages
from whowhere_tools.ros.convert.sensor_config import SensorConfig
from whowhere_tools.sources.calibration_files import Side, read_calibration

_SECTION_SYNONYMS = {"colour": "color", "scan": "laser", "odom": "odometry"}

# These bounds catch most mounts that were given in millimetres or centimetres.
_Metres = Annotated[float, Field(ge=-15, le=15)]
_Positive = Annotated[float, Field(gt=0)]


def section_name(key: object) -> str:
    """Return the usual spelling of a section's name. That of a topic stays as it is."""
    name = str(key)
    return name if name.startswith("/") else _SECTION_SYNONYMS.get(name.lower(), name.lower())


def key_name(key: object) -> str:
    """Return the usual spelling of a key within a section."""
    return str(key).lower().replace("-", "_")


class _Strict(BaseModel):
    """Refuses unknown keys, NaN and infinity. Keys may be in any case, and have "-" in place of "_"."""

    model_config = ConfigDict(allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> dict[str, Any]:
        if not isinstance(given, dict):
            raise ValueError(f"it must hold some of {', '.join(cls.model_fields)}")
        keys = {key_name(key): value for key, value in given.items()}
        if len(keys) < len(given):
            raise ValueError("a key is given twice, in different spellings")
        if unknown := sorted(keys.keys() - cls.model_fields.keys()):
            raise ValueError(f"{unknown[0]!r} is none of {', '.join(cls.model_fields)}")
        return keys


class _Mount(_Strict):
    """Holds a sensor's pose in the base frame, in metres and in ROS's fixed-axis roll, pitch and yaw."""

    x: _Metres = 0
    y: _Metres = 0
    z: _Metres = 0
    roll_deg: float = 0
    pitch_deg: float = 0
    yaw_deg: float = 0

    def transform(self) -> Transform:
        half_roll, half_pitch = math.radians(self.roll_deg) / 2, math.radians(self.pitch_deg) / 2
        return (
            Transform.planar(self.x, self.y, math.radians(self.yaw_deg), self.z)
            @ Transform(qy=math.sin(half_pitch), qw=math.cos(half_pitch))
            @ Transform(qx=math.sin(half_roll), qw=math.cos(half_roll))
        )


class _Intrinsics(_Strict):
    width: Side
    height: Side
    fx: _Positive
    fy: _Positive
    cx: float
    cy: float
    distortion: Annotated[tuple[float, ...], Field(max_length=8)] = ()
    fisheye: bool = False
    cropped: bool = False


class _Section(_Strict):
    mount: _Mount | None = None
    frame: str | None = None
    camera: str | None = None
    calibration: Path | None = None
    intrinsics: _Intrinsics | None = None
    # The lower bound catches an angle that was given in radians.
    field_of_view_deg: Annotated[
        tuple[Annotated[float, Field(gt=3.2, lt=180)], ...], Field(max_length=2)
    ] = ()
    metres_per_count: _Positive | None = None
    kelvin_per_count: _Positive | None = None
    clock_offset_s: Annotated[float, Field(gt=-4e9, lt=4e9)] = 0
    stamps: Literal["header", "arrival"] = "header"

    @field_validator("field_of_view_deg", mode="before")
    @classmethod
    def _one_or_two(cls, angles: Any) -> Any:
        return angles if isinstance(angles, list) else [angles]

    @model_validator(mode="after")
    def _one_lens(self) -> "_Section":
        if sum(map(bool, (self.calibration, self.intrinsics, self.field_of_view_deg))) > 1:
            raise ValueError("give only one of calibration, intrinsics and field_of_view_deg")
        return self


def read_sections(path: Path) -> dict[str, SensorConfig]:
    """Return a rig file's sections, each under the name of a topic or of a kind of sensor."""
    kinds = list(map(str, SensorKind))
    configs = {}
    for key, given in read_mapping(path).items():
        name = section_name(key)
        if name not in kinds and not name.startswith("/"):
            raise InvalidInputError(f"{path}: {key!r} is neither a /topic nor one of {', '.join(kinds)}")
        if name in configs:
            raise InvalidInputError(f"{path} has two sections for {name}")
        configs[name] = _sensor_config(validated(_Section, given or {}, f"{path}: {key}"), path.parent)
    return configs


def _sensor_config(section: _Section, folder: Path) -> SensorConfig:
    """Convert one section. The path of a calibration file is relative to `folder`."""
    raw = rectified = Intrinsics(**dict(section.intrinsics)) if section.intrinsics else None
    if section.calibration:
        path = folder / section.calibration.expanduser()
        info = read_calibration(path)
        try:
            raw, rectified = info.intrinsics(rectified=False), info.intrinsics(rectified=True)
        except InvalidInputError as error:
            raise InvalidInputError(f"{path}: {error}") from None
    return SensorConfig(
        body=section.mount.transform() if section.mount else None,
        frame_id=section.frame and messages.plain_frame_id(section.frame),
        camera=section.camera,
        intrinsics=raw,
        rectified=rectified,
        field_of_view_deg=section.field_of_view_deg,
        metres_per_count=section.metres_per_count,
        kelvin_per_count=section.kelvin_per_count,
        clock_offset_ns=round(section.clock_offset_s * 1e9),
        stamp_on_arrival=section.stamps == "arrival",
    )
