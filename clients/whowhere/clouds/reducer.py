"""Turns each cloud of a 3D lidar into a `Scan` with layers, of 45 kB at most however large the cloud is."""

import math
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from whowhere import limits
from whowhere.clouds import fields
from whowhere.clouds.floor import Floor, FloorConfig, find_floor
from whowhere.errors import InvalidInputError
from whowhere.geometry import Transform
from whowhere.layers import MAX_RANGE_M, TIME_UNIT_S, Layers, nearest_returns
from whowhere.readings import Calibration, Scan, SensorKind

# These set the size of the message. The layers reach from above the floor's bumps to above anybody's head.
_BEAMS, _LAYERS, _BOTTOM_M, _THICKNESS_M = 720, 18, 0.15, 0.12
_STEP = math.tau / _BEAMS
_FIRST_ANGLE = _STEP / 2 - math.pi
_ANGLES = _FIRST_ANGLE + _STEP * np.arange(_BEAMS)
# The scan's own ranges are those of the obstacles between these heights in metres.
_OBSTACLE_HEIGHTS_M = 0.27, 1.95
# The floor and the field of view are found from this many of the points.
_SAMPLE_SIZE = 3000
# A cloud whose median distance is over this many metres has the wrong unit.
_MAX_MEDIAN_M = 200.0


@dataclass(frozen=True)
class ReducerConfig:
    """Holds the tuning values of `CloudReducer`. All are hand-set."""

    min_range_m: float = 0.3
    """Points this near to the lidar, along the floor, are left out. They are the robot's own parts, and the
    zeros that some drivers write for no return."""
    floor_below_mount_m: float = 1.0
    """The floor may lie this far below the base frame, whose origin is often the middle of the robot."""
    floor_above_mount_m: float = 0.3
    """It may lie this far above it. With more, a stage or a row of desks can be taken for the floor."""
    unknown_heights_m: tuple[float, float] = (0.1, 5.0)
    """A lidar with no mount is taken to be upright, and between these heights above the floor."""
    floor: FloorConfig = field(default_factory=FloorConfig)


