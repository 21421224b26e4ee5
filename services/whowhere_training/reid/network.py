"""Defines the default descriptor's network in PyTorch. The service's `onnx_build.py` has it in ONNX."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from whowhere_services.identity.recognition.body_parts.preprocessing import HEIGHT, PARTS, WIDTH
from whowhere_services.runtime.models.imagenet import DEVIATION, MEAN
from whowhere_services.runtime.models.resnet import Convolutions

# A cell has the channels of the backbone's first three layers.
CHANNELS = 64 + 128 + 256
# A cell is this many pixels wide and high.
STRIDE = 8
_TRAINED_LAYERS = ("layer2", "layer3")
_RANK = 16
_HIDDEN = 32
_HEAD_WIDTH = 128


class _LowRankAdaptedConv(nn.Module):
    """Adds a trained change of low rank (LoRA) to a frozen convolution. Only the change has to ship."""

    def __init__(self, weight: Tensor, bias: Tensor, learns: bool) -> None:
        super().__init__()
        self.weight, self.bias = weight, bias
        self.size = weight.flatten(1).norm(dim=1, keepdim=True)
        fan_in = weight[0].numel()
        self.up = nn.Parameter(torch.zeros(len(weight), _RANK), learns)
        self.down = nn.Parameter(torch.randn(_RANK, fan_in) / fan_in**0.5, learns)
        self.shift = nn.Parameter(torch.zeros(len(weight)), learns)

    def forward(self, x: Tensor, stride: int = 1) -> Tensor:
        weight = self.weight + ((self.size * self.up) @ self.down).view_as(self.weight)
        return functional.conv2d(x, weight, self.bias + self.shift, stride, weight.shape[-1] // 2)


class BodyPartsNetwork(nn.Module):
    """Computes features for each 8x8 cell of a crop, and predicts which body part the cell shows."""

    def __init__(self, pretrained: Convolutions) -> None:
        super().__init__()
        self.convolutions = {
            name: _LowRankAdaptedConv(
                torch.tensor(weight), torch.tensor(bias), name.startswith(_TRAINED_LAYERS)
            )
            for name, (weight, bias) in pretrained.items()
            if not name.startswith("layer4")
        }
        self.backbone = nn.ModuleList(self.convolutions.values())
        self.hidden = nn.Conv2d(CHANNELS, _HIDDEN, 1)
        self.parts = nn.Conv2d(_HIDDEN, 1 + PARTS, 3, padding=1)
        self.places = nn.Parameter(torch.zeros(_HIDDEN, HEIGHT // STRIDE, WIDTH // STRIDE))

    def forward(self, crops: Tensor) -> tuple[Tensor, Tensor]:
        """Map crops of shape (n, 128, 64, 3), with values from 0 to 255, to features and logits.

        The features have shape (n, CHANNELS, 16, 8). The logits have shape (n, 1 + PARTS, 16, 8), with the
        background first.
        """
        x = ((crops / 255 - torch.tensor(MEAN)) / torch.tensor(DEVIATION)).permute(0, 3, 1, 2)
        x = functional.max_pool2d(self.convolutions["conv1"](x, 2).relu(), 3, 2, 1)
        first = self._layer("layer1", x, 1)
        second = self._layer("layer2", first, 2)
        third = self._layer("layer3", second, 2)
        cells = torch.cat(
            [functional.avg_pool2d(first, 2), second, functional.interpolate(third, None, 2)], 1
        )
        return cells, self.parts((self.hidden(cells) + self.places).relu())

    def arrays(self) -> dict[str, Tensor]:
        """Return the trained weights, under the names that `onnx_build.py` reads."""
        found = {name: value for name, value in self.state_dict().items() if not name.startswith("backbone")}
        for name, each in self.convolutions.items():
            if each.up.requires_grad:
                found |= {
                    f"{name}.up": each.size * each.up,
                    f"{name}.down": each.down,
                    f"{name}.shift": each.shift,
                }
        return {name: value.detach() for name, value in found.items()}

    def _layer(self, layer: str, x: Tensor, stride: int) -> Tensor:
        for block, step in ((f"{layer}.0", stride), (f"{layer}.1", 1)):
            y = self.convolutions[f"{block}.conv2"](self.convolutions[f"{block}.conv1"](x, step).relu())
            x = (y + (x if step == 1 else self.convolutions[f"{block}.downsample.0"](x, step))).relu()
        return x


class ProjectionHead(nn.Module):
    """Projects the parts to the unit vector that the contrastive loss compares. It does not ship.

    It learns what is peculiar to synthetic people, so that the backbone does not have to.
    """

    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(PARTS * CHANNELS, affine=False, eps=1e-3)
        self.weight = nn.Parameter(
            torch.stack([nn.init.orthogonal_(torch.empty(CHANNELS, _HEAD_WIDTH)) for _ in range(PARTS)])
        )

    def forward(self, parts: Tensor, areas: Tensor) -> Tensor:
        projected = torch.einsum("npc,pcd->npd", self.norm(parts.flatten(1)).view_as(parts), self.weight)
        return functional.normalize((projected * areas / (areas + 1.5)).flatten(1))


def pooled(cells: Tensor, logits: Tensor) -> tuple[Tensor, Tensor]:
    """Return each part's features, with shape (n, PARTS, CHANNELS), and its area, with shape (n, PARTS, 1).

    The features are the square root of the weighted mean of the part's cells. The area is counted in cells.
    """
    shares = logits.float().softmax(1)[:, 1:].flatten(2)
    areas = shares.sum(2, keepdim=True)
    return (shares @ cells.float().flatten(2).mT / (areas + 1e-3) + 0.01).sqrt(), areas
