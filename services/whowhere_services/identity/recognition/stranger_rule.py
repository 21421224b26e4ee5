"""Decides whether a crop gets a person's name, or is called a stranger (open-set rejection).

The input is the crop's similarity to each enrolled person, from -1 to 1. The crop gets the name of the most
similar person only if both of these hold. Otherwise it is a stranger.

1. The similarity is above the threshold. The threshold adapts to the gallery, and rises
   with the number of people, since a stranger resembles somebody in a large gallery more often.
2. The similarity leads that of the second person by more than `min_lead`. So two enrolled people who are
   dressed alike both get no name.

This is the rule for one crop. The gateway weighs many crops before it names a track or reports a stranger.
Outfits of the paper's 18 colour features have a rule of their own, in `baselines/cielniak.py`.
"""

from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from whowhere_services.identity.recognition.descriptor import Scores, Vectors

_LOWEST_SIMILARITY = -1


class Threshold(NamedTuple):
    """Says how to read the similarities of one gallery."""

    similarity: float
    """About 3 % of strangers reach this."""
    log_ratio_per_similarity: float
    """This is the slope of the log-likelihood ratio, in nats per unit of similarity."""


@dataclass(frozen=True)
class ImpostorConfig:
    """Holds the values of `threshold_from_impostors`."""

    strangers_named: float = 0.03
    """The share of strangers' crops that may get a name."""
    tail_factor: float = 1.3
    """Real similarities have a longer tail than a Gaussian, by this factor. Higher names fewer crops.

    It was fitted with OSNet, on galleries of 1 to 9 people from the train splits of WARD and PKU-Reid, and
    with strangers before the camera that enrolled them. Another camera gives lower similarities.
    """
    usual_deviation: float = 0.12
    """The standard deviation of impostors' similarities that is assumed at first. From the same galleries."""
    prior_people: float = 8
    """The assumed deviation counts for as much as that measured among this many people. Fitted too."""
    max_deviation: float = 0.2
    """The measured deviation is clipped to this, so that one person with two names spoils nobody else."""
    max_mean_rise: float = 0.1
    """The measured mean may lie this far above the assumed one, for the same reason."""
    log_ratio_per_deviation: float = 3.5
    """The slope of the log-likelihood ratio, in nats per standard deviation of impostors' similarities."""


@dataclass(frozen=True)
class StrangerRuleConfig:
    """Holds the threshold for strangers, and the scale on which the answers are reported.

    The first six values are those of `threshold_from_spread`. Those marked "fitted" aim at naming 3 % of
    strangers. They were fitted on galleries of 1 to 12 people, made from the simulator and from nine people
    of WARD's train split, with a network that was trained without those nine. For the values that name no
    source, no measurement is on record.
    """

    base_threshold: float = -0.6
    """The constant term of the threshold, as a similarity. Higher names fewer crops. Fitted."""
    spread_weight: float = 0.55
    """The similarity that one unit of `log_spread` adds to the threshold. Fitted."""
    variance_weight: float = -0.06
    """The similarity that one unit of `log_variance` adds to the threshold. Fitted."""
    log_spread_limits: tuple[float, float] = (1.75, 2.6)
    """`log_spread` is clipped to this range, which is the range that the fit saw."""
    log_variance_limits: tuple[float, float] = (2.8, 4.8)
    """`log_variance` is clipped to this range, which is the range that the fit saw."""
    single_outfit_offset: float = -0.04
    """The similarity that is added to the threshold if the gallery has only one outfit.

    The gallery's centre then lies halfway to that outfit, which lowers every similarity. The value was
    raised from -0.07, at which strangers in dark clothes were named too often.
    """
    small_gallery_people: int = 20
    """With n people, and n above this number, a name needs n / this times the likelihood ratio."""
    min_lead: float = 0.04
    """The similarity by which the best person must lead the second. Higher confuses fewer look-alikes."""
    log_ratio_at_threshold: float = 2.5
    """The log-likelihood ratio, in nats, that is reported at the threshold of a small gallery."""
    log_ratio_per_similarity: float = 22.0
    """The slope of the log-likelihood ratio, in nats per unit of similarity. Higher trusts a crop more."""
    max_log_ratio: float = 8.0
    """The most evidence, in nats, that the clothes in one crop give for or against a person."""
    impostors: ImpostorConfig = ImpostorConfig()


