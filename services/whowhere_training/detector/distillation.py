"""Makes a trained network faster, which the command line calls slimming.

The network is pruned in stages. After each stage it is fine-tuned by knowledge distillation, with the
unpruned network as its teacher.
"""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from whowhere_services.detector.networks import architecture
from whowhere_services.runtime.models.onnx_graph import INPUT, Graph, Weights
from whowhere_training.detector import losses, pruning, quantisation
from whowhere_training.detector.batches import Batch, Batches, Sets
from whowhere_training.detector.frozen import FrozenNetwork
from whowhere_training.detector.layers import TorchGraph, in_half_precision
from whowhere_training.detector.pruning import Layer, LayerStatistics, StatisticsGraph
from whowhere_training.detector.train_step import TrainStep

# For each stage, this is the share of the full network's multiplications that is left, and the stage's
# relative number of rounds.
_STAGES = ((0.75, 1), (0.62, 1), (0.53, 2), (0.45, 2), (0.39, 2), (0.34, 28))
# This is the peak learning rate of both optimisers.
_LEARNING_RATE = 0.003
# In each stage, the learning rate rises over this many steps.
_WARM_UP_STEPS = 10
# The statistics that choose the channels to prune come from at most this many rounds.
_PRUNING_ROUNDS = 16
# The statistics that scale each `_LayerUpdate` come from at most this many rounds.
_WHITENING_ROUNDS = 6
# The pruned network also learns to copy the teacher's outputs of these layers. They carry what DETR learned,
# and a few thousand photographs alone are too few to learn people from.
_DISTILLED_LAYERS = ("side8", "side16", "side32")
# This weighs that copying against the other losses.
_FEATURE_LOSS_WEIGHT = 3.0


class _LayerUpdate(nn.Module):
    """Holds a learned change to one layer's weights.

    The change maps whitened inputs to outputs of unit size, so one learning rate suits all the layers.
    """

    def __init__(self, layer: Layer, stats: LayerStatistics) -> None:
        super().__init__()
        self._start, self._mean = layer, stats.inputs.mean
        self._whitening = torch.linalg.cholesky(stats.inputs.covariance(0.1)).inverse()
        self._sizes = (stats.output_variance + stats.output_variance.mean() / 10).sqrt()
        self.weight = nn.Parameter(torch.zeros(layer.weight.flatten(1).shape))
        self.bias = nn.Parameter(torch.zeros_like(layer.bias))

    def forward(self) -> Layer:
        outputs, inputs, side, _ = self._start.weight.shape
        kernels = self.weight.view(outputs, side, side, inputs) @ self._whitening
        kernels = kernels * (self._sizes / math.sqrt(side)).view(-1, 1, 1, 1)
        bias = self._start.bias + self._sizes * self.bias - (kernels.sum((1, 2)) * self._mean).sum(1)
        return self._start._replace(weight=kernels.permute(0, 3, 1, 2) + self._start.weight, bias=bias)


