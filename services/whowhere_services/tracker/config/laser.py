"""Holds the tuning values of the range detectors in `laser/`.

A name's suffix is its unit: `_m` is metres, `_s` is seconds and `_rad` is radians. The package's docstring
says what "Hand-set" means.
"""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class ScanMatcherConfig:
    """Sets how two scans are aligned. It is used in `laser/scan_matcher.py`."""

    min_points: int = 20
    """A match fails with fewer agreeing points on walls than this. Hand-set."""
    max_points: int = 100
    """The points on walls are thinned to at most this many, which bounds the time. Hand-set."""
    max_iterations: int = 6
    """The search stops after this many iterations, which bounds the time. Hand-set."""
    max_pair_distance_m: float = 0.8
    """Two points that are further apart than this are not taken for the same wall. Hand-set."""
    noise_m: float = 0.03
    """This is the error that is expected of a pair. Pairs within twice this agree. Hand-set."""
    converged_step_m: float = 0.015
    """The search stops when an iteration moves the pose by less than this. Hand-set."""
    lever_arm_m: float = 3.0
    """For that test, a turn counts as the distance that it moves a point this far away. Hand-set."""
    translation_damping: float = 1.0
    """The current position counts as this many points. That holds it where the walls do not, as along a
    corridor. Hand-set."""
    rotation_damping: float = 2.0
    """The current heading counts as this many points at a distance of one metre. Hand-set."""
    min_agreeing_fraction: float = 0.5
    """A match fails if a smaller fraction of its pairs than this agrees. Hand-set."""


@dataclass(frozen=True)
class EgoMotionConfig:
    """Sets how the scanner's own motion is estimated. It is used in `laser/ego_motion.py`."""

    matcher: ScanMatcherConfig = field(default_factory=ScanMatcherConfig)
    min_translation_m: float = 0.008
    """A smaller shift between two scans is taken for the scan matcher's noise. Hand-set."""
    min_rotation_rad: float = 0.003
    """A smaller turn between two scans is taken for the scan matcher's noise. Hand-set."""
    slip_memory_s: float = 0.08
    """The motion that odometry fails to report is smoothed over this time for the next guess. Hand-set."""
    slip_retention: float = 0.8
    """This fraction of the earlier slip is kept at each scan, so that it dies away. Hand-set."""


@dataclass(frozen=True)
class VoteConfig:
    """Sets how the network's votes become detections. It is used in `laser/vote_clustering.py`.

    The shipped weights were calibrated with these defaults, so other values shift the probabilities a little.
    """

    min_log_odds: float = -2.5
    """An anchor with lower log-odds than this does not vote. A higher value gives fewer weak detections.
    Hand-set."""
    max_votes: int = 800
    """Only this many of the strongest anchors vote, which bounds the time. Hand-set."""
    min_separation_m: float = 0.38
    """Of two clusters of votes that are nearer than this, only the stronger is a detection. Hand-set."""


@dataclass(frozen=True)
class LegDetectorConfig:
    """Gathers the tuning values of the learned detector in `laser/leg_detector.py`."""

    ego_motion: EgoMotionConfig = field(default_factory=EgoMotionConfig)
    votes: VoteConfig = field(default_factory=VoteConfig)
    own_radius_m: float = 0.55
    """Returns this near to a detection may be the same person's, so they do not limit its clearance. It is
    half a long stride, plus the detection's error. Hand-set."""
    min_clearance_log_odds: float = -1.5
    """A weaker detection is given no clearance. That saves time, and it counts against its track anyway.
    Hand-set."""
    no_return_visibility: float = 0.4
    """A beam with no return counts as this fraction of one that shows a place to be empty, because dark cloth
    may have absorbed it. With less, somebody who has left open ground is reported for longer. Hand-set."""
    max_pause_s: float = 1.5
    """After a longer pause between two scans, the scanner's history starts anew. Hand-set."""


@dataclass(frozen=True)
class LocalMinimaConfig:
    """Sets what counts as a leg in `laser/local_minima.py`. Cielniak and Duckett's paper gives no values."""

    jump_m: float = 0.12
    """Neighbouring returns that are further apart than this belong to different segments. Hand-set."""
    min_width_m: float = 0.08
    """A narrower segment is not a leg. It was set on the train split of the laser data."""
    max_leg_width_m: float = 0.25
    """A wider segment is a whole person, not one leg. It was set on the train split of the laser data."""
    max_body_width_m: float = 0.7
    """A wider segment is not a person. This allows for two legs side by side, a long coat, or a waist with
    both arms. It was set on the train split of the laser data."""
    max_stride_m: float = 0.7
    """Two legs that are at most this far apart can be one person. Hand-set."""
    min_returns: int = 2
    """A segment with fewer returns than this is noise. Hand-set."""
    log_odds: float = 2.0
    """Local minima have no score, so the default tracker is given these log-odds for each of them. The
    paper's tracker does not use it. Hand-set, and not tuned on any recording."""
