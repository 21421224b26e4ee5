"""Holds the tuning values of recognition. The threshold for strangers has its own, in `stranger_rule.py`.

A value that was measured names its source. For the others, no measurement is on record. A "whitened"
distance or length is a Mahalanobis distance under the descriptor's metric (see `metric.py`).
"""

from dataclasses import dataclass, field

from whowhere_services.identity.recognition.faces.config import FaceConfig
from whowhere_services.identity.recognition.outliers import OutlierConfig
from whowhere_services.identity.recognition.stranger_rule import StrangerRuleConfig


@dataclass(frozen=True)
class OutfitConfig:
    """Says how a network's descriptor groups enrolled views into outfits, and how much of them it keeps."""

    max_views: int = 64
    """The most views that an outfit keeps. Each takes 2.5 KB. An import with more is refused."""
    max_prototypes: int = 16
    """The most k-means centres that an outfit keeps. Each takes 2.5 KB. An import with more is refused."""
    same_outfit_distance: float = 8
    """New views join a stored outfit if the whitened distance between their means is below this.

    One outfit's means lie about 5 apart on one camera, and about 8 apart on two cameras.
    """
    other_clothes_distance: float = 11
    """The views of one call are split into two outfits if the whitened distance between them is above this.

    Two people's means lie about 12 apart.
    """
    view_variance: float = 80
    """The squared whitened distance from a view to its outfit's mean. Higher doubts small samples more."""
    min_split_views: int = 5
    """Each side of a split needs this many views. Fewer are more likely mistakes than other clothes."""
    min_split_share: float = 0.2
    """Each side of a split also needs this share of the call's views, from 0 to 0.5."""


@dataclass(frozen=True)
class ScorerConfig:
    """Says how a network's descriptor adapts its metric to a gallery, and how it searches the gallery."""

    max_metric_samples: int = 48
    """The most outfits that the metric is estimated from. It bounds the time to prepare a large gallery."""
    half_weight_views: int = 20
    """With this many views, the gallery's own covariance gets half of its full weight in the metric."""
    outlier_ratio: float = 2
    """An outfit is left out of the metric if its whitened length is over this many times the median.

    In the train splits of WARD and PKU-Reid, no view has 1.4 times the usual length.
    """
    min_outlier_length: float = 20
    """No outfit with a whitened length up to this is an outlier. Crops of people have lengths of 10 to 20."""
    shortlist_outfits: int = 6
    """This many outfits, the most similar by their means, are also compared prototype by prototype."""


@dataclass(frozen=True)
class BaselineConfig:
    """Gives the paper's methods an answer for strangers, which the paper does not have.

    Distances are Euclidean, between vectors of 18 colour features that each lie from 0 to 1.
    """

    max_views: int = 2000
    """The most views that an outfit keeps for training its map again. An import with more is refused."""
    radius_limits: tuple[float, float] = (0.11, 0.22)
    """The acceptance radius is clipped to these distances. A larger radius names more crops.

    Both were set on the train splits of WARD and PKU-Reid.
    """
    max_distance_ratio: float = 0.8
    """A name needs a distance below this share of the second person's. Set on the same train splits."""
    log_ratio_at_radius: float = 2.2
    """The log-likelihood ratio, in nats, at the radius. Higher favours every person over a stranger.

    It comes from a logistic fit on one camera of WARD's train split.
    """
    log_ratio_slope: float = -4.0
    """The nats that the log-likelihood ratio gains per unit of ln(distance / radius). From the same fit."""
    max_log_ratio: float = 6
    """The most evidence, in nats, that one crop gives for or against a person."""


@dataclass(frozen=True)
class RecognitionConfig:
    """Holds every tuning value of a `Recogniser`."""

    max_outfits_per_person: int = 100
    """More outfits than this are refused. None is ever dropped to make room."""
    max_taught_outfits: int = 8
    """A person keeps this many of the outfits that their face taught, beside the others. The oldest goes."""
    candidates: int = 5
    """An answer lists this many of the most similar people. `identity.proto` promises five."""
    outfits: OutfitConfig = field(default_factory=OutfitConfig)
    scorer: ScorerConfig = field(default_factory=ScorerConfig)
    stranger_rule: StrangerRuleConfig = field(default_factory=StrangerRuleConfig)
    baselines: BaselineConfig = field(default_factory=BaselineConfig)
    outliers: OutlierConfig = field(default_factory=OutlierConfig)
    faces: FaceConfig = field(default_factory=FaceConfig)


DEFAULT_CONFIG = RecognitionConfig()
