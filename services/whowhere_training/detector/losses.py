"""How far the cells are from the true boxes, and from a teacher's.

Every cell near a person's middle learns the box, as in TTFNet (Liu et al., 2020). Its score should be that
nearness times the overlap of its box, by the quality focal loss (Li et al., 2020).
"""

import torch
from torch import Tensor
from torch.nn import functional

from whowhere_services.detector.networks.person_network import MAX_LOG_DISTANCE, STRIDE

# The standard deviation of nearness, as a share of the box's sides, and its least in pixels.
_SPREAD, _LEAST_SPREAD = 0.15, 3.0
_LEAST_NEARNESS = 0.05
# Each person counts as this many cells against the background, whatever their size.
_CELLS_A_PERSON = 10
_SCORE_WEIGHT, _BOX_WEIGHT, _TEACHER_WEIGHT = 0.2, 2.0, 20.0


def _decoded(cells: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each cell's logit, box and centre."""
    rows, columns = (torch.arange(side) + 0.5 for side in cells.shape[2:])
    centres = STRIDE * torch.cartesian_prod(rows, columns).flip(1)
    flat = cells.flatten(2).transpose(1, 2)
    reach = STRIDE * flat[..., 1:].clamp(max=MAX_LOG_DISTANCE).exp()
    return flat[..., 0], torch.cat([centres - reach[..., :2], centres + reach[..., 2:]], -1), centres


def _area(low: Tensor, high: Tensor) -> Tensor:
    sides = (high - low).clamp(0)
    return sides[..., 0] * sides[..., 1]


def _overlaps(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """Intersection over union, and its generalised form, which also falls with the gap between the boxes."""
    shared = _area(a[..., :2].maximum(b[..., :2]), a[..., 2:].minimum(b[..., 2:]))
    union = _area(a[..., :2], a[..., 2:]) + _area(b[..., :2], b[..., 2:]) - shared + 1e-6
    hull = _area(a[..., :2].minimum(b[..., :2]), a[..., 2:].maximum(b[..., 2:])) + 1e-6
    return shared / union, shared / union + union / hull - 1


def loss(cells: Tensor, truth: Tensor) -> Tensor:
    logits, boxes, centres = _decoded(cells)
    starts, ends, counts = truth[:, :, None, :2], truth[:, :, None, 2:4], truth[:, :, None, 4]
    offsets, sides = (centres - (starts + ends) / 2).abs(), ends - starts
    bells = (-0.5 * (offsets / (_SPREAD * sides).clamp(_LEAST_SPREAD)).square().sum(-1)).exp()
    nearness, owner = (counts * bells / bells.amax(-1, keepdim=True).clamp(1e-9)).max(1)
    nearness = nearness * (nearness > _LEAST_NEARNESS)
    owners_cells = torch.zeros(truth.shape[:2]).scatter_add_(1, owner, nearness).clamp(1).gather(1, owner)
    is_judged = ~((offsets < sides / 2).all(-1) & (counts == 0)).any(1)
    weights = torch.where(nearness > 0, _CELLS_A_PERSON / owners_cells, is_judged)

    overlap, generalised = _overlaps(boxes, truth[..., :4].gather(1, owner[..., None].expand(-1, -1, 4)))
    wanted, shares = nearness * overlap.detach(), nearness / owners_cells
    surprise = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
    on_scores = (weights * surprise * (logits.sigmoid() - wanted).square()).sum()
    on_boxes = (shares * (1 - generalised)).sum()
    return (_SCORE_WEIGHT * on_scores + _BOX_WEIGHT * on_boxes) / shares.sum().clamp(len(logits))


def disagreement(cells: Tensor, taught: Tensor) -> Tensor:
    """The divergence of the scores, and the distance of the boxes where the teacher finds somebody."""
    likely = taught[:, 0].sigmoid()
    own, least = (functional.binary_cross_entropy_with_logits(each[:, 0], likely) for each in (cells, taught))
    return _TEACHER_WEIGHT * (own - least + (likely * (cells - taught)[:, 1:].abs().mean(1)).mean())
