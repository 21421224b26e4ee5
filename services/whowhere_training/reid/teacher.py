"""Runs a published re-identification network, given as an ONNX file, in PyTorch.

onnxruntime could run the file too, but its usual build has no GPU, and training needs millions of answers.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnx
import torch
from torch import Tensor
from torch.nn import functional

from whowhere.errors import InvalidInputError
from whowhere_training.reid.network import normalised

_POOLING = "GlobalAveragePool"

# Each takes a node's attributes and its inputs. These are the operators that OSNet needs.
_OPERATORS: dict[str, Callable[..., Tensor]] = {
    "Conv": lambda at, x, weight, bias=None: functional.conv2d(
        x, weight, bias, at["strides"], at["pads"][:2], at["dilations"], at["group"]
    ),
    "MaxPool": lambda at, x: functional.max_pool2d(x, at["kernel_shape"], at["strides"], at["pads"][:2]),
    "AveragePool": lambda at, x: functional.avg_pool2d(x, at["kernel_shape"], at["strides"], at["pads"][:2]),
    _POOLING: lambda _, x: x.mean((2, 3), keepdim=True),
    "Relu": lambda _, x: x.relu(),
    "Sigmoid": lambda _, x: x.sigmoid(),
    "Mul": lambda _, x, y: x * y,
    "Add": lambda _, x, y: x + y,
    "Reshape": lambda _, x: x.flatten(1),
    "Flatten": lambda _, x: x.flatten(1),
    "Gemm": lambda at, x, weight, bias: functional.linear(x, weight if at.get("transB") else weight.T, bias),
    "BatchNormalization": lambda at, x, scale, shift, mean, variance: functional.batch_norm(
        x, mean, variance, scale, shift, eps=at["epsilon"]
    ),
}
# These only compute the shape to which the pooled features are flattened.
_SHAPE_OPERATORS = {"Shape", "Constant", "Gather", "Unsqueeze", "Concat"}


class Teacher:
    """Gives a network's embeddings, and the feature maps that it averages to make them."""

    def __init__(self, path: Path, device: torch.device) -> None:
        graph = onnx.load(path).graph
        self._nodes = [
            (node, {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute})
            for node in graph.node
            if node.op_type not in _SHAPE_OPERATORS
        ]
        kinds = {node.op_type for node, _ in self._nodes}
        if _POOLING not in kinds or not kinds <= _OPERATORS.keys():
            raise InvalidInputError(
                f"{path} cannot be a teacher: it must use {_POOLING}, and only {', '.join(_OPERATORS)}"
            )
        pooled = [node.input[0] for node in graph.node if node.op_type == _POOLING]
        self._input, self._outputs = graph.input[0].name, (pooled[-1], graph.output[0].name)
        self._size = [each.dim_value for each in graph.input[0].type.tensor_type.shape.dim[2:]]
        self._weights = {
            each.name: torch.tensor(onnx.numpy_helper.to_array(each), device=device)
            for each in graph.initializer
        }

    @torch.no_grad()
    def __call__(self, crops: Tensor) -> tuple[Tensor, Tensor]:
        """Map crops of shape (n, rows, columns, 3) to feature maps and embeddings.

        The maps have shape (n, channels, rows, columns), and the embeddings (n, dimensions).
        """
        enlarged = functional.interpolate(normalised(crops), self._size, mode="bilinear")
        values: dict[str, Any] = self._weights | {self._input: enlarged}
        for node, attributes in self._nodes:
            inputs = [values[name] for name in node.input if name in values]
            values[node.output[0]] = _OPERATORS[node.op_type](attributes, *inputs)
        features, embeddings = (values[name].float() for name in self._outputs)
        return features, embeddings
