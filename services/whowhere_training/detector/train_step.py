"""Takes one optimisation step, from the loss on colour and the loss on another camera."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.optim import Optimizer

# The loss on depth or thermal images has this weight, and the loss on colour has the weight 1.
_OTHER_SENSORS_WEIGHT = 0.6


class TrainStep:
    """Steps several optimisers together, with gradient clipping and a learning rate schedule.

    The rates rise linearly over the first `warm_up` steps, and fall linearly to 0 at the last of `steps`.
    """

    def __init__(self, optimisers: Sequence[Optimizer], steps: int, warm_up: int) -> None:
        self._parameters = [each for optimiser in optimisers for each in optimiser.param_groups[0]["params"]]
        self._schedules = [
            torch.optim.lr_scheduler.LambdaLR(each, lambda step: min((step + 1) / warm_up, 1 - step / steps))
            for each in optimisers
        ]

    def step(self, color: Tensor, other: Tensor) -> tuple[float, float]:
        """Update the parameters from the two losses, and return both as numbers."""
        torch.autograd.backward(color + _OTHER_SENSORS_WEIGHT * other)
        torch.nn.utils.clip_grad_norm_(self._parameters, 1.0)
        for schedule in self._schedules:
            schedule.optimizer.step()
            schedule.optimizer.zero_grad()
            schedule.step()
        return color.item(), other.item()
