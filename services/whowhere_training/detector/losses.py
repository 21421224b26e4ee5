"""How far the cells are from the true boxes, and from a teacher's.

Every cell near a person's middle learns the box, as in TTFNet (Liu et al., 2020). Its score should be that
nearness times the overlap of its box, by the quality focal loss (Li et al., 2020).
"""

import torch
from torch import Tensor
from torch.nn import functional

from whowhere_services.detector.networks.person_network import MAX_LOG_DISTANCE, STRIDE

# The standard deviation of nearness, as a share of the box's sides, and its least in pixels.
_SIGMA_SHARE, _MIN_SIGMA_PIXELS = 0.15, 3.0
_MIN_CENTRENESS = 0.05
# Each person counts as this many cells against the background, whatever their size.
_CELLS_PER_PERSON = 10
_SCORE_WEIGHT, _BOX_WEIGHT, _TEACHER_WEIGHT = 0.2, 2.0, 20.0


def _decoded(cells: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each cell's logit, box and centre."""
    rows, columns = (torch.arange(side) + 0.5 for side in cells.shape[2:])
    centres = STRIDE * torch.cartesian_prod(rows, columns).flip(1)
    flat = cells.flatten(2).transpose(1, 2)
    distances = STRIDE * flat[..., 1:].clamp(max=MAX_LOG_DISTANCE).exp()
    return flat[..., 0], torch.cat([centres - distances[..., :2], centres + distances[..., 2:]], -1), centres


def _area(low: Tensor, high: Tensor) -> Tensor:
    sides = (high - low).clamp(0)
    return sides[..., 0] * sides[..., 1]


def _iou_and_giou(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """Intersection over union, and its generalised form, which also falls with the gap between the boxes."""
    intersection = _area(a[..., :2].maximum(b[..., :2]), a[..., 2:].minimum(b[..., 2:]))
    union = _area(a[..., :2], a[..., 2:]) + _area(b[..., :2], b[..., 2:]) - intersection + 1e-6
    hull = _area(a[..., :2].minimum(b[..., :2]), a[..., 2:].maximum(b[..., 2:])) + 1e-6
    return intersection / union, intersection / union + union / hull - 1


def detection_loss(cells: Tensor, truth: Tensor) -> Tensor:
    logits, boxes, centres = _decoded(cells)
    starts, ends, is_person = truth[:, :, None, :2], truth[:, :, None, 2:4], truth[:, :, None, 4]
    offsets, sides = (centres - (starts + ends) / 2).abs(), ends - starts
    gaussians = (-0.5 * (offsets / (_SIGMA_SHARE * sides).clamp(_MIN_SIGMA_PIXELS)).square().sum(-1)).exp()
    centreness, owner = (is_person * gaussians / gaussians.amax(-1, keepdim=True).clamp(1e-9)).max(1)
    centreness = centreness * (centreness > _MIN_CENTRENESS)
    owner_cell_count = (
        torch.zeros(truth.shape[:2]).scatter_add_(1, owner, centreness).clamp(1).gather(1, owner)
    )
    is_judged = ~((offsets < sides / 2).all(-1) & (is_person == 0)).any(1)
    weights = torch.where(centreness > 0, _CELLS_PER_PERSON / owner_cell_count, is_judged)

    iou, giou = _iou_and_giou(boxes, truth[..., :4].gather(1, owner[..., None].expand(-1, -1, 4)))
    target, shares = centreness * iou.detach(), centreness / owner_cell_count
    cross_entropy = functional.binary_cross_entropy_with_logits(logits, target, reduction="none")
    score_loss = (weights * cross_entropy * (logits.sigmoid() - target).square()).sum()
    box_loss = (shares * (1 - giou)).sum()
    return (_SCORE_WEIGHT * score_loss + _BOX_WEIGHT * box_loss) / shares.sum().clamp(len(logits))


def distillation_loss(cells: Tensor, teacher_cells: Tensor) -> Tensor:
    """The divergence of the scores, and the distance of the boxes where the teacher finds somebody."""
    teacher_scores = teacher_cells[:, 0].sigmoid()
    cross_entropy, entropy = (
        functional.binary_cross_entropy_with_logits(each[:, 0], teacher_scores)
        for each in (cells, teacher_cells)
    )
    return _TEACHER_WEIGHT * (
        cross_entropy - entropy + (teacher_scores * (cells - teacher_cells)[:, 1:].abs().mean(1)).mean()
    )
