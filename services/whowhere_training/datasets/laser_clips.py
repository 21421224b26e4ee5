"""Reads labelled laser recordings from .npz files. docs/methods/tracking.md gives the format."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from whowhere.errors import InvalidInputError
from whowhere.geometry import Floats, Transform
from whowhere.readings import Scan
from whowhere.tracker import PlacedScan
from whowhere_services.common.pose2d import Flags, Points

# Each of these arrays is a table with this many columns.
_TABLES = {"people": 4, "ignore": 3, "odom": 3}


@dataclass(frozen=True)
class Clip:
    """Holds a sequence of scans with their labels, which are in the scanner's frame.

    Units are metres, radians and seconds. `stamps` has the shape (scans,), and `ranges` (scans, beams).
    """

    stamps: Floats
    ranges: Floats
    angle_min: float
    angle_increment: float
    range_min: float = 0.0
    range_max: float = math.inf
    odom: Floats | None = None
    """Each row has the scanner's x, y and yaw at one scan, in the odometry frame."""
    people: Floats = field(default_factory=lambda: np.empty((0, 4)))
    """Each row has a scan's index, a person's id or -1, and their x and y."""
    ignore: Floats = field(default_factory=lambda: np.empty((0, 3)))
    """Each row has a scan's index, and the x and y of a spot where there may or may not be a person."""
    region: tuple[float, float, float] = (-math.pi, math.pi, math.inf)
    """Labels exist only between these two bearings, and up to this range."""
    complete: bool = True
    """This is false if some people have no label."""
    labelled: Flags | None = None
    """This says for each scan whether it has labels. None means that all have."""
    label_source: str = "hand"
    height: float = 0.0
    """The scanner is mounted this high above the floor."""

    @classmethod
    def load(cls, path: Path) -> "Clip":
        """Read and check a file. Beams that run clockwise are reversed."""
        try:
            with np.load(path) as file:
                arrays = {name: file[name] for name in cls.__dataclass_fields__ if name in file}
            clip = cls(**{name: array if array.ndim else array.item() for name, array in arrays.items()})
        except OSError as error:
            raise InvalidInputError(f"{path}: {error.strerror}") from None
        except (ValueError, TypeError, EOFError, BadZipFile):
            raise InvalidInputError(
                f"{path} is not a .npz file with stamps, ranges, angle_min and angle_increment"
            ) from None
        scans = np.size(clip.stamps)
        tables = all(arrays[name].shape[1:] == (wide,) for name, wide in _TABLES.items() if name in arrays)
        rows = all(
            arrays[name].shape[:1] == (scans,) for name in ("ranges", "odom", "labelled") if name in arrays
        )
        if not (scans and tables and rows and np.ndim(clip.ranges) == 2 and np.size(clip.region) == 3):
            raise InvalidInputError(f"{path}: its arrays' shapes do not fit {scans} scans")
        if not 0 < abs(clip.angle_increment) < 1 or not np.isfinite(clip.stamps).all():
            raise InvalidInputError(f"{path} needs finite stamps, and an angle_increment in radians")
        if clip.angle_increment < 0:
            first, step = float(clip.angles[-1]), -clip.angle_increment
            return replace(clip, ranges=clip.ranges[:, ::-1], angle_min=first, angle_increment=step)
        return clip

    @property
    def angles(self) -> Floats:
        return self.angle_min + self.angle_increment * np.arange(self.ranges.shape[1], dtype=float)

    def scans(self) -> Iterator[PlacedScan]:
        """Yield the scans as the tracker takes them, with stamps that start at 0."""
        stamps_ns = np.rint((self.stamps - self.stamps[0]) * 1e9).astype(int).tolist()
        geometry = (
            self.angle_min,
            float(self.angles[-1]),
            self.angle_increment,
            self.range_min,
            self.range_max,
        )
        poses = np.zeros((len(stamps_ns), 3)) if self.odom is None else self.odom
        for stamp_ns, ranges, (x, y, yaw) in zip(stamps_ns, self.ranges, poses.tolist(), strict=True):
            scan, laser = Scan(stamp_ns, ranges, *geometry), Transform.planar(x, y, yaw, self.height)
            if self.odom is None:
                yield PlacedScan(scan, scan.sensor, laser, frame_is_on_robot=True)
            else:
                yield PlacedScan(scan, "odom", laser)

    def has_truth(self, scan: int) -> bool:
        """Return whether a scan has labels, or belongs to a recording that is unlabelled clutter."""
        return self.labelled is None or self.label_source == "none" or bool(self.labelled[scan])

    def in_region(self, positions: Points) -> Flags:
        """Return for each position in the scanner's frame whether it lies in the labelled region."""
        bearings = np.angle(positions)
        return (
            (bearings >= self.region[0])
            & (bearings <= self.region[1])
            & (np.abs(positions) <= self.region[2])
        )

    def part(self, start: int, count: int) -> "Clip":
        """Return `count` scans from the index `start` on, with their labels."""

        def labels(table: Floats) -> Floats:
            rows = table[(table[:, 0] >= start) & (table[:, 0] < start + count)]
            rows[:, 0] -= start
            return rows

        scans = slice(start, start + count)
        return replace(
            self,
            stamps=self.stamps[scans],
            ranges=self.ranges[scans],
            odom=None if self.odom is None else self.odom[scans],
            labelled=None if self.labelled is None else self.labelled[scans],
            people=labels(self.people),
            ignore=labels(self.ignore),
        )


def positions_in(table: Floats, scan: int) -> Points:
    """Return the positions, as x + iy, that a clip's `people` or `ignore` has for one scan."""
    rows = table[table[:, 0] == scan]
    return np.asarray(rows[:, -2] + 1j * rows[:, -1])
