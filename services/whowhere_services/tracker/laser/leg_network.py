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
from whowhere_services.common.pose2d import Singles
from whowhere_services.tracker.laser.polar_scan import PolarScan
from whowhere_services.tracker.laser.scan_history import Past

SHIPPED = Path(__file__).with_name("laser.npz")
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


def features(sweep: PolarScan, past: Past) -> Singles:
    """A row for each anchor. Windows have a fixed width in metres, whatever the range and resolution."""
    ranges = sweep.ranges.astype(np.float32)
    own = ranges[sweep.anchors, None]
    ring = len(ranges)
    offsets = np.arctan(_ACROSS / own) * np.float32(1 / sweep.step)
    beams = (offsets + (sweep.anchors[:, None] + (ring + 0.5)).astype(np.float32)).astype(np.intp)
    depths = np.concatenate([ranges] * 3).take(beams) - own
    rows = np.empty((len(own), FEATURES), np.float32)
    rows[:, DEPTHS] = depths / (np.abs(depths) + _DEPTH_SCALE)
    verdicts = past.verdicts
    rows[:, _VERDICTS], rows[:, _TRAIL], rows[:, _RIDING] = verdicts.T, past.trails, past.riding
    # Where much seems to have moved, the alignment may be wrong.
    rows[:, _UNREST] = (verdicts > 0).sum(axis=1) / ((verdicts != 0).sum(axis=1) + 1)
    rows[:, _SPACING] = np.log(own[:, 0] * (sweep.step / 0.02)) / 2
    rows[:, _CLUTTER] = math.log((len(own) + 1) / 60) / 2
    rows[:, _HIGH] = sweep.height > _WAIST_HIGH
    return rows


@dataclass(frozen=True)
class LegNetwork:
    """Dense layers with ReLU between. It gives log-odds, and an offset along and across the beam."""

    layers: Sequence[tuple[Singles, Singles]]
    calibration: Floats
    """Weights for an elected person's measures, and last a bias, that give their log-odds."""

    @classmethod
    def load(cls, path: Path = SHIPPED) -> "LegNetwork":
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

    def __call__(self, rows: Singles) -> Singles:
        for index, (weights, biases) in enumerate(self.layers):
            rows = (np.maximum(rows, 0, out=rows) if index else rows) @ weights
            rows += biases
        return rows

    def odds(self, measures: Floats) -> Floats:
        return np.asarray(measures @ self.calibration[:-1] + self.calibration[-1])
