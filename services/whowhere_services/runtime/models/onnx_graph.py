"""Builds convolutional networks as ONNX graphs, in float32 or quantised to eight bits."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from whowhere_services.runtime.models.registry import OnnxRuntime

Weights = Mapping[str, NDArray[Any]]
Ranges = Mapping[str, Sequence[float]]
"""This maps the name of a step to its lowest and its highest value."""

INPUT = "pixels"
# Weights use seven bits. With all eight, sums overflow on x86 without VNNI, so results would depend on the
# machine.
MAX_QUANTISED_WEIGHT = 63
_OPSET = 17
_IR_VERSION = 8
_ROW_PIXELS = 256


def _rounded_kernels(exact: NDArray[Any]) -> NDArray[np.int8]:
    """Round weights of shape (out, in, rows, columns) to integers, keeping the sum of each 2D kernel.

    The sum decides most of a kernel's response to a smooth image. To keep it, the weights with the largest
    rounding errors are rounded the other way.
    """
    nearest = np.rint(exact)
    errors = (exact - nearest).reshape(*exact.shape[:2], -1)
    total_error = np.rint(errors.sum(axis=-1, keepdims=True))
    ranks = np.argsort(np.argsort(-errors * np.sign(total_error), kind="stable"))
    return np.asarray(
        nearest + (np.sign(total_error) * (ranks < abs(total_error))).reshape(exact.shape), np.int8
    )


def _for_blocks(weight: NDArray[Any]) -> NDArray[Any]:
    """Rearrange 7x7 kernels of stride 2 as 4x4 kernels of stride 1 over `Graph.normalised_blocks`."""
    by_block = np.pad(weight, [(0, 0), (0, 0), (1, 0), (1, 0)]).reshape(-1, 3, 4, 2, 4, 2)
    return by_block.transpose(0, 3, 5, 1, 2, 4).reshape(-1, 12, 4, 4)


class Graph:
    """Collects ONNX nodes. Each method that adds some returns the name of their output tensor.

    A step is a named output, such as that of a convolution. A step with an entry in `ranges` is quantised to
    eight bits, in ONNX's QDQ form. The others stay in float32.
    """

    def __init__(self, ranges: Ranges | None = None) -> None:
        self.steps: list[str] = []
        self._ranges = ranges or {}
        self._quantisations: dict[str, tuple[np.float32, np.uint8]] = {}
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def node(self, kind: str, *inputs: Any, name: str = "", **attributes: Any) -> str:
        """Add any ONNX operator with one output. An input is a tensor's name, or a numpy constant."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        name = name or f"{kind}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, names, [name], **attributes))
        return name

    def normalised_blocks(self, mean: Sequence[float], deviation: Sequence[float]) -> str:
        """Normalise the input, and turn each block of 2x2 pixels into 12 channels (space to depth).

        The input is RGB in uint8, with shape (images, rows, columns, 3) and sides that are multiples of 16.
        `mean` and `deviation` are on a scale from 0 to 1. The result is for `conv_on_blocks`.
        """
        node = self.node
        pairs = node("Transpose", node("Reshape", INPUT, np.array([0, 0, -1, 6])), perm=[0, 2, 1, 3])
        blocks = node("Transpose", node("Reshape", pairs, np.array([0, 0, -1, 12])), perm=[0, 2, 1, 3])
        # onnxruntime is 20 times as slow to broadcast three values as to broadcast a long row of them.
        centre, scale = (np.tile(255 * np.array(each, np.float32), _ROW_PIXELS) for each in (mean, deviation))
        rows = node("Cast", node("Reshape", blocks, np.array([-1, len(centre)])), to=TensorProto.FLOAT)
        normalised = node("Reshape", node("Mul", node("Sub", rows, centre), 1 / scale), node("Shape", blocks))
        return self._step("normalised", node("Transpose", normalised, perm=[0, 3, 1, 2]))

    def centred(self, grey: int) -> str:
        """Subtract a grey level from the input, and put its channels first.

        The grey level becomes the zero point, so the subtraction costs nothing in a quantised network.
        """
        quantisation = self._quantisations["centred"] = np.float32(1), np.uint8(grey)
        planes = self.node("Transpose", INPUT, perm=[0, 3, 1, 2])
        return self.node("DequantizeLinear", planes, *quantisation, name="centred")

    def conv(
        self, name: str, x: str, weight: NDArray[Any], bias: NDArray[Any], stride: int = 1, relu: bool = True
    ) -> str:
        """Add a convolution with "same" padding. `weight` has shape (out, in, rows, columns)."""
        pads = [weight.shape[-1] // 2] * 4
        y = self.node("Conv", x, *self._parameters(name, x, weight, bias), strides=[stride] * 2, pads=pads)
        return self._step(name, self.node("Relu", y) if relu else y)

    def conv_on_blocks(self, name: str, x: str, weight: NDArray[Any], bias: NDArray[Any]) -> str:
        """Add a 7x7 convolution of stride 2 and a ReLU, which read `normalised_blocks` in place of the image.

        It gives the values of `conv` sooner, since the fast eight-bit code needs a multiple of four channels.
        """
        y = self.node("Conv", x, *self._parameters(name, x, weight, bias, _for_blocks), pads=[2, 2, 1, 1])
        return self._step(name, self.node("Relu", y))

    def add(self, name: str, x: str, y: str, relu: bool = True) -> str:
        """Add the sum of two tensors as a step, as in a residual connection."""
        total = self.node("Add", x, y)
        return self._step(name, self.node("Relu", total) if relu else total)

    def same_range(self, kind: str, x: str, *inputs: Any, **attributes: Any) -> str:
        """Add an operator that makes no new values, such as MaxPool. It keeps its input's quantisation."""
        y = self.node(kind, x, *inputs, **attributes)
        return self._quantised(f"{y}_out", y, self._quantisations[x]) if x in self._quantisations else y

    def model(self, outputs: Sequence[str]) -> onnx.ModelProto:
        """Return the network. It takes any number of images of any one size, and its outputs are float32."""
        graph = helper.make_graph(
            self._nodes,
            "whowhere",
            [helper.make_tensor_value_info(INPUT, TensorProto.UINT8, ["images", "rows", "columns", 3])],
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
            self._constants,
        )
        return helper.make_model(
            graph, opset_imports=[helper.make_opsetid("", _OPSET)], ir_version=_IR_VERSION
        )

    def measure_ranges(self, batches: Iterable[NDArray[np.uint8]], share: float = 0.99999) -> Ranges:
        """Calibrate the quantisation, and return a range for each step.

        A range runs between the quantiles `1 - share` and `share` of the step's values, averaged over the
        batches.
        """
        session = OnnxRuntime("cpu").open(self.model(self.steps).SerializeToString())
        ends = [
            [np.quantile(values, [1 - share, share]) for values in session.run(None, {INPUT: batch})]
            for batch in batches
        ]
        return dict(zip(self.steps, np.mean(ends, axis=0, dtype=float).round(4).tolist(), strict=True))

    def _constant(self, value: Any) -> str:
        self._constants.append(numpy_helper.from_array(np.asarray(value), f"constant_{len(self._constants)}"))
        return self._constants[-1].name

    def _parameters(
        self,
        name: str,
        x: str,
        weight: NDArray[Any],
        bias: NDArray[Any],
        arranged: Callable[[NDArray[Any]], NDArray[Any]] = np.asarray,
    ) -> tuple[Any, Any]:
        """Return a convolution's weights and biases, which are quantised if its input and its output are."""
        if x not in self._quantisations or name not in self._ranges:
            return arranged(weight.astype(np.float32)), bias.astype(np.float32)
        # The lower limit on a scale keeps the bias of a channel with no weights within 32 bits.
        scales = (np.abs(weight).max(axis=(1, 2, 3)) / MAX_QUANTISED_WEIGHT).clip(1e-6).astype(np.float32)
        bias_scales = scales * self._quantisations[x][0]
        return (
            self._dequantised(arranged(_rounded_kernels(weight / scales.reshape(-1, 1, 1, 1))), scales),
            self._dequantised(np.rint(bias / bias_scales).astype(np.int32), bias_scales),
        )

    def _dequantised(self, integers: NDArray[Any], scales: NDArray[Any]) -> str:
        return self.node("DequantizeLinear", integers, scales, np.zeros(len(scales), integers.dtype), axis=0)

    def _step(self, name: str, x: str) -> str:
        self.steps.append(name)
        if name not in self._ranges:
            return self.node("Identity", x, name=name)
        low, high = min(self._ranges[name][0], 0), max(self._ranges[name][1], 1e-3)
        scale = (high - low) / 255
        return self._quantised(name, x, (np.float32(scale), np.uint8(round(-low / scale))))

    def _quantised(self, name: str, x: str, quantisation: tuple[np.float32, np.uint8]) -> str:
        """Add a QuantizeLinear and a DequantizeLinear with this scale and zero point.

        onnxruntime fuses an operator between two such pairs into its eight-bit form.
        """
        self._quantisations[name] = quantisation
        return self.node(
            "DequantizeLinear", self.node("QuantizeLinear", x, *quantisation), *quantisation, name=name
        )
