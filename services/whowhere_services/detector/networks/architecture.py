"""Defines the person network, and builds it as an ONNX graph.

The backbone is the ResNet-50 of DETR, whole or pruned. The head is a feature pyramid (FPN) that predicts a
score and a box at every cell of stride 8, with no anchors. Training runs this same definition in torch. The
layers' names are keys in the weight files, so they must not change.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import safetensors.numpy
from numpy.typing import NDArray

from whowhere_services.detector.models import WEIGHTS
from whowhere_services.runtime.models.imagenet import DEVIATION, MEAN
from whowhere_services.runtime.models.onnx_graph import Graph, Ranges, Weights
from whowhere_services.runtime.models.resnet import Convolutions, folded

# The output has the shape (images, 5, rows, columns). Each cell gives the log-odds of a person, and the
# logarithms of its distances, in cells, to the left, top, right and bottom of the person's box.
OUTPUT = "cells"
BACKBONE_PREFIX = "model.backbone.conv_encoder.model."
# These are the numbers of bottleneck blocks in the four stages of ResNet-50.
_BLOCKS = (3, 4, 6, 3)
# This grey level is subtracted from every input pixel.
_GREY = 114


def backbone_of(detr: Weights) -> Convolutions:
    """Return the convolutions of DETR's backbone, with their batch normalisation folded in.

    The normalisation of the input is folded into the first layer, so it takes raw pixel values less `_GREY`.
    """
    convolutions = folded(
        {key.removeprefix(BACKBONE_PREFIX): array for key, array in detr.items() if BACKBONE_PREFIX in key}
    )
    weight, bias = convolutions["conv1"]
    mean, deviation = (255 * np.array(each, np.float32).reshape(3, 1, 1) for each in (MEAN, DEVIATION))
    weight = weight / deviation
    return {**convolutions, "conv1": (weight, bias + (weight * (_GREY - mean)).sum(axis=(1, 2, 3)))}


def resnet50(graph: Graph, convolutions: Convolutions) -> list[str]:
    """Add the backbone to the graph, and return the names of its feature maps at strides 8, 16 and 32."""

    def conv(name: str, x: str, stride: int = 1, relu: bool = True) -> str:
        return graph.conv(name, x, *convolutions[name], stride, relu)

    x = conv("conv1", graph.centred(_GREY), stride=2)
    x = graph.same_range("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    layers = []
    for layer, blocks in enumerate(_BLOCKS, 1):
        for block in range(blocks):
            name, stride = f"layer{layer}.{block}", 2 if layer > 1 and not block else 1
            y = conv(f"{name}.conv3", conv(f"{name}.conv2", conv(f"{name}.conv1", x), stride), relu=False)
            x = graph.add(name, x if block else conv(f"{name}.downsample.0", x, stride, relu=False), y)
        layers.append(x)
    return layers[1:]


def head(graph: Graph, convolutions: Convolutions, layers: Sequence[str]) -> str:
    """Add the head to the graph, and return the name of its output.

    It merges the backbone's feature maps from coarse to fine. The `side` layers are the lateral connections.
    """

    def conv(name: str, x: str, relu: bool = True) -> str:
        return graph.conv(name, x, *convolutions[name], relu=relu)

    x = conv("mix32", conv("side32", layers[2]))
    for stride, layer in ((16, layers[1]), (8, layers[0])):
        coarse = graph.same_range("Resize", x, "", np.array([1, 1, 2, 2], np.float32), mode="nearest")
        x = graph.add(f"sum{stride}", conv(f"side{stride}", layer), coarse, relu=False)
        x = conv(f"refine{stride}", conv(f"mix{stride}", x))
    return conv(OUTPUT, x, relu=False)


def cells(graph: Graph, convolutions: Convolutions) -> str:
    """Add the whole network to the graph, and return the name of its output."""
    return head(graph, convolutions, resnet50(graph, convolutions))


def _arrays_named(trained: Weights, suffix: str) -> Weights:
    """Return the arrays whose keys end with the suffix, by the rest of their keys."""
    return {key.removesuffix(suffix): array for key, array in trained.items() if key.endswith(suffix)}


def ranges_of(trained: Weights) -> Ranges:
    """Return the lowest and highest value of each layer's output, which set its 8-bit quantisation."""
    return {name: bounds.tolist() for name, bounds in _arrays_named(trained, "/range").items()}


def kept_weights(weight: NDArray[Any], outputs: NDArray[Any], inputs: NDArray[Any]) -> NDArray[Any]:
    """Return the part of a DETR layer's weights that belongs to the channels that pruning kept."""
    return weight.take(outputs, axis=0).take(inputs, axis=1)


def convolutions_of(detr: Weights, trained: Weights) -> Convolutions:
    """Return the weight and bias of every convolution, from DETR's arrays and the trained ones.

    A layer of the head is stored as `name/weight` and `name/bias`. A pruned layer of the backbone is stored
    as its difference from DETR: `name/outputs` and `name/inputs` list the channels that it keeps,
    `name/change` times `name/step` is added to their weights, and `name/bias` replaces the bias.
    """
    convolutions = dict(backbone_of(detr))
    for name, bias in _arrays_named(trained, "/bias").items():
        if name in convolutions:
            start = kept_weights(convolutions[name][0], trained[f"{name}/outputs"], trained[f"{name}/inputs"])
            weight = start + trained[f"{name}/change"] * trained[f"{name}/step"]
        else:
            weight = trained[f"{name}/weight"]
        convolutions[name] = weight.astype(np.float32), bias.astype(np.float32)
    return convolutions


def network(detr: Weights, trained: Weights) -> onnx.ModelProto:
    """Return the ONNX model. Each layer that has a `name/range` in `trained` is quantised to 8 bits."""
    graph = Graph(ranges_of(trained))
    return graph.model([cells(graph, convolutions_of(detr, trained))])


def build(detr: Weights) -> onnx.ModelProto:
    """Return the default network, from DETR's arrays and the shipped weights."""
    return network(detr, safetensors.numpy.load_file(WEIGHTS))
