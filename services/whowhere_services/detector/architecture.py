"""The network: DETR's ResNet-50, unchanged, and a shipped head that gives a box and a score at every cell."""

from collections.abc import Sequence

import numpy as np
import onnx
import safetensors.numpy

from whowhere_services.detector.models import WEIGHTS
from whowhere_services.runtime.building.graph import Graph, Weights
from whowhere_services.runtime.building.resnet import DEVIATION, MEAN, Convolutions, folded

# For each cell: a logit, and the logarithms of its distances to the box's left, top, right and bottom.
OUTPUT = "cells"
BACKBONE_PREFIX = "model.backbone.conv_encoder.model."
_BLOCKS = (3, 4, 6, 3)


def backbone_of(detr: Weights) -> Convolutions:
    return folded(
        {key.removeprefix(BACKBONE_PREFIX): array for key, array in detr.items() if BACKBONE_PREFIX in key}
    )


def resnet50(graph: Graph, convolutions: Convolutions) -> list[str]:
    """The layers at strides 8, 16 and 32."""

    def conv(name: str, x: str, stride: int = 1, relu: bool = True) -> str:
        return graph.conv(name, x, *convolutions[name], stride, relu)

    x = conv("conv1", graph.normalised(MEAN, DEVIATION), stride=2)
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
    """Coarse to fine."""

    def conv(name: str, x: str, relu: bool = True) -> str:
        return graph.conv(name, x, *convolutions[name], relu=relu)

    x = conv("mix32", conv("side32", layers[2]))
    for stride, layer in ((16, layers[1]), (8, layers[0])):
        coarse = graph.same_range("Resize", x, "", np.array([1, 1, 2, 2], np.float32), mode="nearest")
        x = graph.add(f"sum{stride}", conv(f"side{stride}", layer), coarse, relu=False)
        x = conv(f"refine{stride}", conv(f"mix{stride}", x))
    return conv(OUTPUT, x, relu=False)


def network(detr: Weights, trained: Weights) -> onnx.ModelProto:
    """`trained` has the head's `name/weight` and `name/bias`, and each eight-bit step's `name/range`."""

    def each(part: str) -> Weights:
        return {
            key.removesuffix(part): array.astype(np.float32)
            for key, array in trained.items()
            if key.endswith(part)
        }

    biases = each("/bias")
    convolutions = {name: (weight, biases[name]) for name, weight in each("/weight").items()}
    graph = Graph({name: ends.tolist() for name, ends in each("/range").items()})
    return graph.model([head(graph, convolutions, resnet50(graph, backbone_of(detr)))])


def build(detr: Weights) -> onnx.ModelProto:
    return network(detr, safetensors.numpy.load_file(WEIGHTS))
