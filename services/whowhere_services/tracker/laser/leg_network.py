"""The learned detector: a small network looks around each anchor, and votes for the person's centre."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count, takewhile
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from whowhere.errors import InvalidInputError
from whowhere.geometry import Floats
from whowhere_services.common.pose2d import Floats32
from whowhere_services.tracker.laser.polar_scan import PolarScan
from whowhere_services.tracker.laser.scan_history import HistoryFeatures

SHIPPED_WEIGHTS = Path(__file__).with_name("laser.npz")
# Raised whenever the features change, so that older weights are refused.
_FORMAT = 1

# Metres to the left of the anchor at which a window samples the scan: densest in the middle.
_EVEN = np.linspace(-1, 1, 55, dtype=np.float32)
_ACROSS = 0.36 * _EVEN + 0.5 * _EVEN**3 + 0.64 * _EVEN**11
_DEPTH_SCALE = 0.2
_WAIST_HIGH = 0.7
# The columns of the features.
DEPTHS, _VERDICTS, _UNREST = slice(0, 55), slice(55, 58), slice(58, 61)
_TRAIL, _RIDING, _SPACING, _CLUTTER, _HIGH, FEATURES = range(61, 67)


def features(polar_scan: PolarScan, past: HistoryFeatures) -> Floats32:
    """A row for each anchor. Windows have a fixed width in metres, whatever the range and resolution."""
    ranges = polar_scan.ranges.astype(np.float32)
    own = ranges[polar_scan.anchors, None]
    ring = len(ranges)
    offsets = np.arctan(_ACROSS / own) * np.float32(1 / polar_scan.step)
    beams = (offsets + (polar_scan.anchors[:, None] + (ring + 0.5)).astype(np.float32)).astype(np.intp)
    depths = np.concatenate([ranges] * 3).take(beams) - own
    rows = np.empty((len(own), FEATURES), np.float32)
    rows[:, DEPTHS] = depths / (np.abs(depths) + _DEPTH_SCALE)
    free_space = past.free_space
    rows[:, _VERDICTS], rows[:, _TRAIL], rows[:, _RIDING] = free_space.T, past.vacated, past.self_hit
    # Where much seems to have moved, the alignment may be wrong.
    rows[:, _UNREST] = (free_space > 0).sum(axis=1) / ((free_space != 0).sum(axis=1) + 1)
    rows[:, _SPACING] = np.log(own[:, 0] * (polar_scan.step / 0.02)) / 2
    rows[:, _CLUTTER] = math.log((len(own) + 1) / 60) / 2
    rows[:, _HIGH] = polar_scan.height > _WAIST_HIGH
    return rows


@dataclass(frozen=True)
class LegNetwork:
    """Dense layers with ReLU between. It gives log-odds, and an offset along and across the beam."""

    layers: Sequence[tuple[Floats32, Floats32]]
    calibration: Floats
    """Weights for an clusters person's measures, and last a bias, that give their log-odds."""

    @classmethod
    def load(cls, path: Path = SHIPPED_WEIGHTS) -> "LegNetwork":
        try:
            with np.load(path) as file:
                if file["format"] != _FORMAT:
                    raise InvalidInputError(f"{path} is for another release; run `whowhere train laser`")
                depth = takewhile(lambda index: f"weights{index}" in file, count())
                layers = [(file[f"weights{k}"].astype("f4"), file[f"biases{k}"]) for k in depth]
                return cls(layers, file["calibration"])
        except OSError as error:
            raise InvalidInputError(f"{path}: {error.strerror}") from None
        except (ValueError, KeyError, TypeError, EOFError, BadZipFile):
            raise InvalidInputError(f"{path} is not a file that `whowhere train laser` wrote") from None

    def save(self, path: Path) -> None:
        arrays: dict[str, Any] = {"format": _FORMAT, "calibration": self.calibration}
        for index, (weights, biases) in enumerate(self.layers):
            arrays |= {f"weights{index}": weights.astype("f2"), f"biases{index}": biases}
        with path.open("wb") as file:
            np.savez_compressed(file, **arrays)

    def __call__(self, rows: Floats32) -> Floats32:
        for index, (weights, biases) in enumerate(self.layers):
            rows = (np.maximum(rows, 0, out=rows) if index else rows) @ weights
            rows += biases
        return rows

    def odds(self, measures: Floats) -> Floats:
        return np.asarray(measures @ self.calibration[:-1] + self.calibration[-1])
