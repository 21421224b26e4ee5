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
from whowhere_training.detector.frozen import Frozen
from whowhere_training.detector.layers import ELEMENT, Head, in_half_precision
from whowhere_training.detector.losses import loss
from whowhere_training.detector.train_step import Descent

# The backbone costs most, so its features are kept for a while, and each round also learns from earlier ones.
_KEPT_ROUNDS, _STEPS_A_ROUND = 100, 3
_MATRIX_RATE, _OTHER_RATE, _WARM_UP_STEPS = 0.05, 0.01, 30


class Seen(NamedTuple):
    features: list[Tensor]
    boxes: Tensor


class Training:
    def __init__(self, sets: Sets, detr: Weights, seed: int) -> None:
        torch.manual_seed(seed)
        self._random, self._backbone = random.Random(seed), backbone_of(detr)
        self._batches = iter(Batches(sets, seed))
        self._samples, graph = quantisation.samples_of(self._batches), Graph()
        resnet50(graph, self._backbone)
        self._ranges = quantisation.measured(graph, self._samples)
        graph = Graph(ranges_of(self._ranges))
        self._frozen = Frozen(graph, resnet50(graph, self._backbone))
        self.head = Head(self._seen(next(self._batches)[0]).features)

    def rounds(self, count: int) -> Iterator[tuple[float, float]]:
        """Yields the losses on each round's new colour pictures, and on those of another sensor."""
        matrices = [
            each for name, each in self.head.named_parameters() if each.ndim == 2 and OUTPUT not in name
        ]
        others = [each for name, each in self.head.named_parameters() if each.ndim < 2 or OUTPUT in name]
        optimisers = (
            torch.optim.Muon(
                matrices, _MATRIX_RATE, weight_decay=0.01, momentum=0.9, adjust_lr_fn="match_rms_adamw"
            ),
            torch.optim.Adam(others, _OTHER_RATE, betas=(0.9, 0.99)),
        )
        descent = Descent(optimisers, count * _STEPS_A_ROUND, _WARM_UP_STEPS)
        kept: deque[list[Seen]] = deque(maxlen=_KEPT_ROUNDS)
        for _ in range(count):
            kept.append([self._seen(batch) for batch in next(self._batches)])
            losses = []
            for pair in (kept[-1], *self._random.choices(kept, k=_STEPS_A_ROUND - 1)):
                with in_half_precision():
                    cells = [self.head(seen.features) for seen in pair]
                color, other = (loss(each, seen.boxes) for each, seen in zip(cells, pair, strict=True))
                losses.append(descent.step(color, other))
            yield losses[0]

    def trained(self) -> Weights:
        """The arrays that `architecture.network` reads."""
        own = {
            name: tuple(each.detach().numpy() for each in pair)
            for name, pair in self.head.convolutions().items()
        }
        graph = Graph()
        layers = resnet50(graph, self._backbone)
        graph.steps.clear()
        head(graph, own, layers)
        return {**self._ranges, **quantisation.measured(graph, self._samples), **self.head.arrays()}

    def _seen(self, batch: Batch) -> Seen:
        features = self._frozen(batch.pictures)
        return Seen(
            [each.to(ELEMENT, memory_format=torch.channels_last) for each in features],
            torch.from_numpy(batch.boxes),
        )
