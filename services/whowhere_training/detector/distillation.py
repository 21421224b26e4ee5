"""Makes a trained network cheaper: it is pruned in stages, and after each, it learns from the whole one."""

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
from whowhere_training.detector.frozen import Frozen
from whowhere_training.detector.layers import Run, in_half_precision
from whowhere_training.detector.pruning import Layer, Reading, Survey
from whowhere_training.detector.train_step import Descent

# What is left of the whole network's work after each stage, and the stage's part of the rounds.
_STAGES = ((0.75, 1), (0.62, 1), (0.53, 2), (0.45, 2), (0.39, 2), (0.34, 28))
_RATE, _WARM_UP_STEPS = 0.003, 10
_CHOOSING_ROUNDS, _SCALING_ROUNDS = 16, 6
# A few thousand photographs are too few to learn people from. These features carry what DETR learned.
_COPIED, _COPYING_WEIGHT = ("side8", "side16", "side32"), 3.0


class _Tuned(nn.Module):
    """A change to a layer, from whitened inputs to outputs of unit size, so one rate suits all layers."""

    def __init__(self, layer: Layer, reading: Reading) -> None:
        super().__init__()
        self._start, self._mean = layer, reading.inputs.mean
        self._whitening = torch.linalg.cholesky(reading.inputs.covariance(0.1)).inverse()
        self._sizes = (reading.spread + reading.spread.mean() / 10).sqrt()
        self.weight = nn.Parameter(torch.zeros(layer.weight.flatten(1).shape))
        self.bias = nn.Parameter(torch.zeros_like(layer.bias))

    def forward(self) -> Layer:
        outputs, inputs, side, _ = self._start.weight.shape
        kernels = self.weight.view(outputs, side, side, inputs) @ self._whitening
        kernels = kernels * (self._sizes / math.sqrt(side)).view(-1, 1, 1, 1)
        bias = self._start.bias + self._sizes * self.bias - (kernels.sum((1, 2)) * self._mean).sum(1)
        return self._start._replace(weight=kernels.permute(0, 3, 1, 2) + self._start.weight, bias=bias)


class Slimming:
    def __init__(self, sets: Sets, detr: Weights, whole: Weights, seed: int) -> None:
        torch.manual_seed(seed)
        self._detr, self._batches = detr, iter(Batches(sets, seed + 1))
        convolutions = architecture.convolutions_of(detr, whole)
        graph = Graph(architecture.ranges_of(whole))
        self._teacher = Frozen(graph, [architecture.cells(graph, convolutions), *_COPIED])
        self._layers = {
            name: Layer(torch.tensor(weight), torch.tensor(bias), *map(torch.arange, weight.shape[:2]))
            for name, (weight, bias) in convolutions.items()
        }
        self._whole_work = 0

    def rounds(self, count: int) -> Iterator[tuple[float, float]]:
        """Yields the losses on each round's colour pictures, and on those of another sensor."""
        shares, parts = zip(*_STAGES, strict=True)
        ends = (count * np.cumsum(parts) // sum(parts)).tolist()
        for share, steps in zip(shares, np.diff([0, *ends]).tolist(), strict=True):
            if steps:
                yield from self._stage(share, steps)

    def _stage(self, share: float, steps: int) -> Iterator[tuple[float, float]]:
        survey = self._surveyed(min(steps, _CHOOSING_ROUNDS))
        self._whole_work = self._whole_work or pruning.work(self._layers, survey)({})
        self._layers = pruning.pruned(self._layers, survey, share * self._whole_work)
        readings = self._surveyed(min(steps, _SCALING_ROUNDS)).readings
        tuned = {name: _Tuned(self._layers[name], reading) for name, reading in readings.items()}
        weights, biases = [each.weight for each in tuned.values()], [each.bias for each in tuned.values()]
        optimisers = (
            torch.optim.Muon(weights, _RATE, weight_decay=0, momentum=0.9, ns_steps=4),
            torch.optim.Adam(biases, _RATE, betas=(0.9, 0.99)),
        )
        descent = Descent(optimisers, steps, _WARM_UP_STEPS)
        for pair in itertools.islice(self._batches, steps):
            with in_half_precision():
                layers = {name: each() for name, each in tuned.items()}
                color, other = (self._loss(Run({}), layers, batch) for batch in pair)
            yield descent.step(color, other)
        with torch.no_grad():
            self._layers = {name: each() for name, each in tuned.items()}

    def trained(self) -> Weights:
        """The arrays that `architecture.network` reads."""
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
        return {**arrays, **quantisation.measured(graph, quantisation.samples_of(self._batches))}

    def _surveyed(self, rounds: int) -> Survey:
        survey = Survey()
        for batch in itertools.chain.from_iterable(itertools.islice(self._batches, rounds)):
            with in_half_precision():
                loss = self._loss(survey, self._layers, batch)
            torch.autograd.backward(loss)
        return survey

    def _loss(self, run: Run, layers: Mapping[str, Layer], batch: Batch) -> Tensor:
        taught, *features = self._teacher(batch.pictures)
        run.values = {INPUT: torch.from_numpy(batch.pictures)}
        convolutions: dict[str, Any] = {name: layer[:2] for name, layer in layers.items()}
        cells = run.values[architecture.cells(run, convolutions)].float()
        unlike = sum(
            functional.mse_loss(run.values[name].float(), each[:, layers[name].outputs])
            / each.var((0, 2, 3)).mean()
            for name, each in zip(_COPIED, features, strict=True)
        )
        truth = torch.from_numpy(batch.boxes)
        return losses.loss(cells, truth) + losses.disagreement(cells, taught) + _COPYING_WEIGHT * unlike
