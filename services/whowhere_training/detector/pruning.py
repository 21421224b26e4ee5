"""Takes channels out of the network: those that cost most, and that the others can best stand in for.

As in Optimal Brain Surgeon (Hassibi and Stork, 1993), whoever read a channel then reads its least-squares
estimate from those that stay.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from whowhere_services.detector.networks.architecture import OUTPUT
from whowhere_training.detector.layers import TorchGraph

# onnxruntime's eight-bit kernels work on this many channels at once.
_CHUNK = 16
_SAMPLED_CELLS, _DAMPING = 400, 0.003
# In multiplications: what a convolution takes to round and store one value.
_STORE_COST = 24


class Layer(NamedTuple):
    weight: Tensor
    bias: Tensor
    outputs: Tensor
    inputs: Tensor
    """Which channels of the whole network these are."""

    def keep_outputs(self, kept: Tensor) -> "Layer":
        return Layer(self.weight[kept], self.bias[kept], self.outputs[kept], self.inputs)

    def keep_inputs(self, kept: Tensor, moments: "Moments") -> "Layer":
        covariance = moments.covariance(_DAMPING).double()[kept]
        estimate = torch.linalg.solve(covariance[:, kept], covariance[:, ~kept]).float()
        dropped, offsets = self.weight[:, ~kept], moments.mean[~kept] - moments.mean[kept] @ estimate
        weight = self.weight[:, kept] + torch.einsum("olrc,sl->osrc", dropped, estimate)
        return Layer(weight, self.bias + dropped.sum((2, 3)) @ offsets, self.outputs, self.inputs[kept])


class Moments:
    """Of a tensor's channels, over the cells of many pictures."""

    def __init__(self) -> None:
        self._count, self._sums, self._products = 0, torch.zeros(()), torch.zeros(())

    def add(self, value: Tensor) -> None:
        cells = value.permute(0, 2, 3, 1).flatten(0, 2)
        sample = cells[torch.randperm(len(cells))[: _SAMPLED_CELLS * len(value)]].float()
        self._count += len(sample)
        # In half precision the covariance would not be positive definite.
        with torch.autocast("cpu", enabled=False):
            self._sums, self._products = self._sums + sample.sum(0), self._products + sample.T @ sample

    @property
    def mean(self) -> Tensor:
        return self._sums / self._count

    def covariance(self, damping: float) -> Tensor:
        """Damped, so that dead channels and twins leave it invertible."""
        plain = self._products / self._count - self.mean.outer(self.mean)
        return plain + damping * (plain.diag() + plain.diag().mean() / 5 + 1e-6).diag()


@dataclass
class LayerStatistics:
    """What one convolution reads and gives, and how much the loss hangs on each channel that it reads."""

    inputs: Moments
    output_variance: Tensor
    """The variance of each output."""
    saliency: Tensor
    cells: int = 0
    """Of its output, for the largest picture."""


class StatisticsGraph(TorchGraph):
    """A run that notes each convolution's `LayerStatistics`, and which tensors must keep the same channels."""

    def __init__(self) -> None:
        super().__init__({})
        self.by_layer: dict[str, LayerStatistics] = {}
        self.sources: dict[str, str] = {}
        self._merged_into: dict[str, str] = {}

    def channel_group(self, name: str) -> str:
        """One name for all tensors that are added to each other."""
        return self.channel_group(self._merged_into[name]) if name in self._merged_into else name

    def conv(self, name: str, x: str, weight: Any, bias: Any, stride: int = 1, relu: bool = True) -> str:
        stats = self.by_layer.setdefault(name, LayerStatistics(Moments(), torch.zeros(()), torch.zeros(())))
        # A view of its own, so that the gradient is only that through this convolution.
        value = self.values["read"] = self.values[x].view_as(self.values[x]).requires_grad_()
        # The hook must not hold `value`, or neither would ever be freed.
        stats.inputs.add(plain := value.detach())

        def add_saliency(gradient: Tensor) -> None:
            centred = plain - stats.inputs.mean.view(-1, 1, 1).to(plain.dtype)
            stats.saliency = stats.saliency + (gradient * centred).sum((2, 3)).float().abs().sum(0)

        value.register_hook(add_saliency)  # type: ignore[no-untyped-call]
        output = self.values[super().conv(name, "read", weight, bias, stride, relu=False)]
        stats.output_variance = stats.output_variance.maximum(output.detach()[:2].float().var((0, 2, 3)))
        stats.cells, self.sources[name] = max(stats.cells, output[0, 0].numel()), x
        return self._keep(name, output.relu_() if relu else output)

    def add(self, name: str, x: str, y: str, relu: bool = True) -> str:
        self._join(name, x, y)
        return super().add(name, x, y, relu)

    def same_range(self, kind: str, x: str, *inputs: Any, **attributes: Any) -> str:
        self._join(x, name := super().same_range(kind, x, *inputs, **attributes))
        return name

    def _join(self, *names: str) -> None:
        first, *others = sorted(set(map(self.channel_group, names)))
        self._merged_into.update(dict.fromkeys(others, first))


