"""Holds the network of the learned detector, which scores each anchor and votes for the person's centre."""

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
# This must be raised whenever the inputs change, so that older weights are refused.
_FORMAT = 1

# The values below define the inputs of the trained network, so they are not tunable.

# A window samples the scan at these distances to the left of its anchor. They are densest in the middle.
_EVEN_STEPS = np.linspace(-1, 1, 55, dtype=np.float32)
_WINDOW_OFFSETS_M = 0.36 * _EVEN_STEPS + 0.5 * _EVEN_STEPS**3 + 0.64 * _EVEN_STEPS**11
# Depths are squashed into the range from -1 to 1, and this one becomes 0.5.
_DEPTH_SCALE_M = 0.2
# A scanner that is mounted higher than this sees waists instead of legs.
_WAIST_HEIGHT_M = 0.7
# These two are typical values, at which their inputs are 0.
_TYPICAL_BEAM_SPACING_M = 0.02
_TYPICAL_ANCHOR_COUNT = 60

# These are the columns of the input.
DEPTHS = slice(0, 55)
_FREE_SPACE = slice(55, 58)
_MOVED_FRACTION = slice(58, 61)
_VACATED = 61
_SELF_HIT = 62
_BEAM_SPACING = 63
_ANCHOR_COUNT = 64
_IS_WAIST_HIGH = 65
INPUT_SIZE = 66


def network_inputs(scan: PolarScan, history: HistoryFeatures) -> Floats32:
    """Return the input for each anchor, with the shape (anchors, INPUT_SIZE).

    Most of it is a window of depths relative to the anchor. The window has a fixed width in metres, so a
    person looks the same at any range and angular resolution.
    """
    ranges = scan.ranges.astype(np.float32)
    anchor_ranges = ranges[scan.anchors, None]
    offsets = np.arctan(_WINDOW_OFFSETS_M / anchor_ranges) * np.float32(1 / scan.step)
    # The beams index the middle one of three copies of the circle, so that a window can cross its ends.
    beams = (offsets + (scan.anchors[:, None] + (len(ranges) + 0.5)).astype(np.float32)).astype(np.intp)
    depths = np.concatenate([ranges] * 3).take(beams, mode="clip")
    depths -= anchor_ranges
    inputs = np.empty((len(anchor_ranges), INPUT_SIZE), np.float32)
    inputs[:, DEPTHS] = depths / (np.abs(depths) + _DEPTH_SCALE_M)
    free_space = history.free_space
    inputs[:, _FREE_SPACE] = free_space.T
    inputs[:, _VACATED] = history.vacated
    inputs[:, _SELF_HIT] = history.self_hit
    # If much of the scan seems to have moved, the alignment may be wrong.
    inputs[:, _MOVED_FRACTION] = [
        np.count_nonzero(row > 0) / (np.count_nonzero(row) + 1) for row in free_space
    ]
    inputs[:, _BEAM_SPACING] = np.log(anchor_ranges[:, 0] * (scan.step / _TYPICAL_BEAM_SPACING_M)) / 2
    inputs[:, _ANCHOR_COUNT] = math.log((len(anchor_ranges) + 1) / _TYPICAL_ANCHOR_COUNT) / 2
    inputs[:, _IS_WAIST_HIGH] = scan.height > _WAIST_HEIGHT_M
    return inputs


@dataclass(frozen=True)
class LegNetwork:
    """Is a multilayer perceptron with ReLU activations, and a logistic regression that calibrates it."""

    layers: Sequence[tuple[Floats32, Floats32]]
    """Each has its weights (inputs, outputs) and its biases (outputs,)."""
    calibration: Floats
    """These are three weights and a bias, which turn the features of a cluster of votes into log-odds."""

    @classmethod
    def load(cls, path: Path = SHIPPED_WEIGHTS) -> "LegNetwork":
        """Read a file that `save` wrote."""
        try:
            with np.load(path) as file:
                if file["format"] != _FORMAT:
                    raise InvalidInputError(f"{path} is for another release; run `whowhere train laser`")
                indices = takewhile(lambda index: f"weights{index}" in file, count())
                layers = [(file[f"weights{k}"].astype("f4"), file[f"biases{k}"]) for k in indices]
                return cls(layers, file["calibration"])
        except OSError as error:
            raise InvalidInputError(f"{path}: {error.strerror}") from None
        except (ValueError, KeyError, TypeError, EOFError, BadZipFile):
            raise InvalidInputError(f"{path} is not a file that `whowhere train laser` wrote") from None

    def save(self, path: Path) -> None:
        """Write a .npz file. The weights are stored as 16-bit floats."""
        arrays: dict[str, Any] = {"format": _FORMAT, "calibration": self.calibration}
        for index, (weights, biases) in enumerate(self.layers):
            arrays |= {f"weights{index}": weights.astype("f2"), f"biases{index}": biases}
        with path.open("wb") as file:
            np.savez_compressed(file, **arrays)

    def __call__(self, inputs: Floats32) -> Floats32:
        """Return a row (anchors, 3) for each input: log-odds, and metres along and across the beam.

        The log-odds are those that the anchor lies on a person. The two offsets lead to the person's centre.
        """
        values = inputs
        for index, (weights, biases) in enumerate(self.layers):
            if index:
                np.maximum(values, 0, out=values)
            values = values @ weights
            values += biases
        return values

    def calibrated_log_odds(self, features: Floats) -> Floats:
        """Return the log-odds that each cluster of votes is a person, from its features (clusters, 3)."""
        return np.asarray(features @ self.calibration[:-1] + self.calibration[-1])
