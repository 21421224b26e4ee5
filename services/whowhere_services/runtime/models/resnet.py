"""Holds what the networks that start from a pretrained ResNet share. Weights have timm's names."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from whowhere_services.runtime.models.onnx_graph import Weights

_NORM_EPSILON = 1e-5

Convolutions = Mapping[str, tuple[NDArray[Any], NDArray[Any]]]
"""This maps names such as conv1, layer1.0.conv2 and layer2.0.downsample.0 to a weight and a bias."""


def folded(weights: Weights) -> Convolutions:
    """Return each convolution, with the batch normalisation that follows it folded into it."""
    convolutions = {}
    for name in sorted(key.removesuffix(".weight") for key, array in weights.items() if array.ndim == 4):
        norm = name.replace("conv", "bn").replace("downsample.0", "downsample.1")
        gain = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + _NORM_EPSILON)
        bias = weights[f"{norm}.bias"] - gain * weights[f"{norm}.running_mean"]
        convolutions[name] = weights[f"{name}.weight"] * gain.reshape(-1, 1, 1, 1), bias
    return convolutions
