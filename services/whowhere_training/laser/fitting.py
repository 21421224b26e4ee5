"""Fits the network with hard negative mining: it is shown most often the furniture that it gets wrong."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise

import numpy as np
import torch
from numpy.random import Generator
from sklearn.linear_model import LogisticRegression
from torch import nn

from whowhere.errors import InvalidInputError
from whowhere_services.tracker.config import DEFAULT_CONFIG
from whowhere_services.tracker.laser import leg_network
from whowhere_services.tracker.laser.vote_clustering import cluster_votes
from whowhere_training.laser.examples import Examples, ScanSample

_LAYER_WIDTHS = (leg_network.INPUT_SIZE, 160, 112, 80, 64, 3)
_BATCH_SIZE = 4096
# These are the learning rates of Muon, for the hidden layers' weights, and of AdamW, for all the rest.
_LEARNING_RATES = 0.016, 0.005
# The loss of the votes has this weight, where that of the classification has 1.
_OFFSET_WEIGHT = 4.0
# A negative example that the network already rejects is drawn with this chance in each epoch.
_EASY_NEGATIVE_CHANCE = 0.06
_EPOCHS_BETWEEN_MINING = 3


def fit(rng: Generator, examples: Examples, epochs: int, progress: Iterable[int]) -> leg_network.LegNetwork:
    """Return a trained network that is not yet calibrated. `progress` yields the epochs' indices."""
    torch.manual_seed(int(rng.integers(2**31)))
    dense = [nn.Linear(*widths) for widths in pairwise(_LAYER_WIDTHS)]
    model = nn.Sequential(*[layer for each in dense for layer in (each, nn.ReLU(inplace=True))][:-1])
    optimisers = (
        torch.optim.Muon([each.weight for each in dense[:-1]], weight_decay=0.02),
        torch.optim.AdamW([dense[-1].weight, *(each.bias for each in dense)], weight_decay=0.01),
    )
    features, on_person, offsets = map(torch.from_numpy, examples)
    chances = np.where(examples.on_person, 1, 3 * _EASY_NEGATIVE_CHANCE)
    for epoch in progress:
        if epoch % _EPOCHS_BETWEEN_MINING == 1:
            with torch.no_grad():
                scores = torch.cat(
                    [model(rows.float())[:, 0] for rows in torch.split(features, _BATCH_SIZE)]
                ).sigmoid()
            chances = np.where(examples.on_person, 1, (20 * scores.numpy()).clip(_EASY_NEGATIVE_CHANCE, 1))
        # Each example is weighted by how rarely it is drawn, so that the scores stay probabilities.
        drawn = torch.from_numpy(rng.permutation((rng.random(len(chances)) < chances).nonzero()[0]))
        weights = torch.from_numpy(1 / chances).float()
        batches = torch.split(drawn, _BATCH_SIZE)
        for index, batch in enumerate(batches):
            done = (epoch + index / len(batches)) / epochs
            rows, targets, is_person = features[batch].float(), offsets[batch], on_person[batch].float()
            _mirror_half(rows, targets)
            outputs = model(rows)
            loss = nn.functional.binary_cross_entropy_with_logits(outputs[:, 0], is_person, weights[batch])
            errors = nn.functional.smooth_l1_loss(outputs[:, 1:], targets, reduction="none", beta=0.05)
            model.zero_grad()
            (loss + _OFFSET_WEIGHT * (errors * is_person[:, None]).mean()).backward()  # type: ignore[no-untyped-call]
            for optimiser, rate in zip(optimisers, _LEARNING_RATES, strict=True):
                # The rate rises quickly at first, and then falls in a straight line to 0.
                optimiser.param_groups[0]["lr"] = rate * min(30 * done + 0.01, 1 - done)
                optimiser.step()
    layers = [(each.weight.detach().numpy().T.copy(), each.bias.detach().numpy()) for each in dense]
    return leg_network.LegNetwork(layers, calibration=np.array([1.0, 0, 0, 0]))


def calibrated(network: leg_network.LegNetwork, samples: Iterable[ScanSample]) -> leg_network.LegNetwork:
    """Return the network with a logistic regression that turns each cluster's features into log-odds."""
    features, targets = [], []
    for sample in samples:
        clusters = cluster_votes(
            sample.anchors, network(sample.features), sample.free_space, DEFAULT_CONFIG.leg_detector.votes
        )
        _, on_person, known = sample.truth(clusters.positions)
        features.append(clusters.features[known])
        targets.append(on_person[known])
    if len(np.unique(labels := np.concatenate(targets))) < 2:
        raise InvalidInputError("the network has learned too little; give it more clips or epochs")
    regression = LogisticRegression().fit(np.concatenate(features), labels)
    return replace(network, calibration=np.append(regression.coef_, regression.intercept_))


def _mirror_half(rows: torch.Tensor, offsets: torch.Tensor) -> None:
    """Swap left and right in the first half of a batch, in place, to augment the data."""
    half = len(rows) // 2
    rows[:half, leg_network.DEPTHS] = rows[:half, leg_network.DEPTHS].flip(1)
    offsets[:half, 1] *= -1
