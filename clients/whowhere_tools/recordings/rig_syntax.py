"""The YAML of a rig file, and of the ROS calibration files that it names."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from whowhere import limits
from whowhere.errors import InvalidInputError
from whowhere.geometry import Transform
from whowhere.lens import Intrinsics
from whowhere.readings import SensorKind
from whowhere_tools.recordings import messages
from whowhere_tools.recordings.rig import Setup

_FILE_BYTES = 2**20
_SPELLINGS = {"colour": "color", "scan": "laser", "odom": "odometry"}

# A mount in millimetres or centimetres is caught by this.
_Metres = Annotated[float, Field(ge=-15, le=15)]
_Positive = Annotated[float, Field(gt=0)]
_Pixels = Annotated[int, Field(gt=0, le=100_000)]
Model = TypeVar("Model", bound=BaseModel)


class _Strict(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> dict[str, Any]:
        if not isinstance(given, dict):
            raise ValueError(f"it must hold some of {', '.join(cls.model_fields)}")
        keys = {str(key).lower().replace("-", "_"): value for key, value in given.items()}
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
    width: _Pixels
    height: _Pixels
    fx: _Positive
    fy: _Positive
    cx: float
    cy: float
    distortion: Annotated[tuple[float, ...], Field(max_length=8)] = ()
    fisheye: bool = False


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


class _Calibration(BaseModel):
    """As camera_calibration and camera_info_manager write it."""

    class Matrix(BaseModel):
        data: list[float]

    image_width: _Pixels
    image_height: _Pixels
    camera_matrix: Matrix
    distortion_model: str = "plumb_bob"
    distortion_coefficients: Matrix = Matrix(data=[])
    projection_matrix: Matrix = Matrix(data=[0] * 12)

    @model_validator(mode="after")
    def _sizes(self) -> "_Calibration":
        k, p = self.camera_matrix.data, self.projection_matrix.data
        if len(k) != 9 or len(p) != 12 or not k[0] > 0:
            raise ValueError(
                "it needs a camera_matrix of 9 numbers, the first above 0, and 12 for projection"
            )
        return self

    def lens(self, *, rectified: bool) -> Intrinsics | None:
        p = self.projection_matrix.data if rectified else None
        k, d = self.camera_matrix.data, self.distortion_coefficients.data
        return messages.lens(self.image_width, self.image_height, k, d, p, self.distortion_model)


def sections(path: Path) -> dict[str, Setup]:
    kinds = list(map(str, SensorKind))
    setups = {}
    for key, given in _mapping(path).items():
        name = str(key) if str(key).startswith("/") else _SPELLINGS.get(str(key).lower(), str(key).lower())
        if name not in kinds and not name.startswith("/"):
            raise InvalidInputError(f"{path}: {key!r} is neither a /topic nor one of {', '.join(kinds)}")
        if name in setups:
            raise InvalidInputError(f"{path} has two sections for {name}")
        setups[name] = _setup(_checked(_Section, given or {}, f"{path}: {key}"), path.parent)
    return setups


def _setup(section: _Section, folder: Path) -> Setup:
    plain = rectified = Intrinsics(**dict(section.intrinsics)) if section.intrinsics else None
    if section.calibration:
        path = folder / section.calibration.expanduser()
        calibration = _checked(_Calibration, _mapping(path), str(path))
        plain, rectified = calibration.lens(rectified=False), calibration.lens(rectified=True)
    return Setup(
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


def _mapping(path: Path) -> dict[Any, Any]:
    limits.at_most(_FILE_BYTES, path.stat().st_size, f"bytes in {path}")
    try:
        content = YAML(typ="safe", pure=True).load(path)
    except MarkedYAMLError as error:
        problem = " ".join(str(error.problem).split())
        raise InvalidInputError(f"{path}: line {error.problem_mark.line + 1}: {problem}") from None
    except (YAMLError, ValueError):
        raise InvalidInputError(f"{path} is not YAML in UTF-8") from None
    if not isinstance(content, dict):
        raise InvalidInputError(f"{path} must hold lines of the form `name: value`")
    return content


def _checked(model: type[Model], given: Any, where: str) -> Model:
    try:
        return model.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        cause = first["msg"].removeprefix("Value error, ")
        raise InvalidInputError(": ".join([where, *map(str, first["loc"]), cause])) from None
