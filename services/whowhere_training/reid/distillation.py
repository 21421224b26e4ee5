"""Trains a `Student` on body parts, on telling synthetic people apart, and on a teacher's answers."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from whowhere_services.identity.recognition.body_parts.preprocessing import HEIGHT, WIDTH
from whowhere_services.runtime.models.onnx_graph import Weights
from whowhere_training.reid.network import ProjectionHead, contrastive_loss, parts_loss, pooled
from whowhere_training.reid.photo_people import PhotoPersonGenerator
from whowhere_training.reid.student import Student
from whowhere_training.reid.teacher import Teacher


@dataclass(frozen=True)
class DistillationConfig:
    """Holds the size of a step, and the weight of each loss. The loss on embeddings has a weight of 1."""

    synthetic_people: int = 128
    """Each step has two views of this many synthetic people."""
    photographs: int = 256
    """Each step also has this many views of photographed people, whom only the teacher describes."""
    learning_rate: float = 2e-3
    """AdamW's highest rate."""
    feature_map_weight: float = 1.0
    """The weight of the squared error in the teacher's feature map, relative to that map's variance."""
    parts_weight: float = 0.3
    """The weight of the loss on body parts."""
    contrastive_weight: float = 0.05
    """The weight of the contrastive loss on the parts. Higher fits the synthetic people more closely."""


class Batches(IterableDataset[tuple[Tensor, Tensor]]):
    """Yields crops without end, the synthetic ones first, and the body parts of those."""

    def __init__(
        self, make_generator: Callable[[int], PhotoPersonGenerator], config: DistillationConfig
    ) -> None:
        """`make_generator` takes a seed."""
        self._make_generator, self._config = make_generator, config

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        worker = get_worker_info()
        generator = self._make_generator(1 + worker.id if worker else 0)
        while True:
            crops, parts = generator.render_people(self._config.synthetic_people, 2)
            photographs = [generator.render_photograph() for _ in range(self._config.photographs)]
            yield torch.from_numpy(np.concatenate([crops, photographs])), torch.from_numpy(parts)

    def on(self, device: torch.device) -> Iterator[tuple[Tensor, Tensor]]:
        """Render on the spare cores, which a GPU needs all of, and move each batch to the device."""
        is_gpu = device.type == "cuda"
        # OpenCV's own threads do not survive the fork of a worker.
        cv2.setNumThreads(0)
        workers = len(os.sched_getaffinity(0)) - 1 if is_gpu else 0
        for crops, parts in DataLoader(self, batch_size=None, num_workers=workers, pin_memory=is_gpu):
            yield crops.to(device, non_blocking=True), parts.to(device, non_blocking=True)


class Distiller:
    """Holds a student and its optimiser."""

    def __init__(
        self,
        pretrained: Weights,
        teacher: Teacher,
        steps: int,
        device: torch.device,
        config: DistillationConfig,
    ) -> None:
        features, embeddings = teacher(torch.zeros(1, HEIGHT, WIDTH, 3, device=device))
        self.student = Student(pretrained, features.shape[1], embeddings.shape[1]).to(device)
        self.student.to(memory_format=torch.channels_last)
        self._head, self._config = ProjectionHead().to(device), config
        self._parameters = [*self.student.parameters(), *self._head.parameters()]
        self._optimiser = torch.optim.AdamW(self._parameters, weight_decay=0.02, fused=True)
        self._schedule = torch.optim.lr_scheduler.OneCycleLR(
            self._optimiser, config.learning_rate, steps, pct_start=0.05
        )

    def step(self, crops: Tensor, parts: Tensor, answers: tuple[Tensor, Tensor]) -> Tensor:
        """Learn from one batch and the teacher's answers to it. Return the loss on embeddings."""
        config, synthetic = self._config, len(parts)
        with torch.autocast(crops.device.type, torch.bfloat16):
            cells, logits, features, embeddings = self.student(crops)
        wanted_features, wanted_embeddings = answers
        wanted_features = functional.adaptive_avg_pool2d(wanted_features, features.shape[2:])
        embedding_loss = _relative_error(
            functional.normalize(embeddings.float()), functional.normalize(wanted_embeddings)
        )
        loss = (
            embedding_loss
            + config.feature_map_weight
            * _relative_error(features.float(), wanted_features / wanted_features.std())
            + config.parts_weight * parts_loss(logits[:synthetic], parts)
            + config.contrastive_weight
            * contrastive_loss(self._head(*pooled(cells[:synthetic], logits[:synthetic])))
        )
        self._optimiser.zero_grad()
        torch.autograd.backward(loss)
        torch.nn.utils.clip_grad_norm_(self._parameters, 5)
        self._optimiser.step()
        self._schedule.step()
        return embedding_loss.detach()


def distil(
    pretrained: Weights,
    teacher: Teacher,
    batches: Batches,
    steps: int,
    progress: Callable[[range], Iterable[int]],
    device: torch.device,
    config: DistillationConfig,
) -> Student:
    """Train a student for this many steps, and return it on the CPU."""
    torch.manual_seed(0)
    distiller = Distiller(pretrained, teacher, steps, device, config)
    for _, (crops, parts) in zip(progress(range(steps)), batches.on(device), strict=False):
        with torch.autocast(device.type, torch.float16, enabled=device.type == "cuda"):
            answers = teacher(crops)
        distiller.step(crops, parts, answers)
    return distiller.student.cpu().eval()


def _relative_error(found: Tensor, wanted: Tensor) -> Tensor:
    """Return the mean squared error as a share of the variance of `wanted` over the batch."""
    return functional.mse_loss(found, wanted) / wanted.var(0).mean()
