"""Rebuilds the published SFace as a network that computes in eight bits, which is about six times as fast.

The published file stores its weights in eight bits, but unpacks them on every run and computes in float32.
No pictures are needed to quantise it: each channel's range comes from the statistics of its batch
normalisation, and is folded into the weights around it (data-free quantisation). So every tensor between
layers is uint8 with a scale of 1.
"""

from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from whowhere_services.runtime.models.onnx_graph import INPUT, MAX_QUANTISED_WEIGHT, Graph, Weights

Array = NDArray[Any]

# SFace is a MobileNet: one full convolution, and then 13 pairs of a depthwise and a pointwise one.
_LAYERS = ("conv_1", *(f"conv_{number}{kind}" for number in range(2, 15) for kind in ("_dw", "")))
_HALVING_LAYERS = ("conv_3_dw", "conv_5_dw", "conv_7_dw", "conv_13_dw")
_CONV_EPSILON, _HEAD_EPSILON = 1e-3, 2e-5
_BLOCK_SIZE = 64
# A channel's range reaches this many standard deviations beyond its mean. Of 4 to 14, this agrees best with
# the published network on LFW's train split: the mean cosine between the two networks' vectors is 0.993.
_DEVIATIONS = 8
_ONE, _MIDDLE, _LOWEST = np.float32(1), np.uint8(128), np.uint8(0)


def build(weights: Weights) -> onnx.ModelProto:
    """Return a network that turns aligned faces, (n, 112, 112, 3) uint8 RGB, into vectors (n, 128)."""
    graph = Graph()
    x = graph.node("Transpose", INPUT, perm=[0, 3, 1, 2])
    # A channel's true value is (its byte - 128) times its scale. SFace divides its input by 128.
    scales = np.full(3, 1 / 128)
    for layer in _LAYERS:
        x, scales = _layer(graph, x, scales, weights, layer)
    return graph.model([_head(graph, x, scales, weights)])


def _unpacked(weights: Weights, name: str) -> Array:
    """Return an array that the file stores in blocks along its last axis, each with a scale of its own."""
    integers = weights[f"{name}_quantized"]
    scales, zero_points = (
        np.repeat(weights[f"{name}_{part}"], _BLOCK_SIZE, axis=-1)[..., : integers.shape[-1]]
        for part in ("scales", "zero_point")
    )
    values = (integers.astype(np.float32) - zero_points) * scales
    return np.asarray(values.reshape(weights.get(f"{name}_shape", integers.shape)))


def _batch_norm(weights: Weights, name: str, epsilon: float) -> tuple[Array, Array]:
    """Return a batch normalisation as a gain and an offset, each of shape (channels,)."""
    gain = weights[f"{name}_gamma"] / np.sqrt(weights[f"{name}_moving_var"] + epsilon)
    return gain, weights[f"{name}_beta"] - gain * weights[f"{name}_moving_mean"]


def _per_output(values: Array) -> Array:
    return values.reshape(-1, 1, 1, 1)


def _layer(graph: Graph, x: str, input_scales: Array, weights: Weights, name: str) -> tuple[str, Array]:
    """Add a convolution with its batch normalisation and its PReLU. Return the output and its scales."""
    is_depthwise = name.endswith("_dw")
    gain, offset = _batch_norm(weights, f"{name}_batchnorm", _CONV_EPSILON)
    deviation = np.abs(gain) * np.sqrt(weights[f"{name}_batchnorm_moving_var"])
    scales = ((np.abs(weights[f"{name}_batchnorm_beta"]) + _DEVIATIONS * deviation) / 127).clip(1e-8)
    # `_prelu` needs slopes up to 1. A steeper channel is negated, since prelu(x, a) = -a prelu(-x, 1 / a).
    slopes = weights[f"{name}_relu_gamma"].ravel()
    is_steep = slopes > 1
    scales = np.where(is_steep, -scales, scales)

    kernels = _unpacked(weights, f"{name}_conv2d_weight") * _per_output(gain / scales)
    kernels *= _per_output(input_scales) if is_depthwise else input_scales.reshape(1, -1, 1, 1)
    # The sums of a depthwise convolution cannot overflow, so its weights may use all eight bits.
    largest = 127 if is_depthwise else MAX_QUANTISED_WEIGHT
    steps = (np.abs(kernels).max(axis=(1, 2, 3)) / largest).clip(1e-6).astype(np.float32)
    y = graph.node(
        "QLinearConv",
        *(x, _ONE, _MIDDLE),
        *(np.rint(kernels / _per_output(steps)).astype(np.int8), steps, np.int8(0)),
        *(_ONE, _MIDDLE),
        np.rint(offset / scales / steps).astype(np.int32),
        group=len(kernels) if is_depthwise else 1,
        pads=[kernels.shape[-1] // 2] * 4,
        strides=[2 if name in _HALVING_LAYERS else 1] * 2,
    )
    output = _prelu(graph, y, np.where(is_steep, 1 / slopes.clip(1), slopes))
    return output, np.where(is_steep, scales * slopes, scales)


def _prelu(graph: Graph, x: str, slopes: Array) -> str:
    """Add a PReLU as x + (1 - slope) relu(-x). onnxruntime has no eight-bit PReLU, and its float one is slow.

    The second term is a 1x1 depthwise convolution whose output has its zero point at 0, which clips it.
    """
    negative_part = graph.node(
        "QLinearConv",
        *(x, _ONE, _MIDDLE),
        *(np.full((len(slopes), 1, 1, 1), -1, np.int8), (1 - slopes).clip(1e-6), np.int8(0)),
        *(_ONE, _LOWEST),
        group=len(slopes),
    )
    total = graph.node(
        "Add",
        graph.node("DequantizeLinear", x, _ONE, _MIDDLE),
        graph.node("DequantizeLinear", negative_part, _ONE, _LOWEST),
    )
    return graph.node("QuantizeLinear", total, _ONE, _MIDDLE)


def _head(graph: Graph, x: str, input_scales: Array, weights: Weights) -> str:
    """Add the fully connected layer, with the batch normalisations before and after it folded in."""
    gain_before, offset_before = _batch_norm(weights, "bn1", _HEAD_EPSILON)
    gain_after, offset_after = _batch_norm(weights, "fc1", _HEAD_EPSILON)
    # The shape is (outputs, channels, positions).
    matrix = _unpacked(weights, "pre_fc1_weight").reshape(len(gain_after), len(gain_before), -1)
    bias = (_unpacked(weights, "pre_fc1_bias") + matrix.sum(axis=2) @ offset_before) * gain_after
    rows = (matrix * np.outer(gain_after, gain_before * input_scales)[..., None]).reshape(len(matrix), -1)
    steps = np.abs(rows).max(axis=1) / MAX_QUANTISED_WEIGHT
    integers = np.rint(rows.T / steps).astype(np.int8)
    sums = graph.node("MatMulInteger", graph.node("Flatten", x), integers, _MIDDLE)
    scaled = graph.node("Mul", graph.node("Cast", sums, to=onnx.TensorProto.FLOAT), steps.astype(np.float32))
    return graph.node("Add", scaled, (bias + offset_after).astype(np.float32))
