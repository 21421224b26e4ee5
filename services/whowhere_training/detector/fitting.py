"""Trains the head on DETR's frozen backbone. The backbone runs in 8 bits, as it does in the service."""

import random
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from whowhere_services.detector.networks.architecture import OUTPUT, backbone_of, head, ranges_of, resnet50
from whowhere_services.runtime.models.onnx_graph import Graph, Weights
from whowhere_training.detector import quantisation
from whowhere_training.detector.batches import Batch, Batches, Sets
from whowhere_training.detector.frozen import FrozenNetwork
from whowhere_training.detector.layers import DTYPE, Head, in_half_precision
from whowhere_training.detector.losses import detection_loss
from whowhere_training.detector.train_step import TrainStep

# The backbone takes most of the time, so its features are cached for this many rounds, and used again.
_CACHED_ROUNDS = 100
# A round takes this many steps: one on new images, and the others on random cached ones.
_STEPS_PER_ROUND = 3
# This is the peak learning rate of the Muon optimiser, which trains the hidden layers' weights.
_MUON_RATE = 0.05
# This is the peak learning rate of Adam, which trains the biases and the output layer.
_ADAM_RATE = 0.01
# The learning rates rise over this many steps.
_WARM_UP_STEPS = 30


class _CachedBatch(NamedTuple):
    """Holds the backbone's feature maps for a batch, and the batch's true boxes."""

    features: list[Tensor]
    boxes: Tensor


class HeadTraining:
    """Trains a new head from random weights."""

    def __init__(self, sets: Sets, detr: Weights, seed: int) -> None:
        torch.manual_seed(seed)
        self._random, self._backbone = random.Random(seed), backbone_of(detr)
        self._batches = iter(Batches(sets, seed))
        self._samples, graph = quantisation.sample_images(self._batches), Graph()
        resnet50(graph, self._backbone)
        self._ranges = quantisation.activation_ranges(graph, self._samples)
        graph = Graph(ranges_of(self._ranges))
        self._frozen = FrozenNetwork(graph, resnet50(graph, self._backbone))
        self.head = Head(self._cached(next(self._batches)[0]).features)

    def rounds(self, count: int) -> Iterator[tuple[float, float]]:
        """Train for `count` rounds. Yield each round's loss on colour, and its loss on another camera."""
        matrices = [
            each for name, each in self.head.named_parameters() if each.ndim == 2 and OUTPUT not in name
        ]
        others = [each for name, each in self.head.named_parameters() if each.ndim < 2 or OUTPUT in name]
        optimisers = (
            torch.optim.Muon(
                matrices, _MUON_RATE, weight_decay=0.01, momentum=0.9, adjust_lr_fn="match_rms_adamw"
            ),
            torch.optim.Adam(others, _ADAM_RATE, betas=(0.9, 0.99)),
        )
        train_step = TrainStep(optimisers, count * _STEPS_PER_ROUND, _WARM_UP_STEPS)
        cache: deque[list[_CachedBatch]] = deque(maxlen=_CACHED_ROUNDS)
        for _ in range(count):
            cache.append([self._cached(batch) for batch in next(self._batches)])
            losses = []
            for pair in (cache[-1], *self._random.choices(cache, k=_STEPS_PER_ROUND - 1)):
                with in_half_precision():
                    cells = [self.head(batch.features) for batch in pair]
                color, other = (
                    detection_loss(each, batch.boxes) for each, batch in zip(cells, pair, strict=True)
                )
                losses.append(train_step.step(color, other))
            yield losses[0]

    def trained(self) -> Weights:
        """Return the arrays that `architecture.network` reads: the head, and every layer's range."""
        convolutions = {
            name: tuple(each.detach().numpy() for each in pair)
            for name, pair in self.head.convolutions().items()
        }
        graph = Graph()
        layers = resnet50(graph, self._backbone)
        graph.steps.clear()
        head(graph, convolutions, layers)
        return {**self._ranges, **quantisation.activation_ranges(graph, self._samples), **self.head.arrays()}

    def _cached(self, batch: Batch) -> _CachedBatch:
        features = self._frozen(batch.images)
        return _CachedBatch(
            [each.to(DTYPE, memory_format=torch.channels_last) for each in features],
            torch.from_numpy(batch.boxes),
        )
