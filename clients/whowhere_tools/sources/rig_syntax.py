"""The YAML of a rig file."""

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

_SPELLINGS = {"colour": "color", "scan": "laser", "odom": "odometry"}

# A mount in millimetres or centimetres is caught by this.
_Metres = Annotated[float, Field(ge=-15, le=15)]
_Positive = Annotated[float, Field(gt=0)]


class _Strict(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> dict[str, Any]:
        if not isinstance(given, dict):
            raise ValueError(f"it must hold some of {', '.join(cls.model_fields)}")
        keys = {str(key).lower().replace("-", "_"): value for key, value in given.items()}
        if len(keys) < len(given):
            raise ValueError("a key is given twice, in different spellings")
        if unknown := sorted(keys.keys() - cls.model_fields.keys()):
            raise ValueError(f"{unknown[0]!r} is none of {', '.join(cls.model_fields)}")
        return keys


class _Mount(_Strict):
    x: _Metres = 0
    y: _Metres = 0
    z: _Metres = 0
    roll_deg: float = 0
    pitch_deg: float = 0
    yaw_deg: float = 0

    def transform(self) -> Transform:
        roll, pitch = math.radians(self.roll_deg) / 2, math.radians(self.pitch_deg) / 2
        return (
            Transform.planar(self.x, self.y, math.radians(self.yaw_deg), self.z)
            @ Transform(qy=math.sin(pitch), qw=math.cos(pitch))
            @ Transform(qx=math.sin(roll), qw=math.cos(roll))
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
    calibration: Path | None = None
    intrinsics: _Intrinsics | None = None
    # An angle in radians is caught by the lower bound.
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


def sections(path: Path) -> dict[str, SensorConfig]:
    kinds = list(map(str, SensorKind))
    setups = {}
    for key, given in read_mapping(path).items():
        name = str(key) if str(key).startswith("/") else _SPELLINGS.get(str(key).lower(), str(key).lower())
        if name not in kinds and not name.startswith("/"):
            raise InvalidInputError(f"{path}: {key!r} is neither a /topic nor one of {', '.join(kinds)}")
        if name in setups:
            raise InvalidInputError(f"{path} has two sections for {name}")
        setups[name] = _setup(validated(_Section, given or {}, f"{path}: {key}"), path.parent)
    return setups


def _setup(section: _Section, folder: Path) -> SensorConfig:
    plain = rectified = Intrinsics(**dict(section.intrinsics)) if section.intrinsics else None
    if section.calibration:
        path = folder / section.calibration.expanduser()
        info = read_calibration(path)
        try:
            plain, rectified = info.intrinsics(rectified=False), info.intrinsics(rectified=True)
        except InvalidInputError as error:
            raise InvalidInputError(f"{path}: {error}") from None
    return SensorConfig(
        section.mount.transform() if section.mount else None,
        section.frame and messages.frame_name(section.frame),
        plain,
        rectified,
        section.field_of_view_deg,
        section.metres_per_count,
        section.kelvin_per_count,
        round(section.clock_offset_s * 1e9),
        section.stamps == "arrival",
    )
