"""Runs the served network's definition in torch, so that the architecture is written only once."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from whowhere_services.detector.networks.architecture import OUTPUT, head
from whowhere_services.runtime.models.onnx_graph import INPUT, Graph, Weights

# Each hidden layer of the head has this many channels. More makes the network slower.
_HEAD_CHANNELS = 96
DTYPE = torch.bfloat16 if torch.ops.mkldnn._is_mkldnn_bf16_supported() else torch.float32


def in_half_precision() -> torch.autocast:
    """Return a context in which torch computes in bfloat16, if the processor supports it."""
    return torch.autocast("cpu", torch.bfloat16, enabled=DTYPE is torch.bfloat16)


class TorchGraph(Graph):
    """Stands in for the ONNX `Graph`, and computes each layer at once in torch, without quantisation.

    `values` holds every tensor by its name.
    """

    def __init__(self, values: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.values = dict(values)

    def centred(self, grey: int) -> str:
        return self._keep("centred", (self.values[INPUT].float() - grey).permute(0, 3, 1, 2))

    def conv(self, name: str, x: str, weight: Any, bias: Any, stride: int = 1, relu: bool = True) -> str:
        padding = weight.shape[-1] // 2
        y = functional.conv2d(self.values[x], torch.as_tensor(weight), torch.as_tensor(bias), stride, padding)
        return self._keep(name, y.relu_() if relu else y)

    def add(self, name: str, x: str, y: str, relu: bool = True) -> str:
        total = self.values[x] + self.values[y]
        return self._keep(name, total.relu_() if relu else total)

    def same_range(self, kind: str, x: str, *inputs: Any, **attributes: Any) -> str:
        if kind == "MaxPool":
            return self._keep(f"pooled {x}", functional.max_pool2d(self.values[x], 3, 2, 1))
        return self._keep(f"enlarged {x}", functional.interpolate(self.values[x], scale_factor=2))

    def _keep(self, name: str, value: Tensor) -> str:
        self.values[name] = value
        return name


class _Convolution(nn.Module):
    """Holds one convolution's parameters, and returns its weight and bias when it is called.

    `sizes` is the typical magnitude of each input channel. The parameters are scaled by it, so they all have
    unit size, and one learning rate suits them all.
    """

    def __init__(self, sizes: Tensor, outputs: int, kernel: int) -> None:
        super().__init__()
        self._kernel, self._unit = kernel, math.sqrt(2 / (len(sizes) * kernel**2)) / sizes
        self.weight = nn.Parameter(torch.randn(outputs, kernel**2 * len(sizes)))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self) -> tuple[Tensor, Tensor]:
        kernels = self.weight.view(len(self.weight), self._kernel, self._kernel, -1) * self._unit
        return kernels.permute(0, 3, 1, 2), self.bias / 5


class Head(nn.Module):
    """Holds the trainable layers of `architecture.head`."""

    def __init__(self, features: Sequence[Tensor]) -> None:
        """Start from random weights, scaled to a sample of the backbone's three feature maps."""
        super().__init__()
        self.layers = nn.ModuleDict()
        for stride, feature in zip((8, 16, 32), features, strict=True):
            sizes = feature.float().square().mean((0, 2, 3)).sqrt()
            self.layers[f"side{stride}"] = _Convolution(sizes + sizes.mean(), _HEAD_CHANNELS, 1)
        for name in ("mix32", "mix16", "refine16", "mix8", "refine8"):
            self.layers[name] = _Convolution(torch.ones(_HEAD_CHANNELS), _HEAD_CHANNELS, 3)
        self.layers[OUTPUT] = last = _Convolution(torch.full((_HEAD_CHANNELS,), 4.0), 5, 3)
        # At the start every cell gives low log-odds, and a box of medium size.
        last.bias.data = 5 * torch.tensor([-4.5, 1.0, 1.5, 1.0, 1.5])

    def convolutions(self) -> dict[str, Any]:
        """Return each layer's weight and bias, by the layer's name."""
        return {name: layer() for name, layer in self.layers.items()}

    def forward(self, features: Sequence[Tensor]) -> Tensor:
        graph = TorchGraph({str(index): feature for index, feature in enumerate(features)})
        return graph.values[head(graph, self.convolutions(), list(graph.values))].float()

    def arrays(self) -> Weights:
        """Return the layers in float16, under the keys of the weights file."""
        return {
            f"{name}/{part}": np.ascontiguousarray(cast("Tensor", value).detach().numpy(), np.float16)
            for name, pair in self.convolutions().items()
            for part, value in zip(("weight", "bias"), pair, strict=True)
        }
