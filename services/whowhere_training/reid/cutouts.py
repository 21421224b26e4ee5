"""Segments people from plain backgrounds, with no labelled masks."""

from collections.abc import Sequence

import cv2
import numpy as np

from whowhere.errors import InvalidInputError
from whowhere.images import Rgb
from whowhere_services.identity.recognition.body_parts.backbone import resnet18
from whowhere_services.identity.recognition.body_parts.preprocessing import (
    HEIGHT,
    WIDTH,
    resized,
    stretch_contrast,
)
from whowhere_services.runtime.models.onnx_graph import INPUT, Graph
from whowhere_services.runtime.models.registry import OnnxRuntime
from whowhere_services.runtime.models.resnet import Convolutions
from whowhere_training.reid.synthetic_people import Cutout, Floats, Labels

# The regression works on a grid of this many columns and rows.
_COARSE = WIDTH // 4, HEIGHT // 4
_MAX_FIRST_PASS_CROPS = 300
_RIDGE = 10
# A predicted share of foreground below the first edge gives the first seed, and so on.
_SEEDS = np.array([cv2.GC_BGD, cv2.GC_PR_BGD, cv2.GC_PR_FGD, cv2.GC_FGD], np.uint8)
_SEED_EDGES = (0.2, 0.42, 0.62)


def _grab_cut(crop: Rgb, seeds: Labels) -> Labels:
    """Run one iteration of GrabCut from these seeds, and return a mask that is 1 on the person."""
    cv2.setRNGSeed(0)
    marks = seeds.copy()
    cv2.grabCut(crop, marks, (0, 0, 0, 0), np.zeros((1, 65)), np.zeros((1, 65)), 1, cv2.GC_INIT_WITH_MASK)
    return np.isin(marks, (cv2.GC_FGD, cv2.GC_PR_FGD)).astype(np.uint8)


def _upright_figure() -> Labels:
    """Return GrabCut seeds for a typical crop: a rounded figure, whose torso is surely the person."""
    y, x = np.mgrid[:HEIGHT, :WIDTH]
    inside = ((x - WIDTH / 2) / 19) ** 4 + ((y - HEIGHT / 2) / 58) ** 4 < 1
    seeds = np.where(inside, cv2.GC_PR_FGD, cv2.GC_PR_BGD).astype(np.uint8)
    seeds[:, :2] = seeds[:, -2:] = seeds[:2] = seeds[-1] = seeds[:14, :14] = seeds[:14, -14:] = cv2.GC_BGD
    seeds[30:62, 28:36] = cv2.GC_FGD
    return seeds


def cut_out(people: Sequence[Sequence[Rgb]], pretrained: Convolutions) -> list[list[Cutout]]:
    """Return each crop with a mask of its person, in two passes.

    The first pass runs GrabCut from fixed seeds. Its plausible masks train a ridge regression from the
    backbone's features to each cell's share of foreground. The second pass runs GrabCut on every crop, with
    seeds from that regression.
    """
    graph = Graph()
    session = OnnxRuntime().open(graph.model(resnet18(graph, pretrained, layers=3)).SerializeToString())

    def cells(crop: Rgb) -> Floats:
        maps = session.run(None, {INPUT: crop[None]})
        planes = [cv2.resize(plane, _COARSE) for layer in maps for plane in layer[0]]
        return np.sqrt([*planes, np.ones_like(planes[0])], dtype=np.float32).reshape(len(planes) + 1, -1).T

    crops = [[stretch_contrast(resized(crop)) for crop in own] for own in people]
    everybody = [crop for own in crops for crop in own]
    inputs, targets = [], []
    for crop in everybody[:: 1 + len(everybody) // _MAX_FIRST_PASS_CROPS]:
        mask = _grab_cut(crop, _upright_figure())
        # A plausible mask reaches from the head to the feet, and covers a usual share of the crop.
        if mask[12:-12].any(axis=1).all() and 0.25 < mask.mean() < 0.55:
            inputs.append(cells(crop))
            targets.append(cv2.resize(mask.astype(np.float32), _COARSE, interpolation=cv2.INTER_AREA).ravel())
    if not inputs:
        raise InvalidInputError("no crop shows a whole, upright person before a plain background")
    x, y = np.concatenate(inputs), np.concatenate(targets)
    weights = np.linalg.solve(x.T @ x + _RIDGE * np.eye(x.shape[1]), x.T @ y)

    def cut(crop: Rgb) -> Cutout:
        share = cv2.resize((cells(crop) @ weights).reshape(_COARSE[::-1]), (WIDTH, HEIGHT))
        seeds = _SEEDS[np.digitize(share, _SEED_EDGES)]
        # GrabCut needs seeds of both the background and the foreground.
        seeds[0], seeds[HEIGHT // 3, 28:36] = cv2.GC_BGD, cv2.GC_FGD
        return Cutout(crop, _grab_cut(crop, seeds))

    return [[cut(crop) for crop in own] for own in crops]
