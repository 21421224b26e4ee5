"""Tests labelled sets, `whowhere train detector` and `whowhere evaluate detector`."""

import numpy as np
import PIL.Image
import pytest
import torch

from support.helpers import json_lines, succeed
from whowhere import InvalidInputError, SensorKind
from whowhere_services.detector.models import DETR
from whowhere_services.detector.networks.architecture import backbone_of, network, resnet50
from whowhere_services.runtime.models.fetch import weights_of
from whowhere_services.runtime.models.registry import OnnxRuntime
from whowhere_training.datasets.detection import read_set
from whowhere_training.detector.layers import Head, TorchGraph
from whowhere_training.detector.scenes import scene
from whowhere_training.detector.train import train

LABELS = "frame,recording,split,present\n"
BOXES = "frame,x0,y0,x1,y1\n"


@pytest.fixture(scope="module")
def scenes():
    # The shipped weights were not trained on these seeds.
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