def threshold_from_impostors(
    impostors: Vectors, people: int, mean_with_one_person: float, config: StrangerRuleConfig
) -> Threshold:
    """Set the threshold from how the enrolled people score against each other (score normalisation).

    `impostors` are those similarities. A stranger's similarity to each person is taken to be Gaussian, so the
    threshold rises where people are dressed alike. Two people say nothing about the deviation, so a small
    gallery leans on a usual value. `mean_with_one_person` is a stranger's usual similarity in a gallery of
    one. Centring on a larger gallery shrinks it towards 0.
    """
    model = config.impostors
    mean, variance = mean_with_one_person / people, model.usual_deviation**2
    if people > 2 and len(impostors):
        mean = float(np.clip(impostors.mean(), mean, mean + model.max_mean_rise))
        weight = (people - 2) / (people - 2 + model.prior_people)
        variance += weight * (min(float(impostors.var()), model.max_deviation**2) - variance)
    # `decide` accounts for the people beyond a small gallery.
    deviations = NormalDist().inv_cdf(1 - model.strangers_named / min(people, config.small_gallery_people))
    deviation = variance**0.5
    return Threshold(
        mean + model.tail_factor * deviations * deviation, model.log_ratio_per_deviation / deviation
    )


def threshold_from_spread(
    log_spread: float, log_variance: float, has_one_outfit: bool, config: StrangerRuleConfig
) -> Threshold:
    """Set the threshold by a linear model, which was fitted for the descriptor `body-parts` alone.

    `log_spread` is the mean of ln(distance) from the gallery's views to its centre, after whitening.
    `log_variance` is ln(mean squared distance) from the views to their own outfit's mean, before whitening.
    Strangers score higher where the first is large, and where the second is small.
    """
    similarity = float(
        config.base_threshold
        + config.spread_weight * np.clip(log_spread, *config.log_spread_limits)
        + config.variance_weight * np.clip(log_variance, *config.log_variance_limits)
        + config.single_outfit_offset * has_one_outfit
    )
    return Threshold(similarity, config.log_ratio_per_similarity)


def decide(similarities: Vectors, threshold: Threshold, config: StrangerRuleConfig) -> Scores:
    """Apply the rule to one crop's similarities, of shape (people,)."""
    slope = threshold.log_ratio_per_similarity
    margins = similarities - threshold.similarity
    large_gallery_penalty = max(float(np.log(len(similarities) / config.small_gallery_people)), 0) / slope
    # A score is 0.5 at the threshold. With half the slope, good matches do not all round to 1.
    scores = 1 / (1 + np.exp(-slope / 2 * (margins - large_gallery_penalty)))

    second, best = np.sort(np.append(similarities, [_LOWEST_SIMILARITY]))[-2:]
    is_known = scores.max() > 0.5 and best - second > config.min_lead

    log_ratios = config.log_ratio_at_threshold + slope * margins
    return Scores(scores, log_ratios.clip(-config.max_log_ratio, config.max_log_ratio), bool(is_known))


def decide_on_log_ratios(log_ratios: Vectors, config: StrangerRuleConfig) -> Scores:
    """Apply the same rule to the sum of several cues' log-likelihood ratios, of shape (people,).

    Each is converted to the margin over the threshold that would give the same ratio. With the default
    values and a small gallery, a name needs over 2.5 nats, and a lead of over 0.88 nats.
    """
    margins = (log_ratios - config.log_ratio_at_threshold) / config.log_ratio_per_similarity
    return decide(margins, Threshold(0, config.log_ratio_per_similarity), config)._replace(
        log_ratios=log_ratios
    )
