"""Groups one moment's images with the intrinsics of their cameras, and each camera's pose in the first.

The first camera is the colour camera or, without one, the depth camera, or else the thermal camera.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from whowhere.errors import InvalidInputError
from whowhere.geometry import Floats, Transform
from whowhere.images import Pixels
from whowhere.lens import Intrinsics
from whowhere.readings import CAMERAS, Calibration, SensorKind
from whowhere_services.common.checks.calibrations import LOWEST_CAMERA_M
from whowhere_services.common.orientation import QuarterTurns

# The focal length, in image widths, that is assumed if no camera has intrinsics. It gives a view 60 degrees
# wide, as most depth cameras have. It is used only to judge sizes, and never to give a position.
_DEFAULT_FOCAL_WIDTHS = 0.87
# The points of a box that are reprojected, as shares of its sides. The corners alone are not enough, because
# a lens bends straight edges.
_BOX_GRID = np.array([(x, y) for x in (0, 0.5, 1) for y in (0, 0.5, 1)])


@dataclass(frozen=True, eq=False)
class CameraImage:
    """Holds one camera's image and the geometry that relates it to the first camera."""

    kind: SensorKind
    pixels: Pixels
    """A colour image may have been decoded at a smaller size than `intrinsics` gives."""
    intrinsics: Intrinsics
    is_calibrated: bool
    """It is true if any camera of the group came with intrinsics."""
    to_first: Transform
    """This camera's optical frame in the optical frame of the first camera."""
    mount: Transform | None
    """This camera's optical frame in the robot's base frame, if any camera's mount is known."""

    @property
    def is_floor_known(self) -> bool:
        """Return whether z = 0 of the base frame is the floor.

        A mount with almost no height means that the base frame is at the camera, and not on the floor.
        """
        return self.is_calibrated and self.mount is not None and self.mount.z >= LOWEST_CAMERA_M

    def boxes_in_first_image(self, boxes: Floats, distances: Floats, first: "CameraImage") -> Floats:
        """Reproject this camera's boxes, shape (n, 4), into the first camera's pixels.

        `distances`, shape (n,), are the metres along this camera's optical axis to what each box shows. A box
        that lies behind the first camera becomes all zeros.
        """
        if self is first:
            return boxes
        grid_points = boxes[:, None, :2] + _BOX_GRID * (boxes[:, None, 2:] - boxes[:, None, :2])
        points = self.to_first.apply(self.intrinsics.rays(grid_points) * distances[:, None, None])
        is_ahead = points[..., 2].min(axis=1) > 0
        pixels = first.intrinsics.project(np.where(is_ahead[:, None, None], points, 1.0))
        return np.asarray(np.hstack([pixels.min(axis=1), pixels.max(axis=1)]) * is_ahead[:, None])


def upright_camera_images(
    images: Mapping[SensorKind, Pixels],
    calibrations: Sequence[Calibration],
    color_size: tuple[int, int] | None,
) -> tuple[list[CameraImage], QuarterTurns]:
    """Return the cameras with their images turned upright, and the turns of the first image."""
    cameras = camera_images(images, calibrations, color_size)
    turns = [QuarterTurns.of(camera.mount) for camera in cameras]
    if not any(turns):
        return cameras, turns[0]
    mounts = [own.mount(camera.mount or Transform()) for camera, own in zip(cameras, turns, strict=True)]
    from_base = mounts[0].inverse()
    return [
        replace(
            camera,
            pixels=own.pixels(camera.pixels),
            intrinsics=own.lens(camera.intrinsics),
            to_first=from_base @ mount,
            mount=mount,
        )
        for camera, own, mount in zip(cameras, turns, mounts, strict=True)
    ], turns[0]


def calibrations_by_kind(calibrations: Iterable[Calibration]) -> dict[SensorKind, Calibration]:
    """Index the calibrations by their sensor's kind, and refuse two for one camera."""
    by_kind: dict[SensorKind, Calibration] = {}
    for calibration in calibrations:
        if calibration.kind in by_kind and calibration.kind in CAMERAS:
            raise InvalidInputError(f"there are two calibrations of the {calibration.kind} camera")
        by_kind[calibration.kind] = calibration
    return by_kind


def fitted_intrinsics(calibration: Calibration | None, size: tuple[int, int]) -> Intrinsics | None:
    """Return the calibration's intrinsics, if it has any, scaled to an image of this width and height.

    Intrinsics for an image of another aspect ratio are refused.
    """
    if calibration is None or calibration.intrinsics is None:
        return None
    try:
        return calibration.intrinsics.resized(*size)
    except InvalidInputError as error:
        raise InvalidInputError(f"{calibration.kind}: {error}") from None


def camera_images(
    images: Mapping[SensorKind, Pixels],
    calibrations: Iterable[Calibration],
    color_size: tuple[int, int] | None = None,
) -> list[CameraImage]:
    """Return the cameras in the order colour, depth, thermal.

    A camera without intrinsics is assumed to show the same view as the first camera that has them.
    `color_size` is the width and height at which the colour image was sent, if it was decoded smaller.
    """
    given = calibrations_by_kind(calibrations)
    sizes = {kind: images[kind].shape[1::-1] for kind in CAMERAS if kind in images}
    if color_size:
        sizes[SensorKind.COLOR] = color_size
    if not sizes:
        raise InvalidInputError("a colour, depth or thermal image is needed")
    calibrated = {
        kind: intrinsics
        for kind, size in sizes.items()
        if (intrinsics := fitted_intrinsics(given.get(kind), size))
    }
    reference = next(iter(calibrated or sizes))
    width, height = sizes[reference]
    focal = _DEFAULT_FOCAL_WIDTHS * width
    default_intrinsics = calibrated.get(reference) or Intrinsics(
        width, height, focal, focal, width / 2, height / 2
    )
    sources = {kind: kind if kind in calibrated else reference for kind in sizes}
    mounts = {kind: given[source].mount if source in given else None for kind, source in sources.items()}
    # A camera without a mount is assumed to be where the first camera with a mount is.
    default_mount = next(filter(None, mounts.values()), None)
    poses = {kind: mount or default_mount or Transform() for kind, mount in mounts.items()}
    from_base = next(iter(poses.values())).inverse()
    return [
        CameraImage(
            kind,
            images[kind],
            calibrated.get(kind) or default_intrinsics.stretched(*size),
            bool(calibrated),
            from_base @ poses[kind],
            mounts[kind] or default_mount,
        )
        for kind, size in sizes.items()
    ]
