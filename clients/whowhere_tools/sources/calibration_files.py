"""Reads a camera's calibration file, as ROS or OpenCV writes it."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, model_validator

from whowhere.errors import InvalidInputError
from whowhere_services.runtime.yaml_files import read_bytes, read_mapping, validated
from whowhere_tools.ros.convert.camera_info import FISHEYE_MODELS, CameraInfo, Region

Side = Annotated[int, Field(gt=0, le=100_000)]
"""An image's width or height, in pixels."""

# ROS uses the keys of OpenCV's calibration samples. OpenCV's interactive calibration tool has its own.
_OPENCV_KEYS = {"cameraMatrix": "camera_matrix", "dist_coeffs": "distortion_coefficients"}


class _Matrix(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    data: list[float]


class _Region(BaseModel):
    x_offset: NonNegativeInt = 0
    y_offset: NonNegativeInt = 0
    width: NonNegativeInt = 0
    height: NonNegativeInt = 0
    do_rectify: bool = False


class _File(BaseModel):
    image_width: Side
    image_height: Side
    camera_matrix: _Matrix
    distortion_model: str = "plumb_bob"
    fisheye_model: bool | None = None
    """OpenCV writes this in place of `distortion_model`."""
    distortion_coefficients: _Matrix = _Matrix(data=[])
    projection_matrix: _Matrix = _Matrix(data=[0] * 12)
    binning_x: NonNegativeInt = 0
    binning_y: NonNegativeInt = 0
    roi: _Region = _Region()

    @model_validator(mode="before")
    @classmethod
    def _has_no_distortion_under_another_key(cls, given: dict[Any, Any]) -> dict[Any, Any]:
        others = [key for key in given if str(key).lower().startswith("dist") and key not in cls.model_fields]
        if others and "distortion_coefficients" not in given:
            raise ValueError(f"{others[0]!r} must be called distortion_coefficients")
        return given

    @model_validator(mode="after")
    def _is_complete_and_unambiguous(self) -> "_File":
        k, p = self.camera_matrix.data, self.projection_matrix.data
        if len(k) != 9 or len(p) != 12 or not k[0] > 0:
            raise ValueError(
                "it needs a camera_matrix of 9 numbers, the first above 0, and 12 for projection"
            )
        if k[6:] != [0, 0, 1]:
            raise ValueError("the last row of its camera_matrix must be 0, 0, 1; is it transposed?")
        # Until 2020, ROS's camera_calibration called a fisheye's four coefficients plumb_bob too.
        d, has_model = self.distortion_coefficients.data, self.fisheye_model is not None
        if 0 < len(d) < 4 and any(d):
            raise ValueError(
                f"it has only {len(d)} of its distortion coefficients; calibrate the camera again"
            )
        if len(d) == 4 and any(d) and not has_model and self.distortion_model not in FISHEYE_MODELS:
            raise ValueError(
                "four distortion coefficients may be a fisheye's; if they are, write "
                "`distortion_model: equidistant`, and if not, add a fifth that is 0"
            )
        return self


def read_calibration(path: Path) -> CameraInfo:
    """Read and validate a calibration file: ROS's YAML, or OpenCV's YAML, XML or JSON."""
    data = read_bytes(path)
    if b"[image]" in data:
        raise InvalidInputError(
            f"{path} is in ROS's old INI format; give the ost.yaml that was saved with it"
        )
    content = _from_opencv(path) if b"opencv-matrix" in data else read_mapping(path, data)
    file = validated(_File, content, str(path))
    return CameraInfo(
        file.image_width,
        file.image_height,
        file.camera_matrix.data,
        file.distortion_coefficients.data,
        file.projection_matrix.data,
        "equidistant" if file.fisheye_model else file.distortion_model,
        (file.binning_x, file.binning_y),
        Region(**dict(file.roi)),
    )


def _from_opencv(path: Path) -> dict[str, Any]:
    """Return the content of an OpenCV file under ROS's keys. Only OpenCV can read its dialect of YAML."""
    import cv2

    def value(node: cv2.FileNode) -> Any:
        if node.isMap():
            return {key: value(node.getNode(key)) for key in node.keys()}  # noqa: SIM118
        if node.isSeq():
            return [value(node.at(index)) for index in range(node.size())]
        return node.string() if node.isString() else node.real()

    try:
        storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_READ)
        content = {_OPENCV_KEYS.get(key, key): each for key, each in value(storage.root()).items()}
    except (cv2.error, SystemError, AttributeError):
        raise InvalidInputError(f"{path} looks like a file of OpenCV's, but OpenCV cannot read it") from None
    if isinstance(size := content.get("cameraResolution"), list):
        content |= dict(zip(("image_width", "image_height"), size, strict=False))
    return content
