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
from whowhere_training.detector.layers import Run

# onnxruntime's eight-bit kernels work on this many channels at once.
_CHUNK = 16
_SAMPLED_CELLS, _DAMPING = 400, 0.003
# In multiplications: what a convolution takes to round and store one value.
_STORING = 24


class Layer(NamedTuple):
    weight: Tensor
    bias: Tensor
    outputs: Tensor
    inputs: Tensor
    """Which channels of the whole network these are."""

    def writing_only(self, stays: Tensor) -> "Layer":
        return Layer(self.weight[stays], self.bias[stays], self.outputs[stays], self.inputs)

    def reading_only(self, stays: Tensor, moments: "Moments") -> "Layer":
        covariance = moments.covariance(_DAMPING).double()[stays]
        estimate = torch.linalg.solve(covariance[:, stays], covariance[:, ~stays]).float()
        lost, offsets = self.weight[:, ~stays], moments.mean[~stays] - moments.mean[stays] @ estimate
        weight = self.weight[:, stays] + torch.einsum("olrc,sl->osrc", lost, estimate)
        return Layer(weight, self.bias + lost.sum((2, 3)) @ offsets, self.outputs, self.inputs[stays])


class Moments:
    """Of a tensor's channels, over the cells of many pictures."""

    def __init__(self) -> None:
        self._count, self._sums, self._products = 0, torch.zeros(()), torch.zeros(())

    def add(self, value: Tensor) -> None:
        cells = value.permute(0, 2, 3, 1).flatten(0, 2)
        some = cells[torch.randperm(len(cells))[: _SAMPLED_CELLS * len(value)]].float()
        self._count += len(some)
        # In half precision the covariance would not be positive definite.
        with torch.autocast("cpu", enabled=False):
            self._sums, self._products = self._sums + some.sum(0), self._products + some.T @ some

    @property
    def mean(self) -> Tensor:
        return self._sums / self._count

    def covariance(self, damping: float) -> Tensor:
        """Damped, so that dead channels and twins leave it invertible."""
        plain = self._products / self._count - self.mean.outer(self.mean)
        return plain + damping * (plain.diag() + plain.diag().mean() / 5 + 1e-6).diag()


@dataclass
class Reading:
    """What one convolution reads and gives, and how much the loss hangs on each channel that it reads."""

    inputs: Moments
    spread: Tensor
    """The variance of each output."""
    stakes: Tensor
    cells: int = 0
    """Of its output, for the largest picture."""


class Survey(Run):
    """A run that notes each convolution's `Reading`, and which tensors must keep the same channels."""

    def __init__(self) -> None:
        super().__init__({})
        self.readings: dict[str, Reading] = {}
        self.sources: dict[str, str] = {}
        self._twins: dict[str, str] = {}

    def bundle(self, name: str) -> str:
        """One name for all tensors that are added to each other."""
        return self.bundle(self._twins[name]) if name in self._twins else name

    def conv(self, name: str, x: str, weight: Any, bias: Any, stride: int = 1, relu: bool = True) -> str:
        reading = self.readings.setdefault(name, Reading(Moments(), torch.zeros(()), torch.zeros(())))
        # A view of its own, so that the gradient is only that through this convolution.
        value = self.values["read"] = self.values[x].view_as(self.values[x]).requires_grad_()
        # The hook must not hold `value`, or neither would ever be freed.
        reading.inputs.add(plain := value.detach())

        def note(gradient: Tensor) -> None:
            centred = plain - reading.inputs.mean.view(-1, 1, 1).to(plain.dtype)
            reading.stakes = reading.stakes + (gradient * centred).sum((2, 3)).float().abs().sum(0)

        value.register_hook(note)  # type: ignore[no-untyped-call]
        output = self.values[super().conv(name, "read", weight, bias, stride, relu=False)]
        reading.spread = reading.spread.maximum(output.detach()[:2].float().var((0, 2, 3)))
        reading.cells, self.sources[name] = max(reading.cells, output[0, 0].numel()), x
        return self._keep(name, output.relu_() if relu else output)

    def add(self, name: str, x: str, y: str, relu: bool = True) -> str:
        self._join(name, x, y)
        return super().add(name, x, y, relu)

    def same_range(self, kind: str, x: str, *inputs: Any, **attributes: Any) -> str:
        self._join(x, name := super().same_range(kind, x, *inputs, **attributes))
        return name

    def _join(self, *names: str) -> None:
        first, *others = sorted(set(map(self.bundle, names)))
        self._twins.update(dict.fromkeys(others, first))


class _Bundle:
    """Ranks its channels, a chunk at a time."""

    def __init__(self, readings: Iterable[Reading]) -> None:
        covariances, stakes = zip(
            *((each.inputs.covariance(_DAMPING), each.stakes) for each in readings), strict=True
        )
        self._weights = torch.stack(stakes).square() / torch.stack([each.diag() for each in covariances])
        self._precisions = torch.stack(covariances).double().inverse().float()
        self.stays = torch.ones(len(stakes[0]), dtype=torch.bool)
        self._offer()

    def drop(self) -> None:
        self.stays[self._offered] = False
        self._offer()

    def _offer(self) -> None:
        """`harm` is what the next chunk would add to the loss."""
        self.harm, self._offered, free = 0.0, [], self.stays.clone()
        if free.sum() <= _CHUNK:
            self.harm = torch.inf
            return
        for _ in range(_CHUNK):
            harms = (self._weights / self._precisions.diagonal(dim1=1, dim2=2)).sum(0)
            channel = int(harms.where(free, torch.inf).argmin())
            self.harm, free[channel] = self.harm + float(harms[channel]), False
            self._offered.append(channel)
            # Its twins are no longer spare.
            column = self._precisions[:, :, [channel]]
            self._precisions.baddbmm_(column, (column / column[:, [channel]]).mT, alpha=-1)


def work(layers: Mapping[str, Layer], survey: Survey) -> Callable[[Mapping[str, int]], int]:
    """The multiplications for one picture, were the named bundles so wide."""
    terms = [
        (
            survey.bundle(name),
            survey.bundle(survey.sources[name]),
            survey.readings[name].cells,
            each.weight.shape,
        )
        for name, each in layers.items()
    ]
    return lambda widths: sum(
        cells * widths.get(own, outputs) * (widths.get(source, inputs) * rows * columns + _STORING)
        for own, source, cells, (outputs, inputs, rows, columns) in terms
    )


def pruned(layers: Mapping[str, Layer], survey: Survey, most: float) -> dict[str, Layer]:
    """With at most so many multiplications for one picture, or as few as there can be."""
    readers = defaultdict(list)
    for name, source in survey.sources.items():
        readers[survey.bundle(source)].append(survey.readings[name])
    bundles = {name: _Bundle(readers[name]) for name in {*map(survey.bundle, layers)} - {OUTPUT}}
    cost, widths = work(layers, survey), {name: len(bundles[name].stays) for name in sorted(bundles)}
    while (now := cost(widths)) > most and max(widths.values()) > _CHUNK:
        name = min(
            widths,
            key=lambda each: bundles[each].harm / (now - cost({**widths, each: widths[each] - _CHUNK})),
        )
        bundles[name].drop()
        widths[name] -= _CHUNK

    def slimmed(name: str, layer: Layer) -> Layer:
        if source := bundles.get(survey.bundle(survey.sources[name])):
            layer = layer.reading_only(source.stays, survey.readings[name].inputs)
        own = bundles.get(survey.bundle(name))
        return layer.writing_only(own.stays) if own else layer

    return {name: slimmed(name, layer) for name, layer in layers.items()}
