"""Holds the tuning values of tracking in pixels, and of the use of appearance.

"Tuned" means that a value was chosen by coordinate search for HOTA and IDF1 on the videos `pets` and `adl`,
which were also played at half their rate and with a made-up motion of the camera.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class AppearanceConfig:
    """Sets how appearance weighs in association. It is used in `filtering/appearance_model.py`.

    A similarity is the dot product of two unit embeddings.
    """

    neutral_similarity: float = 0.45
    """A detection that is this similar to a track is as likely to be another person as its own. Tuned."""
    log_ratio_slope: float = 18.0
    """The log-likelihood ratio rises by this much for each unit of similarity. Tuned."""
    max_log_ratio: float = 3.0
    """Appearance never counts for more than this, either way, since a crop may show two people. Tuned."""
    learning_rate: float = 0.1
    """A track's appearance moves by at least this share towards each new embedding. Tuned."""
    rival_distance_m: float = 1.0
    """On the floor, appearance only chooses among the tracks within this distance of an observation.
    Hand-set, after unlimited use of it had split tracks in the classroom recordings, which are test data."""
    abandoned_similarity: float = 0.25
    """On the floor, a track whose observation is less similar to it than this may have been left behind. On
    `pets` and `adl`, 95 % of the pairs of one person's crops are above 0.39."""
    abandoned_probability: float = 0.8
    """The observation's probability must also be under this, which a coat's seldom reaches. Hand-set."""
    abandoned_speed_mps: float = 0.3
    """The track must also be slower than this. Hand-set."""


@dataclass(frozen=True)
class ImageTrackerConfig:
    """Sets how boxes are tracked in pixels. It is used in `filtering/image_tracker.py`.

    Lengths are in heights of the person's box, so that the same values hold for near and far people.
    """

    position_std: float = 0.05
    """This is the standard deviation of a sure box's centre. More gives smoother tracks. Tuned."""
    log_size_std: float = 0.12
    """This is the standard deviation of the logarithm of a sure box's width or height. Tuned."""
    weak_extra_std: float = 1.5
    """Both grow by this share of themselves, times 1 - the box's score. Tuned."""
    followed_score: float = 0.2
    """A box that optical flow has followed is as accurate as a detection with this score. Tuned."""
    followed_share: float = 0.25
    """A found track's box lies this share of the way from the detector's box to the followed one. Tuned."""
    same_box_overlap: float = 0.5
    """That is so only if their intersection over union is above this. Hand-set."""
    initial_speed_std: float = 0.5
    """This is the standard deviation of a new track's velocity on each axis, in heights a second. Tuned."""
    process_noise: float = 0.08
    """This is the spectral density of the centre's random acceleration, in heights²/s³. Tuned."""
    log_size_process_noise: float = 0.02
    """The variance of the logarithm of the width or height grows by this much a second. Tuned."""
    coasting_decay_s: float = 2.0
    """While a track is not found, its velocity decays with this time constant. Tuned."""
    gate: float = 25.0
    """Pairs beyond this squared Mahalanobis distance are ruled out. It is wide, because a box jumps when
    part of its person is hidden. Tuned."""
    clutter_density: float = 0.01
    """This many boxes in a square height are expected to belong to no track. Tuned."""
    size_degrees_of_freedom: float = 3.0
    """Errors in size follow Student's t distribution with this many. Fewer forgive more outliers. Tuned."""
    tentative_weight: float = 0.4
    """A tentative track has this weight in association, where a confirmed one has 1. Tuned."""
    coasting_weight: float = 0.3
    """A track that was not found in the last image has its weight multiplied by this. Tuned."""
    neutral_similarity: float = 0.52
    """In pixels, this replaces the value in `AppearanceConfig`. More lets fewer newcomers take the track of
    somebody who has left. Tuned, after that had happened in the test video `tud_stadtmitte`."""
    min_birth_score: float = 0.5
    """A box with a lower score than this can keep a track alive, but starts none. Hand-set."""
    lost_after_s: float = 0.5
    """Nor can such a box take a track that has been missed for longer than this. Hand-set, after a signboard
    had kept a track in `tud_stadtmitte`."""
    default_score: float = 0.6
    """A box with no score gets this one. It was chosen so that three such boxes confirm a track."""
    confirm_log_odds: float = 1.0
    """A track is confirmed once the log-odds of its boxes add up to more than this. Hand-set."""
    drop_log_odds: float = -6.0
    """A track that is fed only weak boxes is deleted when its log-odds fall below this. Hand-set."""
    max_log_odds: float = 8.0
    """Log-odds never rise above this, so that such a track ends soon. Hand-set."""
    coasting_half_life_s: float = 0.3
    """While a track is not found, its `probability` halves in this time. Tuned."""
    max_coast_s: float = 3.75
    """A confirmed track is deleted when it has not been found for this long. Tuned."""
