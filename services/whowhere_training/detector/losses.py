"""Defines the losses of the network's output against the true boxes, and against a teacher's output.

Every cell near a person's middle learns that person's box, as in TTFNet (Liu et al., 2020). How near it is,
its centreness, is a Gaussian around the middle of the box. The target of its score is the centreness times
the IoU of its own box, with the quality focal loss (Li et al., 2020).
"""

import torch
from torch import Tensor
from torch.nn import functional

from whowhere_services.detector.networks.person_network import MAX_LOG_DISTANCE, STRIDE

# The standard deviation of the centreness is this share of the box's sides.
_SIGMA_SHARE = 0.15
# It is at least this many pixels, so that a small box still reaches a cell.
_MIN_SIGMA_PIXELS = 3.0
# A cell with a lower centreness is background.
_MIN_CENTRENESS = 0.05
# Against the background, each person weighs as much as this many cells, whatever their size.
_CELLS_PER_PERSON = 10
# This weighs the loss on the scores.
_SCORE_WEIGHT = 0.2
# This weighs the loss on the boxes.
_BOX_WEIGHT = 2.0
# This weighs the distillation loss against the two above.
_TEACHER_WEIGHT = 20.0


def _decoded(cells: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return each cell's logit, box and centre, with the cells flattened. Boxes and centres are in pixels."""
    rows, columns = (torch.arange(side) + 0.5 for side in cells.shape[2:])
    centres = STRIDE * torch.cartesian_prod(rows, columns).flip(1)
    flat = cells.flatten(2).transpose(1, 2)
    distances = STRIDE * flat[..., 1:].clamp(max=MAX_LOG_DISTANCE).exp()
    return flat[..., 0], torch.cat([centres - distances[..., :2], centres + distances[..., 2:]], -1), centres


def _area(low: Tensor, high: Tensor) -> Tensor:
    sides = (high - low).clamp(0)
    return sides[..., 0] * sides[..., 1]


def _iou_and_giou(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """Return the IoU, and the generalised IoU, which also falls as the gap between the boxes grows."""
    intersection = _area(a[..., :2].maximum(b[..., :2]), a[..., 2:].minimum(b[..., 2:]))
    union = _area(a[..., :2], a[..., 2:]) + _area(b[..., :2], b[..., 2:]) - intersection + 1e-6
    hull = _area(a[..., :2].minimum(b[..., :2]), a[..., 2:].maximum(b[..., 2:])) + 1e-6
    return intersection / union, intersection / union + union / hull - 1


def detection_loss(cells: Tensor, truth: Tensor) -> Tensor:
    """Return the quality focal loss on the scores plus the generalised IoU loss on the boxes.

    `cells` has the shape (images, 5, rows, columns), and `truth` is the `boxes` of a `Batch`.
    """
    logits, boxes, centres = _decoded(cells)
    starts, ends, is_person = truth[:, :, None, :2], truth[:, :, None, 2:4], truth[:, :, None, 4]
    offsets, sides = (centres - (starts + ends) / 2).abs(), ends - starts
    gaussians = (-0.5 * (offsets / (_SIGMA_SHARE * sides).clamp(_MIN_SIGMA_PIXELS)).square().sum(-1)).exp()
    # Each cell belongs to the person for whom its centreness is highest.
    centreness, owner = (is_person * gaussians / gaussians.amax(-1, keepdim=True).clamp(1e-9)).max(1)
    centreness = centreness * (centreness > _MIN_CENTRENESS)
    owner_cell_count = (
        torch.zeros(truth.shape[:2]).scatter_add_(1, owner, centreness).clamp(1).gather(1, owner)
    )
    # A background cell inside an ignored region gives no loss.
    is_judged = ~((offsets < sides / 2).all(-1) & (is_person == 0)).any(1)
    weights = torch.where(centreness > 0, _CELLS_PER_PERSON / owner_cell_count, is_judged)

    iou, giou = _iou_and_giou(boxes, truth[..., :4].gather(1, owner[..., None].expand(-1, -1, 4)))
    target, shares = centreness * iou.detach(), centreness / owner_cell_count
    cross_entropy = functional.binary_cross_entropy_with_logits(logits, target, reduction="none")
    score_loss = (weights * cross_entropy * (logits.sigmoid() - target).square()).sum()
    box_loss = (shares * (1 - giou)).sum()
    return (_SCORE_WEIGHT * score_loss + _BOX_WEIGHT * box_loss) / shares.sum().clamp(len(logits))


def distillation_loss(cells: Tensor, teacher_cells: Tensor) -> Tensor:
    """Return how far the output is from the teacher's.

    It is the Kullback-Leibler divergence of the scores, plus the L1 distance of the boxes' parameters,
    weighted by the teacher's score.
    """
    teacher_scores = teacher_cells[:, 0].sigmoid()
    cross_entropy, entropy = (
        functional.binary_cross_entropy_with_logits(each[:, 0], teacher_scores)
        for each in (cells, teacher_cells)
    )
    return _TEACHER_WEIGHT * (
        cross_entropy - entropy + (teacher_scores * (cells - teacher_cells)[:, 1:].abs().mean(1)).mean()
    )
