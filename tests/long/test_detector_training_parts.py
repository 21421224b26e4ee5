"""Tests the pruning, the loss, the augmentation and the average precision, each on its own."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from whowhere_services.detector.boxes import ScoredBoxes
from whowhere_training.datasets.labelled_images import LabelledImages
from whowhere_training.detector import losses
from whowhere_training.detector.augmentation import Example, random_crop
from whowhere_training.detector.layers import TorchGraph
from whowhere_training.detector.pruning import Layer, StatisticsGraph, pruned
from whowhere_training.evaluation import detection_metrics


def test_pruning_takes_the_channels_that_others_stand_in_for_and_keeps_the_answer():
    torch.manual_seed(0)
    # Of 48 channels, 16 are copies at another scale and 16 are dead.
    first = torch.randn(16, 8, 3, 3)
    weights = {"wide": torch.cat([first, 0 * first, 3 * first]), "cells": torch.randn(5, 48, 3, 3)}
    layers = {
        name: Layer(weight, torch.zeros(len(weight)), *map(torch.arange, weight.shape[:2]))
        for name, weight in weights.items()
    }
    images, statistics = torch.randn(8, 8, 20, 20), StatisticsGraph()

    def answer(graph, layers):
        graph.values = {"input": images}
        return graph.values[
            graph.conv(
                "cells", graph.conv("wide", "input", *layers["wide"][:2]), *layers["cells"][:2], relu=False
            )
        ]

    whole = answer(statistics, layers)
    whole.backward(torch.randn_like(whole))
    slim = pruned(layers, statistics, max_cost=0)
    assert sorted((slim["wide"].outputs % 32).tolist()) == list(range(16))
    assert torch.equal(slim["cells"].inputs, slim["wide"].outputs)
    assert (answer(TorchGraph({}), slim) - whole).std() < 0.02 * whole.std()


def test_descending_the_loss_finds_the_box_and_leaves_an_ignored_place_alone():
    cells = torch.tensor([-2.0, 0.5, 0.5, 0.5, 0.5]).view(1, 5, 1, 1).repeat(1, 1, 8, 8).requires_grad_()
    truth = torch.tensor([[(4.0, 8, 30, 60, 1), (48, 0, 64, 16, 0), (0, 0, 0, 0, 0)]])
    optimiser = torch.optim.Adam([cells], 0.05)
    for _ in range(150):
        optimiser.zero_grad()
        losses.detection_loss(cells, truth).backward()
        optimiser.step()
    row, column = divmod(cells[0, 0].argmax().item(), 8)
    logit, *distances = cells[0, :, row, column].tolist()
    box = 8 * (np.array([column, row] * 2) + 0.5 + np.exp(distances) * (-1, -1, 1, 1))
    assert box.tolist() == pytest.approx([4, 8, 30, 60], abs=2)
    assert logit > 0
    assert cells[0, 0, 7, 7] < cells[0, 0, 0, 7] == -2


@given(st.integers(0, 10**6), st.floats(0.5, 2))
def test_a_box_follows_its_pixels_through_any_warp(seed, scale):
    rows, columns = np.indices((120, 160)) + 0.5
    oval = np.hypot((columns - 70) / 12, (rows - 60) / 40) < 1
    example = Example(oval.astype("u1"), np.array([(58.0, 20, 82, 100, 1)]))
    pixels, boxes = random_crop(example, (160, 120), scale, np.random.default_rng(seed), smooth=False)
    down, across = np.nonzero(pixels)
    if len(down) > 50:
        (x0, y0, x1, y1, _), slack = boxes[0], 3 * scale
        assert x0 - slack < across.min() <= across.max() < x1 + slack
        assert y0 - slack < down.min() <= down.max() < y1 + slack
        assert (x1 - x0) * (y1 - y0) < 3 * len(down)


def test_average_precision_counts_a_person_once_and_passes_over_crowds():
    one, two, crowd = (0, 0, 10, 20), (20, 0, 30, 20), (50, 0, 90, 40)
    frame = LabelledImages("", {}, True, np.array([one, two], float), np.array([crowd], float))
    found = ScoredBoxes(np.array([one, (60, 0, 70, 20), one, two], float), np.array([4.0, 3, 2, 1]))
    assert detection_metrics.average_precision([found], [frame]) == pytest.approx(100 * (1 + 2 / 3) / 2)