class Distillation:
    """Prunes and fine-tunes the network whose trained arrays are `whole`."""

    def __init__(self, sets: Sets, detr: Weights, whole: Weights, seed: int) -> None:
        torch.manual_seed(seed)
        self._detr, self._batches = detr, iter(Batches(sets, seed + 1))
        convolutions = architecture.convolutions_of(detr, whole)
        graph = Graph(architecture.ranges_of(whole))
        self._teacher = FrozenNetwork(graph, [architecture.cells(graph, convolutions), *_DISTILLED_LAYERS])
        self._layers = {
            name: Layer(torch.tensor(weight), torch.tensor(bias), *map(torch.arange, weight.shape[:2]))
            for name, (weight, bias) in convolutions.items()
        }
        self._full_cost = 0

    def rounds(self, count: int) -> Iterator[tuple[float, float]]:
        """Train for `count` rounds. Yield each round's loss on colour, and its loss on another camera."""
        shares, parts = zip(*_STAGES, strict=True)
        ends = (count * np.cumsum(parts) // sum(parts)).tolist()
        for share, steps in zip(shares, np.diff([0, *ends]).tolist(), strict=True):
            if steps:
                yield from self._stage(share, steps)

    def _stage(self, share: float, steps: int) -> Iterator[tuple[float, float]]:
        """Prune to this share of the full cost, and then fine-tune for `steps` rounds."""
        statistics = self._gather_statistics(min(steps, _PRUNING_ROUNDS))
        self._full_cost = self._full_cost or pruning.cost_model(self._layers, statistics)({})
        self._layers = pruning.pruned(self._layers, statistics, share * self._full_cost)
        by_layer = self._gather_statistics(min(steps, _WHITENING_ROUNDS)).by_layer
        updates = {name: _LayerUpdate(self._layers[name], stats) for name, stats in by_layer.items()}
        weights, biases = [each.weight for each in updates.values()], [each.bias for each in updates.values()]
        optimisers = (
            torch.optim.Muon(weights, _LEARNING_RATE, weight_decay=0, momentum=0.9, ns_steps=4),
            torch.optim.Adam(biases, _LEARNING_RATE, betas=(0.9, 0.99)),
        )
        train_step = TrainStep(optimisers, steps, _WARM_UP_STEPS)
        for pair in itertools.islice(self._batches, steps):
            with in_half_precision():
                layers = {name: each() for name, each in updates.items()}
                color, other = (self._loss(TorchGraph({}), layers, batch) for batch in pair)
            yield train_step.step(color, other)
        with torch.no_grad():
            self._layers = {name: each() for name, each in updates.items()}

    def trained(self) -> Weights:
        """Return the arrays that `architecture.network` reads, as `convolutions_of` there describes them."""
        backbone = architecture.backbone_of(self._detr)
        arrays: dict[str, Any] = {}
        for name, layer in self._layers.items():
            weight, bias, outputs, inputs = (each.contiguous().numpy() for each in layer)
            parts: dict[str, Any] = {"weight": weight.astype(np.float16)}
            if name in backbone:
                change = weight - architecture.kept_weights(backbone[name][0], outputs, inputs)
                step = np.abs(change).max(axis=(1, 2, 3), keepdims=True).clip(1e-12) / 127
                parts = {"change": np.rint(change / step).astype(np.int8, order="C"), "step": step}
                parts |= {"outputs": outputs.astype(np.int16), "inputs": inputs.astype(np.int16)}
            arrays |= {f"{name}/{part}": array for part, array in {**parts, "bias": bias}.items()}
        graph = Graph()
        architecture.cells(graph, architecture.convolutions_of(self._detr, arrays))
        return {**arrays, **quantisation.activation_ranges(graph, quantisation.sample_images(self._batches))}

    def _gather_statistics(self, rounds: int) -> StatisticsGraph:
        statistics = StatisticsGraph()
        for batch in itertools.chain.from_iterable(itertools.islice(self._batches, rounds)):
            with in_half_precision():
                loss = self._loss(statistics, self._layers, batch)
            torch.autograd.backward(loss)
        return statistics

    def _loss(self, graph: TorchGraph, layers: Mapping[str, Layer], batch: Batch) -> Tensor:
        """Return the summed losses on the labels, on the teacher's output and on the teacher's features."""
        teacher_cells, *features = self._teacher(batch.images)
        graph.values = {INPUT: torch.from_numpy(batch.images)}
        convolutions: dict[str, Any] = {name: layer[:2] for name, layer in layers.items()}
        cells = graph.values[architecture.cells(graph, convolutions)].float()
        feature_loss = sum(
            functional.mse_loss(graph.values[name].float(), each[:, layers[name].outputs])
            / each.var((0, 2, 3)).mean()
            for name, each in zip(_DISTILLED_LAYERS, features, strict=True)
        )
        truth = torch.from_numpy(batch.boxes)
        return (
            losses.detection_loss(cells, truth)
            + losses.distillation_loss(cells, teacher_cells)
            + _FEATURE_LOSS_WEIGHT * feature_loss
        )
