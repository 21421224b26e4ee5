"""The learned detector: a small network looks around each anchor, and votes for the person's centre."""

import math
from collections.abc import Sequence
from itertools import count, takewhile
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np

from whowhere.errors import InvalidInputError
from whowhere.geometry import Floats
from whowhere_services.tracker.history import Past
from whowhere_services.tracker.planar import Points, Singles
from whowhere_services.tracker.sweep import Sweep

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
_TRAIL, _SPACING, _CLUTTER, _HIGH, FEATURES = range(61, 66)

_WEAKEST_VOTE = -2.5
_MOST_VOTES = 800
# Metres.
_VOTE_SPREAD = 0.15
_CLOSEST_PEOPLE = 0.38


class Found(NamedTuple):
    """Possible people, their log-odds, and from 0 to 1 how much of each has come into free space."""

    places: Points
    odds: Floats
    moving: Floats


def features(sweep: Sweep, past: Past) -> Singles:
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
    rows[:, _VERDICTS], rows[:, _TRAIL] = verdicts.T, past.trails
    # Where much seems to have moved, the alignment may be wrong.
    rows[:, _UNREST] = (verdicts > 0).sum(axis=1) / ((verdicts != 0).sum(axis=1) + 1)
    rows[:, _SPACING] = np.log(own[:, 0] * (sweep.step / 0.02)) / 2
    rows[:, _CLUTTER] = math.log((len(own) + 1) / 60) / 2
    rows[:, _HIGH] = sweep.height > _WAIST_HIGH
    return rows


class Network:
    """Dense layers with ReLU between. It gives log-odds, and the way to than offset along and across the beam."""

    def __init__(self, layers: Sequence[tuple[Singles, Singles]]) -> None:
        self.layers = layers

    @classmethod
    def load(cls, path: Path = SHIPPED) -> "Network":
        try:
            with np.load(path) as file:
                if file["format"] != _FORMAT:
                    raise InvalidInputError(f"{path} is for another release; run `whowhere train laser`")
                depth = takewhile(lambda index: f"weights{index}" in file, count())
                return cls([(file[f"weights{k}"].astype("f4"), file[f"biases{k}"]) for k in depth])
        except (OSError, ValueError, KeyError, TypeError, EOFError, BadZipFile):
            raise InvalidInputError(f"{path} is not a file that `whowhere train laser` wrote") from None

    def save(self, path: Path) -> None:
        arrays = {"format": np.array(_FORMAT)}
        for index, (weights, biases) in enumerate(self.layers):
            arrays |= {f"weights{index}": weights.astype("f2"), f"biases{index}": biases}
        with path.open("wb") as file:
            np.savez_compressed(file, allow_pickle=False, **arrays)

    def __call__(self, rows: Singles) -> Singles:
        for index, (weights, biases) in enumerate(self.layers):
            rows = (np.maximum(rows, 0, out=rows) if index else rows) @ weights
            rows += biases
        return rows


def elect(points: Points, outputs: Singles, verdicts: Floats) -> Found:
    """People are where votes gather. `points` are the anchors, and the result is in their axes."""
    voters = (outputs[:, 0] > _WEAKEST_VOTE).nonzero()[0]
    if len(voters) > _MOST_VOTES:
        voters = outputs[:, 0].argsort()[-_MOST_VOTES:]
    odds, along, across = outputs[voters].T.astype(float)
    points = points[voters]
    votes = points + (along + 1j * across) * points / np.abs(points)
    apart = np.abs(votes[:, None] - votes)
    shares = np.exp(np.minimum(apart / _VOTE_SPREAD, 8) ** 2 / -2) / (1 + np.exp(-odds))
    # The index breaks ties.
    support = shares.sum(axis=1) + 1e-9 * voters
    wins = ((apart < _CLOSEST_PEOPLE) * support).max(axis=1, initial=0) <= support
    shares = shares[wins] / support[wins, None]
    return Found(shares @ votes, shares @ odds, shares @ (verdicts[:2, voters].max(axis=0) > 0))
