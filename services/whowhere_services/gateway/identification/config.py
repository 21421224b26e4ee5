"""The tuning values that decide who a track is. `docs/methods/fusion.md` explains the method.

A value is a hand-set default unless its description says how it was chosen.
"""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class BeliefConfig:
    """How one crop's evidence changes the belief about a track.

    The four values from `resemblance_offset` to `evidence_gain` shape the likelihood. They were
    chosen on tracks made from the train splits of WARD and PKU-Reid.
    """

    stranger_prior: float = 0.5
    """The probability that a new track is a stranger. The enrolled people share the rest equally."""
    resemblance_offset: float = 1.7
    """This much, in natural log units, is taken off each log-likelihood ratio. A stranger
    who resembles somebody does so in every crop, and that must not add up to a name."""
    unfamiliar_view_probability: float = 0.3
    """The probability that a crop shows a side of a person that the gallery lacks."""
    unfamiliar_view_slope: float = 0.3
    """The share of a negative log ratio that counts for such a crop."""
    evidence_gain: float = 1.6
    """The power to which the likelihood is raised. More decides sooner, and errs more."""
    largest_log_ratio: float = 5.0
    """No crop is trusted further than this, in natural log units."""
    swap_probability_per_crop: float = 0.01
    """The probability that a track has passed to another person since its last crop. It lets new evidence
    revise a name."""
    most_names: int = 8
    """A belief lists this many people at most, which bounds its cost in a large gallery."""


@dataclass(frozen=True)
class DecisionConfig:
    """When a belief is strong enough to be reported as a name, or as "stranger"."""

    deciding_probability: float = 0.85
    """The probability that a new verdict needs. More gives fewer wrong verdicts, but slower ones."""
    keeping_probability: float = 0.6
    """A verdict lasts until its probability falls under this, so that it does not flicker."""
    stranger_dissimilarity: float = 7.0
    """The sum of dissimilarity, in natural log units, that "stranger" needs as well."""
    most_dissimilarity_per_crop: float = 3.0
    """The most that one crop can add to that sum. With the value above, at least three crops are needed."""
    least_novelty: float = 0.3
    """A crop that repeats earlier ones still has this weight in that sum, so that somebody who stands still
    can be found to be a stranger."""


@dataclass(frozen=True)
class CropScheduleConfig:
    """How often a track is cropped and identified. Shorter periods decide sooner, and cost more."""

    settled_probability: float = 0.97
    """From this confidence a track's identity is settled, and is checked less often."""
    eager_crops: int = 10
    """A track that is not settled is cropped at the eager period this many times."""
    eager_period_ns: int = 150_000_000
    """The least time between those first crops."""
    patient_period_ns: int = 450_000_000
    """The least time between later crops, and between those of a settled stranger, who may yet turn a side to
    the camera that the gallery knows."""
    settled_period_ns: int = 950_000_000
    """The least time between the crops of a track whose name is settled."""


@dataclass(frozen=True)
class SwapConfig:
    """How likely a track is to have passed to another person. More makes names fade sooner."""

    per_second_unseen: float = 0.1
    """The probability for each second in which the track is only predicted."""
    close_distance_m: float = 0.6
    """Two tracks can swap while they are closer than this."""
    per_metre_passing: float = 0.08
    """The probability for each metre that two such tracks move relative to each other."""
    speed_noise_m_s: float = 0.3
    """This much relative speed is taken as noise, so that people who stand together keep their names."""
    per_second_overlapping: float = 0.1
    """For tracks in pixels: the probability for each second in which one box half covers another."""
    recheck_probability: float = 0.05
    """Once these probabilities add up to this, the track is cropped and identified again at once."""


@dataclass(frozen=True)
class AppearanceConfig:
    """How a track's crops are compared. A similarity is the dot product of two unit embeddings."""

    copy_similarity: float = 0.98
    """A crop that is this similar to a recent one is a copy of it, and is no new evidence."""
    new_view_similarity: float = 0.85
    """A crop that is less similar than this to every recent one is a new view, and counts in full."""
    same_person_similarity: float = 0.7
    """Two embeddings that are this similar are taken to show one person."""
    default_novelty: float = 0.5
    """The weight of a crop that has no embedding."""
    kept_embeddings: int = 8
    """A new crop is compared with this many recent ones."""
    kept_crops: int = 24
    """A track keeps this many clear crops, to be enrolled if it is confirmed."""


@dataclass(frozen=True)
class StrangerMemoryConfig:
    """When a stranger who comes back gets their earlier label."""

    remembered_ns: int = 10 * 60 * 10**9
    """A stranger is remembered for this long after they were last seen."""
    most_strangers: int = 100
    """Past this number, the stranger who was seen longest ago is forgotten."""
    return_similarity: float = 0.78
    """The least similarity to the remembered embedding. More gives fewer wrong labels, and more new ones."""
    return_margin: float = 0.05
    """That similarity must also exceed the similarity to every other remembered stranger by this much."""


@dataclass(frozen=True)
class IdentificationConfig:
    """All tuning values of identification in the gateway."""

    belief: BeliefConfig = field(default_factory=BeliefConfig)
    decision: DecisionConfig = field(default_factory=DecisionConfig)
    crops: CropScheduleConfig = field(default_factory=CropScheduleConfig)
    swaps: SwapConfig = field(default_factory=SwapConfig)
    appearance: AppearanceConfig = field(default_factory=AppearanceConfig)
    strangers: StrangerMemoryConfig = field(default_factory=StrangerMemoryConfig)
