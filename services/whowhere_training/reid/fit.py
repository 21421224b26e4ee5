"""Trains the default descriptor on crops of a few people, and gives the arrays of its two weight files."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from whowhere.images import Rgb
from whowhere_services.identity.models import RESNET18
from whowhere_services.identity.recognition.body_parts import onnx_build
from whowhere_services.identity.recognition.body_parts.preprocessing import COMPONENTS, PARTS, network_inputs
from whowhere_services.runtime.models.fetch import weights_of
from whowhere_services.runtime.models.onnx_graph import INPUT, Graph, Weights
from whowhere_services.runtime.models.registry import OnnxRuntime
from whowhere_services.runtime.models.resnet import folded
from whowhere_training.reid.cutouts import cut_out
from whowhere_training.reid.network import CHANNELS, STRIDE, BodyPartsNetwork, ProjectionHead, pooled
from whowhere_training.reid.synthetic_people import PersonGenerator

Arrays = dict[str, NDArray[Any]]

_PEOPLE_PER_STEP = 32
_TEMPERATURE = 0.08
_PARTS_LOSS_WEIGHT = 2
# Layer 3's 256 channels vary most. At full weight they would hide the colour and texture of layers 1 and 2.
_CHANNEL_WEIGHTS = np.repeat([1, 0.75], [CHANNELS - 256, 256])
# The within-person covariance is estimated from this many views of each synthetic person.
_METRIC_VIEWS = 4
# metric.npz keeps this many directions in which one person's views vary.
_NUISANCES = 128
# The variation between real views counts for this much more than that between synthetic ones.
_REAL_WEIGHT = 1.5


def fit(
    people: Sequence[Sequence[Rgb]], steps: int, progress: Callable[[range], Iterable[int]]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Train the descriptor, and return the arrays of network.npz, and those of metric.npz."""
    pretrained = weights_of(RESNET18)
    torch.manual_seed(0)
    network = BodyPartsNetwork(folded(pretrained))
    # Only every second crop is used, since consecutive ones are near copies.
    people = [own[::2] for own in people]
    generator = PersonGenerator(cut_out(people, folded(pretrained)), seed=0)
    _train(network, generator, steps, progress)
    # The export uses one synthetic person for each step, so that a short trial is short there too.
    return _export(network, pretrained, generator, people, steps)


def _views(
    generator: PersonGenerator, people_count: int, views_per_person: int
) -> tuple[Rgb, NDArray[np.uint8]]:
    """Render views of new synthetic people, one person after the other.

    Return the crops, with shape (n, HEIGHT, WIDTH, 3), and their parts, with shape (n, HEIGHT, WIDTH).
    """
    crops, parts = zip(
        *(
            generator.render(person)
            for person in generator.sample_people(people_count)
            for _ in range(views_per_person)
        ),
        strict=True,
    )
    return np.array(crops), np.array(parts)


def _train(
    network: BodyPartsNetwork,
    generator: PersonGenerator,
    steps: int,
    progress: Callable[[range], Iterable[int]],
) -> None:
    """Minimise the sum of two losses.

    One is the cross-entropy of each cell's body part. The other is a contrastive loss (InfoNCE), in which
    each view must pick the other view of its person from the batch.
    """
    head = ProjectionHead()
    rates = [
        (network.backbone.parameters(), 2e-3),
        ([*network.hidden.parameters(), *network.parts.parameters()], 3e-3),
        ([network.places], 3e-2),
        (head.parameters(), 1e-3),
    ]
    optimiser = torch.optim.AdamW([{"params": group} for group, _ in rates], weight_decay=0.01)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, [rate for _, rate in rates], steps, pct_start=0.1
    )
    # Views 0 and 1 show one person, views 2 and 3 the next, and so on.
    partners = torch.arange(2 * _PEOPLE_PER_STEP) ^ 1
    for _ in progress(range(steps)):
        crops, parts = map(torch.tensor, _views(generator, _PEOPLE_PER_STEP, 2))
        with torch.autocast("cpu"):
            cells, logits = network(crops)
        truth = functional.one_hot(parts[:, 1::2, 1::2].long(), 1 + PARTS).permute(0, 3, 1, 2).float()
        parts_loss = functional.cross_entropy(logits.float(), functional.avg_pool2d(truth, STRIDE // 2))
        vectors = head(*pooled(cells, logits))
        similarities = (vectors @ vectors.T / _TEMPERATURE).fill_diagonal_(-99)
        optimiser.zero_grad()
        torch.autograd.backward(
            functional.cross_entropy(similarities, partners) + _PARTS_LOSS_WEIGHT * parts_loss
        )
        torch.nn.utils.clip_grad_norm_([*network.parameters(), *head.parameters()], 5)
        optimiser.step()
        schedule.step()


def _export(
    network: BodyPartsNetwork,
    pretrained: Weights,
    generator: PersonGenerator,
    people: Sequence[Sequence[Rgb]],
    people_count: int,
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Calibrate the quantisation, fit the principal components, and estimate the within-person covariance."""
    crops, _ = _views(generator, people_count, _METRIC_VIEWS)
    trained: Arrays = {name: value.half().numpy() for name, value in network.arrays().items()}
    graph = Graph()
    onnx_build.backbone(graph, pretrained, trained)
    ranges = graph.measure_ranges(np.array_split(crops[::_METRIC_VIEWS][:256], 8))
    trained |= {"steps": np.array(list(ranges)), "ranges": np.array(list(ranges.values()))}

    no_projection = {"mean": np.zeros(CHANNELS), "components": np.eye(CHANNELS)}
    session = OnnxRuntime().open(onnx_build.network(pretrained, trained | no_projection).SerializeToString())

    def described(crops: Iterable[Rgb]) -> NDArray[Any]:
        return np.array([session.run(None, {INPUT: network_inputs(crop)})[0].mean(axis=0) for crop in crops])

    parts = described(crops)
    centred = parts - parts.mean(axis=0)
    weighted = (centred * _CHANNEL_WEIGHTS).reshape(-1, CHANNELS)
    components = _CHANNEL_WEIGHTS[:, None] * _principal_axes(_covariance(weighted), COMPONENTS)[0].T
    trained |= {"mean": parts.mean(axis=0).astype(np.float16), "components": components.astype(np.float16)}

    synthetic = _within_person_covariance(np.split(centred @ components, people_count))
    real = _within_person_covariance([described(own) @ components for own in people])
    axes, deviations = _principal_axes(synthetic + _REAL_WEIGHT**2 * real, _NUISANCES)
    return trained, {"nuisances": (axes * deviations[:, None]).astype(np.float16)}


def _covariance(rows: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(rows.T @ rows / len(rows))


def _within_person_covariance(people: Iterable[NDArray[Any]]) -> NDArray[Any]:
    return _covariance(np.concatenate([(own - own.mean(axis=0)).reshape(len(own), -1) for own in people]))


def _principal_axes(covariance: NDArray[Any], count: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the `count` axes of most variance as rows, and the standard deviation along each."""
    variances, axes = np.linalg.eigh(covariance)
    return axes.T[::-1][:count], np.sqrt(variances[::-1][:count].clip(0))