class _ChannelGroup:
    """Ranks its channels, a chunk at a time."""

    def __init__(self, readers: Iterable[LayerStatistics]) -> None:
        covariances, saliency = zip(
            *((each.inputs.covariance(_DAMPING), each.saliency) for each in readers), strict=True
        )
        self._weights = torch.stack(saliency).square() / torch.stack([each.diag() for each in covariances])
        self._precisions = torch.stack(covariances).double().inverse().float()
        self.kept = torch.ones(len(saliency[0]), dtype=torch.bool)
        self._choose_next_chunk()

    def drop(self) -> None:
        self.kept[self._next_chunk] = False
        self._choose_next_chunk()

    def _choose_next_chunk(self) -> None:
        """`harm` is what the next chunk would add to the loss."""
        self.loss_increase, self._next_chunk, free = 0.0, [], self.kept.clone()
        if free.sum() <= _CHUNK:
            self.loss_increase = torch.inf
            return
        for _ in range(_CHUNK):
            increases = (self._weights / self._precisions.diagonal(dim1=1, dim2=2)).sum(0)
            channel = int(increases.where(free, torch.inf).argmin())
            self.loss_increase, free[channel] = self.loss_increase + float(increases[channel]), False
            self._next_chunk.append(channel)
            # Its twins are no longer spare.
            column = self._precisions[:, :, [channel]]
            self._precisions.baddbmm_(column, (column / column[:, [channel]]).mT, alpha=-1)


def cost_model(
    layers: Mapping[str, Layer], statistics: StatisticsGraph
) -> Callable[[Mapping[str, int]], int]:
    """The multiplications for one picture, were the named bundles so wide."""
    terms = [
        (
            statistics.channel_group(name),
            statistics.channel_group(statistics.sources[name]),
            statistics.by_layer[name].cells,
            each.weight.shape,
        )
        for name, each in layers.items()
    ]
    return lambda widths: sum(
        cells * widths.get(own, outputs) * (widths.get(source, inputs) * rows * columns + _STORE_COST)
        for own, source, cells, (outputs, inputs, rows, columns) in terms
    )


def pruned(layers: Mapping[str, Layer], statistics: StatisticsGraph, max_cost: float) -> dict[str, Layer]:
    """With at most so many multiplications for one picture, or as few as there can be."""
    readers = defaultdict(list)
    for name, source in statistics.sources.items():
        readers[statistics.channel_group(source)].append(statistics.by_layer[name])
    groups = {
        name: _ChannelGroup(readers[name]) for name in {*map(statistics.channel_group, layers)} - {OUTPUT}
    }
    cost, widths = cost_model(layers, statistics), {name: len(groups[name].kept) for name in sorted(groups)}
    while (now := cost(widths)) > max_cost and max(widths.values()) > _CHUNK:
        name = min(
            widths,
            key=lambda each: (
                groups[each].loss_increase / (now - cost({**widths, each: widths[each] - _CHUNK}))
            ),
        )
        groups[name].drop()
        widths[name] -= _CHUNK

    def prune_layer(name: str, layer: Layer) -> Layer:
        if source := groups.get(statistics.channel_group(statistics.sources[name])):
            layer = layer.keep_inputs(source.kept, statistics.by_layer[name].inputs)
        own = groups.get(statistics.channel_group(name))
        return layer.keep_outputs(own.kept) if own else layer

    return {name: prune_layer(name, layer) for name, layer in layers.items()}
