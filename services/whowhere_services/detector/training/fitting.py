"""The training loop. The head learns on the backbone's features in eight bits, as they are served."""

import itertools
import random
from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from whowhere.images import Pixels
from whowhere_services.detector.architecture import OUTPUT, backbone_of, head, resnet50
from whowhere_services.detector.training.batches import Batch, Batches, Sets
from whowhere_services.detector.training.layers import Head
from whowhere_services.detector.training.losses import loss
from whowhere_services.runtime.building.graph import INPUT, Graph, Ranges, Weights
from whowhere_services.runtime.building.resnet import Convolutions
from whowhere_services.runtime.models import Engine

# The backbone costs most, so its features are kept for a while, and each round also learns from earlier ones.
_KEPT_ROUNDS, _STEPS_A_ROUND = 100, 3
_MATRIX_RATE, _OTHER_RATE, _WARM_UP_STEPS = 0.05, 0.01, 30
_OTHER_SENSORS_WEIGHT = 0.6
_RANGE_ROUNDS, _RANGE_SHARE = 6, 0.99995


class Seen(NamedTuple):
    features: list[Tensor]
    boxes: Tensor


class Training:
    def __init__(self, sets: Sets, detr: Weights, seed: int) -> None:
        torch.manual_seed(seed)
        self._random, self._backbone = random.Random(seed), backbone_of(detr)
        self._batches = iter(Batches(sets, seed))
        first = list(itertools.islice(self._batches, _RANGE_ROUNDS))
        self._samples = [batch.pictures[:1] for pair in first for batch in pair]
        self._ranges = _ranges(self._backbone, {}, self._samples)
        graph = Graph(self._ranges)
        self._session = Engine("auto", torch.get_num_threads()).open(
            graph.model(resnet50(graph, self._backbone)).SerializeToString()
        )
        self._element = torch.bfloat16 if torch.ops.mkldnn._is_mkldnn_bf16_supported() else torch.float32
        self.head = Head(self._seen(first[0][0]).features)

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
        steps = count * _STEPS_A_ROUND
        schedules = [
            torch.optim.lr_scheduler.LambdaLR(
                each, lambda step: min((step + 1) / _WARM_UP_STEPS, 1 - step / steps)
            )
            for each in optimisers
        ]
        kept: deque[list[Seen]] = deque(maxlen=_KEPT_ROUNDS)
        for _ in range(count):
            kept.append([self._seen(batch) for batch in next(self._batches)])
            losses = []
            for pair in (kept[-1], *self._random.choices(kept, k=_STEPS_A_ROUND - 1)):
                with torch.autocast("cpu", torch.bfloat16, enabled=self._element is torch.bfloat16):
                    cells = [self.head(seen.features) for seen in pair]
                color, other = (loss(each, seen.boxes) for each, seen in zip(cells, pair, strict=True))
                self.head.zero_grad()
                torch.autograd.backward(color + _OTHER_SENSORS_WEIGHT * other)
                torch.nn.utils.clip_grad_norm_(self.head.parameters(), 1.0)
                for optimiser, schedule in zip(optimisers, schedules, strict=True):
                    optimiser.step()
                    schedule.step()
                losses.append((color.item(), other.item()))
            yield losses[0]

    def trained(self) -> Weights:
        """The arrays that `architecture.network` reads. The last step stays in float."""
        own = {
            name: tuple(each.detach().numpy() for each in pair)
            for name, pair in self.head.convolutions().items()
        }
        ranges = {**_ranges(self._backbone, own, self._samples), **self._ranges}
        arrays = {
            f"{name}/range": np.array(ends, np.float32) for name, ends in ranges.items() if name != OUTPUT
        }
        return {**arrays, **self.head.arrays()}

    def _seen(self, batch: Batch) -> Seen:
        # One at a time, since a batch's layers would not fit the processor's cache.
        layers = zip(*(self._session.run(None, {INPUT: each[None]}) for each in batch.pictures), strict=True)
        features = [
            torch.cat(
                [
                    torch.from_numpy(each).to(self._element, memory_format=torch.channels_last)
                    for each in layer
                ]
            )
            for layer in layers
        ]
        return Seen(features, torch.from_numpy(batch.boxes))


def _ranges(backbone: Convolutions, own: Convolutions, samples: Sequence[Pixels]) -> Ranges:
    graph = Graph()
    layers = resnet50(graph, backbone)
    if own:
        graph.steps.clear()
        head(graph, own, layers)
    return graph.measure_ranges(samples, _RANGE_SHARE)
