"""One step of learning, from the loss on colour and that on another sensor."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.optim import Optimizer

_OTHER_SENSORS_WEIGHT = 0.6


class TrainStep:
    """The rates rise for the first steps, and fall to nothing at the last."""

    def __init__(self, optimisers: Sequence[Optimizer], steps: int, warm_up: int) -> None:
        self._parameters = [each for optimiser in optimisers for each in optimiser.param_groups[0]["params"]]
        self._schedules = [
            torch.optim.lr_scheduler.LambdaLR(each, lambda step: min((step + 1) / warm_up, 1 - step / steps))
            for each in optimisers
        ]

    def step(self, color: Tensor, other: Tensor) -> tuple[float, float]:
        torch.autograd.backward(color + _OTHER_SENSORS_WEIGHT * other)
        torch.nn.utils.clip_grad_norm_(self._parameters, 1.0)
        for schedule in self._schedules:
            schedule.optimizer.step()
            schedule.optimizer.zero_grad()
            schedule.step()
        return color.item(), other.item()
