"""The training loop. The head learns on the backbone's features in eight bits, as they are served."""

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

# The backbone costs most, so its features are kept for a while, and each round also learns from earlier ones.
_CACHED_ROUNDS, _STEPS_PER_ROUND = 100, 3
_MUON_RATE, _ADAM_RATE, _WARM_UP_STEPS = 0.05, 0.01, 30


class _CachedBatch(NamedTuple):
    features: list[Tensor]
    boxes: Tensor


class HeadTraining:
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
        """Yields the losses on each round's new colour pictures, and on those of another sensor."""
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
        """The arrays that `architecture.network` reads."""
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
