"""Prunes channels from the network: those that cost the most time, and that the others can best replace.

As in Optimal Brain Surgeon (Hassibi and Stork, 1993), a layer that read a pruned channel reads its
least-squares estimate from the remaining channels instead.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from whowhere_services.detector.networks.architecture import OUTPUT
from whowhere_training.detector.layers import TorchGraph

# Channels are pruned this many at a time, because onnxruntime's 8-bit kernels work on this many at once.
_CHUNK = 16
# The moments use up to this many random cells for each image. More is more exact, and slower.
_SAMPLED_CELLS = 400
# About this share of each channel's variance is added to the covariance's diagonal before it is inverted.
_DAMPING = 0.003
# Rounding and storing one output value takes a convolution as long as this many multiplications.
_STORE_COST = 24


class Layer(NamedTuple):
    """Holds a convolution's weight and bias, and its output and input channels in the unpruned network."""

    weight: Tensor
    bias: Tensor
    outputs: Tensor
    inputs: Tensor

    def keep_outputs(self, kept: Tensor) -> "Layer":
        """Return the layer with only the output channels in the mask `kept`."""
        return Layer(self.weight[kept], self.bias[kept], self.outputs[kept], self.inputs)

    def keep_inputs(self, kept: Tensor, moments: "Moments") -> "Layer":
        """Return the layer with only the input channels in the mask `kept`.

        Each dropped channel is replaced by its linear regression on the kept ones, which is folded into the
        weight and the bias.
        """
        covariance = moments.covariance(_DAMPING).double()[kept]
        estimate = torch.linalg.solve(covariance[:, kept], covariance[:, ~kept]).float()
        dropped, offsets = self.weight[:, ~kept], moments.mean[~kept] - moments.mean[kept] @ estimate
        weight = self.weight[:, kept] + torch.einsum("olrc,sl->osrc", dropped, estimate)
        return Layer(weight, self.bias + dropped.sum((2, 3)) @ offsets, self.outputs, self.inputs[kept])


class Moments:
    """Accumulates the mean and covariance of a tensor's channels, over the cells of many images."""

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
        """Return the covariance, damped so that constant or duplicate channels leave it invertible."""
        plain = self._products / self._count - self.mean.outer(self.mean)
        return plain + damping * (plain.diag() + plain.diag().mean() / 5 + 1e-6).diag()


@dataclass
class LayerStatistics:
    """Holds what pruning needs to know about one convolution."""

    inputs: Moments
    output_variance: Tensor
    """This is the largest variance that each output channel had in any batch."""
    saliency: Tensor
    """For each input channel, this is the first-order change of the loss if it were set to its mean."""
    cells: int = 0
    """This is the number of cells in the output, for the largest image."""


class StatisticsGraph(TorchGraph):
    """Runs the network, and gathers each convolution's `LayerStatistics` in `by_layer`.

    It also notes which tensors are added to each other, because those must keep the same channels. The
    saliency is gathered in the backward pass.
    """

    def __init__(self) -> None:
        super().__init__({})
        self.by_layer: dict[str, LayerStatistics] = {}
        self.sources: dict[str, str] = {}
        self._merged_into: dict[str, str] = {}

    def channel_group(self, name: str) -> str:
        """Return one name for all the tensors that must keep the same channels as this one."""
        return self.channel_group(self._merged_into[name]) if name in self._merged_into else name

    def conv(self, name: str, x: str, weight: Any, bias: Any, stride: int = 1, relu: bool = True) -> str:
        stats = self.by_layer.setdefault(name, LayerStatistics(Moments(), torch.zeros(()), torch.zeros(())))
        # The input gets its own view, so that the hook sees only the gradient through this convolution.
        value = self.values["read"] = self.values[x].view_as(self.values[x]).requires_grad_()
        # The hook must not hold `value`, or neither would ever be freed.
        stats.inputs.add(plain := value.detach())

        def add_saliency(gradient: Tensor) -> None:
            centred = plain - stats.inputs.mean.view(-1, 1, 1).to(plain.dtype)
            stats.saliency = stats.saliency + (gradient * centred).sum((2, 3)).float().abs().sum(0)

        value.register_hook(add_saliency)  # type: ignore[no-untyped-call]
        output = self.values[super().conv(name, "read", weight, bias, stride, relu=False)]
        stats.output_variance = stats.output_variance.maximum(output.detach()[:2].float().var((0, 2, 3)))
        stats.cells = max(stats.cells, output[0, 0].numel())
        self.sources[name] = x
        return self._keep(name, output.relu_() if relu else output)

    def add(self, name: str, x: str, y: str, relu: bool = True) -> str:
        self._join(name, x, y)
        return super().add(name, x, y, relu)

    def same_range(self, kind: str, x: str, *inputs: Any, **attributes: Any) -> str:
        name = super().same_range(kind, x, *inputs, **attributes)
        self._join(x, name)
        return name

    def _join(self, *names: str) -> None:
        first, *others = sorted(set(map(self.channel_group, names)))
        self._merged_into.update(dict.fromkeys(others, first))


class _ChannelGroup:
    """Chooses which channels of one group of tensors to prune next, a chunk at a time.

    Pruning a channel raises the loss by its squared saliency times the share of its variance that the other
    channels cannot predict, summed over the layers that read it.
    """

    def __init__(self, readers: Iterable[LayerStatistics]) -> None:
        covariances, saliency = zip(
            *((each.inputs.covariance(_DAMPING), each.saliency) for each in readers), strict=True
        )
        self._weights = torch.stack(saliency).square() / torch.stack([each.diag() for each in covariances])
        self._precisions = torch.stack(covariances).double().inverse().float()
        self.kept = torch.ones(len(saliency[0]), dtype=torch.bool)
        self._choose_next_chunk()

    def drop(self) -> None:
        """Prune the chosen chunk, and choose the next."""
        self.kept[self._next_chunk] = False
        self._choose_next_chunk()

    def _choose_next_chunk(self) -> None:
        """Choose the next chunk greedily, and set `loss_increase` to the cost of pruning it."""
        self.loss_increase = 0.0
        self._next_chunk: list[int] = []
        free = self.kept.clone()
        if free.sum() <= _CHUNK:
            self.loss_increase = torch.inf
            return
        for _ in range(_CHUNK):
            increases = (self._weights / self._precisions.diagonal(dim1=1, dim2=2)).sum(0)
            channel = int(increases.where(free, torch.inf).argmin())
            self.loss_increase += float(increases[channel])
            free[channel] = False
            self._next_chunk.append(channel)
            # Remove the channel from the inverse covariances. Channels that it could predict are then no
            # longer redundant.
            column = self._precisions[:, :, [channel]]
            self._precisions.baddbmm_(column, (column / column[:, [channel]]).mT, alpha=-1)


def cost_model(
    layers: Mapping[str, Layer], statistics: StatisticsGraph
) -> Callable[[Mapping[str, int]], int]:
    """Return a function from the channel counts of some groups to the multiplications for one image.

    The groups that it is not given keep their present counts.
    """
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
    """Return the layers pruned to at most `max_cost` multiplications for one image, or as far as possible.

    Each step prunes the chunk that adds the least loss for each multiplication that it saves.
    """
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
