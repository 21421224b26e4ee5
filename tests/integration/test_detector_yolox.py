"""Tests `detector.yolo` with the published YOLOX-nano, on real photographs and through the real service."""

import hashlib

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from support.helpers import json_lines, succeed
from whowhere_services.runtime.models import registry

SHA256 = "e8af074932d4ed7e232278e3055cefcdea3edf178874a3694ae292649fb464dd"


@pytest.fixture
def yolox_nano():
    path = registry.folder() / "yolox_nano.onnx"
    if not path.is_file():
        pytest.skip(f"the published YOLOX-nano is not at {path}")
    if hashlib.sha256(path.read_bytes()).hexdigest() != SHA256:
        pytest.skip(f"{path} is not the export of YOLOX-nano that the figures were measured with")
    return path


def figures(folder, model):
    (line,) = json_lines(succeed("evaluate", "detector", folder, "--set", f"detector.yolo={model}", "--json"))
    return line


def with_decoding(model):
    """Return the model with nodes that turn its cells into pixels, as an export with decoding has."""
    strides = np.concatenate([np.full((416 // each) ** 2, each) for each in (8, 16, 32)])[:, None]
    corners = np.vstack([np.indices((416 // each,) * 2)[::-1].reshape(2, -1).T for each in (8, 16, 32)])
    constants = {"strides": np.float32(strides), "corners": np.float32(corners)}
    model.graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in constants.items())
    model.graph.node.extend(
        [
            helper.make_node("Split", ["output"], ["offsets", "logs", "scores"], axis=2, split=[2, 2, 81]),
            helper.make_node("Add", ["offsets", "corners"], ["middles_in_cells"]),
            helper.make_node("Mul", ["middles_in_cells", "strides"], ["middles"]),
            helper.make_node("Exp", ["logs"], ["sizes_in_cells"]),
            helper.make_node("Mul", ["sizes_in_cells", "strides"], ["sizes"]),
            helper.make_node("Concat", ["middles", "sizes", "scores"], ["decoded"], axis=2),
        ]
    )
    model.graph.output[0].name = "decoded"
    return model


def test_yolox_nano_finds_the_people_in_photographs(yolox_nano, shared):
    assert figures(shared / "fusion/photos", yolox_nano)["ap50"] == pytest.approx(80.6, abs=0.5)


def test_yolox_nano_gives_the_same_figures_if_it_decodes_its_own_boxes(yolox_nano, shared, tmp_path):
    onnx.save(with_decoding(onnx.load(yolox_nano)), tmp_path / "decoding.onnx")
    streets = shared / "fusion/pennfudan"
    assert figures(streets, tmp_path / "decoding.onnx") == figures(streets, yolox_nano)
