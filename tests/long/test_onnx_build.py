"""The networks that are built as ONNX compute what their PyTorch originals compute."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from support.helpers import dressed
from whowhere_services.identity.models import RESNET18
from whowhere_services.identity.recognition.body_parts import onnx_build
from whowhere_services.identity.recognition.body_parts.backbone import resnet18
from whowhere_services.identity.recognition.body_parts.preprocessing import network_inputs
from whowhere_services.runtime.models.fetch import weights_of
from whowhere_services.runtime.models.onnx_graph import Graph
from whowhere_services.runtime.models.registry import Model, OnnxRuntime
from whowhere_services.runtime.models.resnet import folded
from whowhere_training.reid.network import CHANNELS, BodyPartsNetwork, pooled

IMAGES = network_inputs(dressed((40, 170, 70), (70, 80, 100)))


@pytest.fixture(scope="module")
def pretrained():
    return weights_of(RESNET18)


def outputs(model):
    return OnnxRuntime().open(model.SerializeToString()).run(None, {"pixels": IMAGES})


def test_folding_gives_what_convolution_and_batch_normalisation_give(pretrained):
    x, name, norm = torch.rand(1, 64, 5, 5), "layer2.0.downsample.0", "layer2.0.downsample.1"
    parts = (
        torch.tensor(pretrained[f"{norm}.{part}"])
        for part in ("running_mean", "running_var", "weight", "bias")
    )
    apart = functional.batch_norm(functional.conv2d(x, torch.tensor(pretrained[f"{name}.weight"])), *parts)
    assert torch.allclose(
        functional.conv2d(x, *map(torch.tensor, folded(pretrained)[name])), apart, atol=1e-3
    )


@pytest.mark.parametrize("ranges", [{}, {"normalised": (-2.2, 2.7), "conv": (0, 8)}], ids=["float", "8 bits"])
def test_a_convolution_on_blocks_gives_what_one_on_pixels_gives(pretrained, ranges):
    graph, layer = Graph(ranges), folded(pretrained)["conv1"]
    (got,) = outputs(
        graph.model([graph.conv_on_blocks("conv", graph.normalised_blocks([0.5] * 3, [0.25] * 3), *layer)])
    )
    pixels = torch.tensor((IMAGES / 255 - 0.5) / 0.25).permute(0, 3, 1, 2).float()
    wanted = functional.conv2d(pixels, *(torch.tensor(each).float() for each in layer), 2, 3).relu().numpy()
    assert np.abs(got - (wanted.clip(0, 8) if ranges else wanted)).mean() < (0.02 if ranges else 1e-5)


def test_eight_bits_stay_close_to_float(pretrained):
    exact = Graph()
    wanted = outputs(exact.model(resnet18(exact, folded(pretrained), layers=3)))
    coarse = Graph(exact.measure_ranges([IMAGES]))
    got = outputs(coarse.model(resnet18(coarse, folded(pretrained), layers=3)))
    assert [each.shape[1:] for each in got] == [(64, 32, 16), (128, 16, 8), (256, 8, 4)]
    assert all(0 < np.linalg.norm(a - b) < 0.15 * np.linalg.norm(a) for a, b in zip(wanted, got, strict=True))


def test_the_served_network_is_the_trained_one(pretrained):
    torch.manual_seed(0)
    network = BodyPartsNetwork(folded(pretrained))
    with torch.no_grad():
        for parameter in filter(lambda each: each.requires_grad, network.parameters()):
            parameter += 0.02 * torch.randn_like(parameter)
        wanted, _ = pooled(*network(torch.tensor(IMAGES)))
    trained = {name: value.numpy() for name, value in network.arrays().items()}
    in_float = {"steps": np.zeros(0), "ranges": np.zeros(0)}
    uncut = {"mean": np.zeros(CHANNELS), "components": np.eye(CHANNELS)}
    (got,) = outputs(onnx_build.network(pretrained, trained | in_float | uncut))
    np.testing.assert_allclose(got, wanted.numpy(), atol=2e-3)


def test_other_ingredients_give_another_file(tmp_path):
    paths = set()
    for content, version in (("a", 1), ("b", 1), ("a", 2)):
        (tmp_path / "scales").write_text(content)
        paths.add(Model("m", RESNET18, "", (tmp_path / "scales",), version).path)
    assert len(paths) == 3
