"""Turns the network's outputs into detections, by clustering the anchors' votes for a person's centre."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from whowhere.geometry import Floats
from whowhere_services.common.pose2d import Floats32, Points
from whowhere_services.tracker.config.laser import VoteConfig

# These three define the features on which the network's calibration was fitted, so they are not tunable.
# This is the standard deviation of the Gaussian kernel around each vote.
_KERNEL_STD_M = 0.15
# The anchors this near to a cluster count as lying on it.
_BODY_RADIUS_M = 0.35
# The voters' mean counts as this many of those anchors, so that a cluster with none still has a value.
_VOTERS_WEIGHT = 0.1
# The kernel is held constant beyond this many standard deviations, where it is as good as 0.
_KERNEL_CUTOFF = 8


class VoteClusters(NamedTuple):
    """Lists the clusters of votes, each of which may be a person."""

    positions: Points
    features: Floats
    """The shape is (clusters, 3): the mean log-odds of the voters, that of all anchors on the cluster, and
    the logarithm of the number of voters."""
    novelty: Floats
    """This is the fraction of voters that have just come into free space, minus the fraction that have stood
    there for a while."""


def cluster_votes(anchors: Points, outputs: Floats32, free_space: Floats, config: VoteConfig) -> VoteClusters:
    """Find the peaks in the density of votes, by non-maximum suppression and one step of mean shift.

    `outputs` (anchors, 3) are the network's, and `free_space` (3, anchors) is from `HistoryFeatures`. The
    clusters' positions are in the same axes as the anchors.
    """
    log_odds, along, across = outputs.T.astype(float)
    voters = (log_odds > config.min_log_odds).nonzero()[0]
    if len(voters) > config.max_votes:
        voters = log_odds.argsort()[-config.max_votes :]
    votes = (anchors * (1 + (along + 1j * across) / np.abs(anchors)))[voters]

    distances = np.abs(votes[:, None] - votes)
    kernel = np.exp(np.minimum(distances / _KERNEL_STD_M, _KERNEL_CUTOFF) ** 2 / -2)
    weights = kernel * expit(log_odds[voters])
    # The small term breaks ties by the anchor's index.
    densities = weights.sum(axis=1) + 1e-9 * voters
    highest_nearby = ((distances < config.min_separation_m) * densities).max(axis=1, initial=0)
    peaks = (highest_nearby <= densities).nonzero()[0]

    # Each row of weights (clusters, voters) now adds up to 1.
    weights = weights[peaks] / densities[peaks, None]
    positions, voters_mean = weights @ votes, weights @ log_odds[voters]
    is_on_body = np.abs(positions[:, None] - anchors) < _BODY_RADIUS_M
    body_sum = is_on_body @ log_odds + _VOTERS_WEIGHT * voters_mean
    body_mean = body_sum / (is_on_body.sum(axis=1) + _VOTERS_WEIGHT)
    features = np.array([voters_mean, body_mean, np.log(kernel[peaks].sum(axis=1))]).T
    novelty = weights @ np.sign(np.maximum(free_space[0], free_space[1]))[voters]
    return VoteClusters(positions, features, novelty)
