"""Labelled sets, `train detector` and `evaluate detector`."""

import numpy as np
import PIL.Image
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from support.helpers import json_lines, succeed
from whowhere import InvalidInputError, SensorKind
from whowhere_services.detector.boxes import ScoredBoxes
from whowhere_services.detector.models import DETR
from whowhere_services.detector.networks.architecture import backbone_of, network, resnet50
from whowhere_services.runtime.models.fetch import weights_of
from whowhere_services.runtime.models.registry import OnnxRuntime
from whowhere_training.datasets.detection import read_set
from whowhere_training.datasets.labelled_images import LabelledImages
from whowhere_training.detector import losses
from whowhere_training.detector.augmentation import Example, random_crop
from whowhere_training.detector.layers import Head, TorchGraph
from whowhere_training.detector.pruning import Layer, StatisticsGraph, pruned
from whowhere_training.detector.scenes import scene
from whowhere_training.detector.train import train
from whowhere_training.evaluation import detection_metrics

LABELS = "frame,recording,split,present\n"
BOXES = "frame,x0,y0,x1,y1\n"


@pytest.fixture(scope="module")
def scenes():
    # Past those that the shipped weights learned from.
    return [scene(10**6 + seed) for seed in range(20)]


def saved(folder, scenes):
    labels, boxes = LABELS, BOXES
    (folder / "rgb").mkdir()
    for number, each in enumerate(scenes):
        PIL.Image.fromarray(each.images[SensorKind.COLOR]).save(folder / f"rgb/{number}.jpg")
        labels += f"{number},hall,,{len(each.boxes) > 0:d}\n"
        boxes += "".join(f"{number},{','.join(map(str, box))}\n" for box in each.boxes)
    (folder / "labels.csv").write_text(labels)
    (folder / "boxes.csv").write_text(boxes)
    return folder


def test_a_trained_network_is_served(tmp_path, scenes, capsys):
    with (saved(tmp_path, scenes) / "labels.csv").open("a") as labels:
        labels.write("unboxed,hall,train,1\n")
    PIL.Image.fromarray(scenes[0].images[SensorKind.COLOR]).save(tmp_path / "rgb/unboxed.png")
    train([tmp_path], (), tmp_path / "own.onnx", rounds=1, slim=1, scenes=2, seed=0)
    assert capsys.readouterr().err.count("round 1 of 1") == 2
    assert (tmp_path / "own.onnx").stat().st_size < 12e6
    setting = f"detector.network={tmp_path / 'own.onnx'}"
    (own,) = json_lines(succeed("evaluate", "detector", tmp_path, "--set", setting, "--json"))
    (shipped,) = json_lines(succeed("evaluate", "detector", tmp_path, "--json"))
    assert own["frames"] == 20
    assert own["ap50"] < 20 < 70 < shipped["ap50"]


def test_the_served_network_computes_what_was_trained(scenes):
    torch.manual_seed(0)
    detr, images = weights_of(DETR), scenes[0].images[SensorKind.COLOR][None, :96, :128].copy()
    graph = TorchGraph({"pixels": torch.tensor(images)})
    features = [graph.values[name] for name in resnet50(graph, backbone_of(detr))]
    head = Head(features)
    trained = head(features).detach().numpy()
    session = OnnxRuntime().open(network(detr, head.arrays()).SerializeToString())
    assert trained.std(axis=(2, 3)).min() > 0.02
    np.testing.assert_allclose(session.run(None, {"pixels": images})[0], trained, atol=0.005)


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


def test_a_spreadsheets_labels_read_as_the_plain_ones(tmp_path, scenes):
    plain = read_set(saved(tmp_path, scenes[:4]), "train")
    for name in ("labels.csv", "boxes.csv"):
        header, rows = (tmp_path / name).read_text().replace(",", ";").split("\n", 1)
        (tmp_path / name).write_text(f"\ufeffOffice\n{header.title()}\n\n{rows.replace('.', ',')}")
    again = read_set(tmp_path, "train")
    assert [(each.present, each.boxes.tolist()) for each in again] == [
        (each.present, each.boxes.tolist()) for each in plain
    ]


@pytest.mark.parametrize(
    ("labels", "boxes", "cause"),
    [
        ("0,hall,train,1\n", "0,1,1,9,9\n", "1 frames to train on, and 20 are the least"),
        (
            "".join(f"{k},hall,train,0\n" for k in range(20)),
            "other,1,1,9,9\n",
            "nobody is present in any frame",
        ),
        ("gone,hall,train,1\n", "0,1,1,9,9\n", "no color picture of the frame gone"),
        ("0,hall,train,0\n", "0,1,1,9,9\n", "has a box, but labels.csv says that nobody is there"),
        ("0,hall,train,maybe\n", "0,1,1,9,9\n", "line 2: present is 'maybe'"),
        ("0,hall,train,1\n", "0,9,1,1,9\n", "x1 and y1 must lie past"),
        ("0,hall,test,1\n", "0,1,1,9,9\n", "no labelled frames in the split 'train'"),
    ],
)
def test_a_set_that_cannot_teach_is_refused(tmp_path, scenes, labels, boxes, cause):
    (saved(tmp_path, scenes) / "labels.csv").write_text(LABELS + labels)
    (tmp_path / "boxes.csv").write_text(BOXES + boxes)
    with pytest.raises(InvalidInputError, match=cause):
        train([tmp_path], (), tmp_path / "own.onnx", rounds=1, slim=0, scenes=1, seed=0)
