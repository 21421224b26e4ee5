"""The ResNet-18 backbone, from weights under timm's names."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from whowhere_services.runtime.models.onnx_graph import Graph, Weights

MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_NORM_EPSILON = 1e-5

Convolutions = Mapping[str, tuple[NDArray[Any], NDArray[Any]]]
"""Weight and bias, by names such as conv1, layer1.0.conv2 and layer2.0.downsample.0."""


def folded(weights: Weights) -> Convolutions:
    """Each convolution, with the batch normalisation that follows it folded in."""
    convolutions = {}
    for name in sorted(key.removesuffix(".weight") for key, array in weights.items() if array.ndim == 4):
        norm = name.replace("conv", "bn").replace("downsample.0", "downsample.1")
        gain = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + _NORM_EPSILON)
        bias = weights[f"{norm}.bias"] - gain * weights[f"{norm}.running_mean"]
        convolutions[name] = weights[f"{name}.weight"] * gain.reshape(-1, 1, 1, 1), bias
    return convolutions


def resnet18(graph: Graph, convolutions: Convolutions, layers: int = 4) -> list[str]:
    """The output of each of the first layers: strides 4, 8, 16 and 32, with 64, 128, 256 and 512 channels."""

    def conv(name: str, x: str, stride: int = 1, relu: bool = True) -> str:
        return graph.conv(name, x, *convolutions[name], stride, relu)

    def block(name: str, x: str, stride: int = 1) -> str:
        y = conv(f"{name}.conv2", conv(f"{name}.conv1", x, stride), relu=False)
        return graph.add(name, x if stride == 1 else conv(f"{name}.downsample.0", x, stride, relu=False), y)

    x = conv("conv1", graph.normalised(MEAN, DEVIATION), stride=2)
    x = graph.same_range("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    outputs = []
    for layer in range(1, layers + 1):
        x = block(f"layer{layer}.1", block(f"layer{layer}.0", x, stride=1 if layer == 1 else 2))
        outputs.append(x)
    return outputs