class CloudReducer:
    """Reduces the clouds of one 3D lidar. Send its `calibration` once, and then a `scan` for each cloud.

    `mount` is the frame of the points in the robot's base frame, at any tilt. Without it, the lidar must be
    upright and must see the floor. `base_frame` is the name that results have if there is no odometry.
    """

    def __init__(
        self,
        mount: Transform | None = None,
        sensor: str = "lidar",
        base_frame: str = "base_link",
        config: ReducerConfig | None = None,
    ) -> None:
        self.mount, self.sensor, self.base_frame = mount, sensor, base_frame
        self._config = config or ReducerConfig()
        self._floor_z: float | None = None
        # These are the sines of the lowest and the highest elevation so far, in the lidar's own frame.
        self._sines = np.array([1.0, -1.0])

    def calibration(self) -> Calibration:
        return Calibration(self.sensor, SensorKind.LASER, self.mount)

    def scan(self, stamp_ns: int, points: ArrayLike, seconds: ArrayLike | None = None) -> Scan:
        """Reduce `points`, which are (..., 3) metres in the lidar's frame. NaN and zero points are left out.

        Further columns, such as intensity, are ignored. `seconds` (...) is each point's time after
        `stamp_ns`. With it, the gateway corrects the cloud for the robot's motion during the sweep.
        """
        array = np.asarray(points)
        if array.ndim < 2 or array.shape[-1] < 3 or array.dtype.kind not in "fiu":
            raise InvalidInputError(
                f"a cloud is numbers of the shape (points, 3), and not {array.dtype} of {array.shape}"
            )
        limits.at_most(limits.CLOUD_POINTS, array[..., 0].size, "points in a cloud")
        if seconds is not None and np.shape(seconds) != array.shape[:-1]:
            raise InvalidInputError(
                f"the times have the shape {np.shape(seconds)}, and not {array.shape[:-1]}"
            )
        times = None if seconds is None else np.asarray(seconds, np.float64).reshape(-1)
        return self._reduce(stamp_ns, [array[..., axis].reshape(-1) for axis in range(3)], times)

    def scan_from_ros(self, cloud: Any) -> Scan:
        """Reduce a `sensor_msgs/PointCloud2` of ROS 1 or ROS 2. The scan has the stamp of its header."""
        stamp = cloud.header.stamp
        seconds, nanoseconds = (
            (stamp.sec, stamp.nanosec) if hasattr(stamp, "sec") else (stamp.secs, stamp.nsecs)
        )
        stamp_ns = int(seconds) * 10**9 + int(nanoseconds)
        return self._reduce(stamp_ns, fields.coordinates(cloud), fields.seconds_after_stamp(cloud, stamp_ns))

    # NaN and infinity are usual in a cloud. They fail every comparison, and so are left out.
    @np.errstate(invalid="ignore", over="ignore")
    def _reduce(self, stamp_ns: int, xyz: list[NDArray[Any]], seconds: NDArray[np.float64] | None) -> Scan:
        mount = Transform.from_proto((self.mount or Transform()).to_proto(), "the mount")
        rotation = replace(mount, x=0.0, y=0.0, z=0.0)
        own = np.array(xyz, np.float32)
        # `einsum` stays on one thread, where a matrix product would wake those of BLAS.
        x, y, z = level = np.einsum("ij,ik->jk", rotation.axes.astype(np.float32), own)
        ranges = np.sqrt(x * x + y * y)
        returns = np.flatnonzero((ranges >= self._config.min_range_m) & (ranges < np.inf))

        floor = Floor(0.0, 0.0, mount.z)
        if len(returns):
            sample = returns[_sample(len(returns))]
            if (median := np.median(ranges[sample])) > _MAX_MEDIAN_M:
                raise InvalidInputError(
                    f"the cloud's median distance is {median:.0f}, which cannot be metres from the lidar; "
                    "make its driver publish metres, in the lidar's frame"
                )
            self._widen_view(own[:, sample])
            floor = self._floor(level[:, sample], mount)

        # A point's layer is the whole part of this number.
        heights = z - floor.slope_x * x - floor.slope_y * y + (floor.lidar_height_m - _BOTTOM_M)
        heights /= _THICKNESS_M
        is_in_reach = (ranges >= self._config.min_range_m) & (ranges < MAX_RANGE_M)
        kept = np.flatnonzero(is_in_reach & (heights >= 0) & (heights < _LAYERS))
        beams = ((np.arctan2(y[kept], x[kept]) + math.pi) / _STEP).astype(np.intp).clip(0, _BEAMS - 1)
        ticks = None
        if seconds is not None:
            ticks = np.rint(seconds[kept] / TIME_UNIT_S).clip(-127, 127).astype(np.int32)
        cells = heights[kept].astype(np.intp) * _BEAMS + beams
        layers = Layers(
            *nearest_returns((_LAYERS, _BEAMS), cells, ranges[kept], ticks),
            self._view(rotation, floor),
            _BOTTOM_M,
            _THICKNESS_M,
            floor.lidar_height_m,
            rotation.inverse(),
            self.base_frame,
        )
        # A cloud with no return at all is a dead lidar's, which NaN says (REP 117).
        obstacles = obstacle_ranges(layers) if len(returns) else np.full(_BEAMS, np.nan, np.float32)
        angles = _FIRST_ANGLE, -_FIRST_ANGLE, _STEP
        return Scan(stamp_ns, obstacles, *angles, 0.0, MAX_RANGE_M, self.sensor, layers=layers)

    def _floor(self, sample: NDArray[np.float32], mount: Transform) -> Floor:
        """Return the floor in this cloud. Failing that, it is level, as last seen or as the mount says."""
        config = self._config
        heights_m = mount.z - config.floor_above_mount_m, mount.z + config.floor_below_mount_m
        if floor := find_floor(sample, heights_m if self.mount else config.unknown_heights_m, config.floor):
            self._floor_z = mount.z - floor.lidar_height_m
            return floor
        if self._floor_z is None and not self.mount:
            raise InvalidInputError(
                "the lidar has no mount, and its cloud shows no level floor, so heights are not known; "
                "publish its mount on tf, or give its `mount` in a --rig file or to CloudReducer"
            )
        return Floor(0.0, 0.0, mount.z - (self._floor_z or 0.0))

    def _widen_view(self, own: NDArray[np.float32]) -> None:
        """Learn the vertical field of view from points (3, n) in the lidar's frame. No message states it."""
        sines = own[2] / np.linalg.norm(own, axis=0)
        self._sines = np.array([min(self._sines[0], sines.min()), max(self._sines[1], sines.max())])

    def _view(self, rotation: Transform, floor: Floor) -> NDArray[np.float16]:
        """Return `Layers.view`. The field of view is the band between two cones about the lidar's z axis."""
        axis, sines = np.array(rotation.rotate(0, 0, 1)), self._sines
        if axis[2] < 0:
            axis, sines = -axis, -sines[::-1]
        cos, sin = np.cos(_ANGLES), np.sin(_ANGLES)
        # A ray at the elevation e lies on a cone if lean * cos(e) + axis_z * sin(e) equals the cone's sine.
        lean = axis[0] * cos + axis[1] * sin
        on_cones = np.arcsin((sines[:, None] / (np.hypot(lean, axis[2]) + 1e-9)).clip(-1, 1))
        elevations = on_cones - np.arctan2(lean, axis[2]) - (floor.slope_x * cos + floor.slope_y * sin)
        return np.asarray(elevations.clip(-1.5, 1.5), np.float16)


def obstacle_ranges(layers: Layers) -> NDArray[np.float32]:
    """Return the `Scan.ranges` that go with these layers: the nearest thing that is in a person's way."""
    return layers.nearest(*_OBSTACLE_HEIGHTS_M)


@lru_cache(maxsize=1)
def _fractions() -> NDArray[np.float64]:
    return np.sort(np.random.default_rng(0).random(_SAMPLE_SIZE))


def _sample(count: int) -> NDArray[np.intp]:
    """Return indices below `count` with no regular step, which could fall on one of the lidar's rings."""
    return np.arange(count) if count <= _SAMPLE_SIZE else (_fractions() * count).astype(np.intp)
