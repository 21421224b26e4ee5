"""From the network's outputs at each anchor to people."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from whowhere.geometry import Floats
from whowhere_services.common.pose2d import Floats32, Points

_WEAKEST_VOTE = -2.5
_MOST_VOTES = 800
# Metres.
_VOTE_SPREAD = 0.15
_CLOSEST_PEOPLE = 0.38
_BODY_RADIUS = 0.35


class VoteClusters(NamedTuple):
    places: Points
    measures: Floats
    """A row each: the log-odds of its voters and of all anchors on it, and the log of how many voted."""
    arrived: Floats
    """The share of each that has just come into free space, less the share that has stood there a while."""


def cluster_votes(points: Points, outputs: Floats32, free_space: Floats) -> VoteClusters:
    """People are where votes gather. `points` are the anchors, and the places are in their axes."""
    odds, along, across = outputs.T.astype(float)
    voters = (odds > _WEAKEST_VOTE).nonzero()[0]
    if len(voters) > _MOST_VOTES:
        voters = odds.argsort()[-_MOST_VOTES:]
    votes = (points * (1 + (along + 1j * across) / np.abs(points)))[voters]
    apart = np.abs(votes[:, None] - votes)
    agreement = np.exp(np.minimum(apart / _VOTE_SPREAD, 8) ** 2 / -2)
    shares = agreement * expit(odds[voters])
    # The index breaks ties.
    support = shares.sum(axis=1) + 1e-9 * voters
    wins = (((apart < _CLOSEST_PEOPLE) * support).max(axis=1, initial=0) <= support).nonzero()[0]
    shares = shares[wins] / support[wins, None]
    places, voted = shares @ votes, shares @ odds[voters]
    on_it = np.abs(places[:, None] - points) < _BODY_RADIUS
    overall = (on_it @ odds + 0.1 * voted) / (on_it.sum(axis=1) + 0.1)
    measures = np.array([voted, overall, np.log(agreement[wins].sum(axis=1))]).T
    return VoteClusters(places, measures, shares @ np.sign(np.maximum(free_space[0], free_space[1]))[voters])
