"""Defines, in PyTorch, the network that learns both body parts and a teacher's features."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from whowhere_services.runtime.models.onnx_graph import Weights
from whowhere_services.runtime.models.resnet import norm_after
from whowhere_training.reid.network import CHANNELS, BodyPartsNetwork

_HIDDEN = 256


class NormalisedConv(nn.Module):
    """Holds one pretrained convolution with its batch normalisation. All of both can learn."""

    def __init__(self, pretrained: Weights, name: str) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.tensor(pretrained[f"{name}.weight"]).float())
        self.norm = nn.BatchNorm2d(len(self.weight))
        self.norm.load_state_dict(
            {key: torch.tensor(pretrained[f"{norm_after(name)}.{key}"]) for key in self.norm.state_dict()}
        )

    def forward(self, x: Tensor, stride: int = 1) -> Tensor:
        return torch.as_tensor(
            self.norm(functional.conv2d(x, self.weight, None, stride, self.weight.shape[-1] // 2))
        )


class Student(nn.Module):
    """Adds a head to `BodyPartsNetwork` that predicts the teacher's feature map and embedding."""

    def __init__(self, pretrained: Weights, teacher_channels: int, teacher_dimensions: int) -> None:
        super().__init__()
        names = [key.removesuffix(".weight") for key, array in pretrained.items() if array.ndim == 4]
        self.body = BodyPartsNetwork(
            {
                name: NormalisedConv(pretrained, name)
                for name in sorted(names)
                if not name.startswith("layer4")
            }
        )
        self.local = nn.Conv2d(CHANNELS, _HIDDEN, 1)
        self.context = nn.Conv2d(CHANNELS, _HIDDEN, 1)
        self.features = nn.Conv2d(_HIDDEN, teacher_channels, 1)
        self.embedding = nn.Linear(_HIDDEN, teacher_dimensions)

    def forward(self, crops: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Return what `BodyPartsNetwork` does, and then what `Teacher` does."""
        cells, logits = self.body(crops)
        # The teacher's features in one cell depend on the whole crop, so each cell also gets the crop's mean.
        hidden = (self.local(cells) + self.context(cells.mean((2, 3), keepdim=True))).relu()
        return cells, logits, self.features(hidden), self.embedding(hidden.mean((2, 3))).relu()
