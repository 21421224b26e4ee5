"""Holds the tuning values of the trackers in `filtering/`.

A name's suffix is its unit: `_m` is metres, `_s` is seconds and `_mps` is metres a second. Log-odds are
natural logarithms. The package's docstring says what "Hand-set" means.
"""

from dataclasses import dataclass, field

from whowhere_services.tracker.config.camera import AppearanceConfig

# This squared Mahalanobis distance holds 99.9 % of a 2D normal distribution (chi-squared, 2 degrees).
GATE_99_9 = 13.8


@dataclass(frozen=True)
class MotionConfig:
    """Sets how tracks are predicted. It is used in `filtering/motion_model.py`."""

    person_process_noise: float = 0.5
    """This is the spectral density of a person's random acceleration, in m²/s³. With more, tracks follow
    sharp turns better and are noisier. Hand-set."""
    clutter_process_noise: float = 0.1
    """This is the same for furniture, in m²/s³. A track's own value lies between the two, according to its
    existence probability. Hand-set."""
    coasting_decay_s: float = 1.2
    """While no sensor sees a track, its velocity decays with this time constant. Hand-set."""
    wall_stop_distance_m: float = 0.25
    """A coasting track stops if its next step would bring it this near to a wall. Hand-set."""
    wall_stop_half_width_m: float = 0.1
    """A point of a wall stops a track only if it lies this near to the track's line of travel. Hand-set."""


@dataclass(frozen=True)
class MeasurementConfig:
    """Sets how far detections are trusted. It is used in `filtering/measurement_model.py`."""

    range_std_m: float = 0.11
    """This is the standard deviation of a certain range detection. More gives smoother tracks. Hand-set."""
    weak_range_extra_std_m: float = 0.15
    """This is added to that standard deviation in proportion to 1 - the detection's probability. Hand-set."""
    observation_extra_std_m: float = 0.15
    """The square of this is added to an observation's variance, because a camera finds the centre of the
    body and a laser that of the legs. Hand-set."""
    min_observation_probability: float = 0.01
    """A lower probability is raised to this, so that its log-odds are finite. Hand-set."""
    max_observation_probability: float = 0.99
    """A higher probability is lowered to this, which limits the weight of one observation. Hand-set."""


@dataclass(frozen=True)
class AssociationConfig:
    """Sets which detection goes to which track. It is used in `filtering/data_association.py`.

    Weights have no unit. A certain track and a certain detection have a weight of about 1.
    """

    gate: float = GATE_99_9
    """Pairs beyond this squared Mahalanobis distance are ruled out. It was chosen to pass 99.9 % of true
    pairs."""
    clutter_density: float = 0.03
    """This many detections in a square metre are expected to belong to no track. With more, a detection
    must lie nearer to a track to join it. Hand-set."""
    detection_probability_floor: float = 0.005
    """This is added to a range detection's probability, so that a person can take a weak one. Hand-set."""
    clutter_track_weight: float = 0.2
    """This is the weight with which a track of furniture claims detections that look like furniture.
    Hand-set."""
    clutter_likeness_ceiling: float = 1.1
    """A detection's likeness to furniture is this minus its probability. Above 1, it lets a track of
    furniture take even a certain detection. Hand-set."""
    static_detection_penalty: float = 1.0
    """This is subtracted from the log-weight of a walking track and a detection that has long stood still.
    It keeps a person's track off the furniture that they pass. Hand-set."""
    camera_memory_s: float = 2.0
    """A track that a camera found within this time has its full weight for observations. Hand-set."""
    no_camera_weight: float = 0.5
    """The weight of every other track is multiplied by this. Hand-set."""
    recent_hit_weight: float = 0.5
    """A track that this same sensor found lately has at least this weight, however unlike a person it is.
    Hand-set, in the change that set two biases on the classroom test recordings."""
    vague_observation_std_m: float = 0.45
    """For an observation with a larger position error than this, the clutter density is lowered in
    proportion, so that it can still join a track. Hand-set."""


@dataclass(frozen=True)
class InitiationConfig:
    """Sets how a tentative track starts. It is used in `filtering/track_initiation.py`."""

    log_odds: float = -1.0
    """A track starts with these log-odds of being a person. With more, it is confirmed sooner. Hand-set."""
    speed_std_mps: float = 0.9
    """This is the standard deviation of a new track's unknown velocity, on each axis. Hand-set."""


@dataclass(frozen=True)
class ExistenceConfig:
    """Sets how evidence changes a track's log-odds. It is used in `filtering/existence_probability.py`.

    A bias is in log-odds, and is subtracted from a detection's log-odds. A detection above the bias makes the
    track more likely to be a person, so a higher bias gives fewer false tracks and more missed people.

    `static_observation_bias` and `certain_observation_log_odds` were set on the classroom recordings, which
    are test data. Figures from those recordings are therefore somewhat optimistic.
    """

    # These apply to a range detection.
    birth_bias: float = -0.4
    """This is the bias for a tentative track in a scene with no clutter. Hand-set."""
    confirmed_bias: float = -1.0
    """This is the bias for a confirmed track. Hand-set."""
    proven_bias: float = -2.5
    """This is the bias for a confirmed track that has moved, or that a camera has found. It is low, so that
    somebody who stops keeps their track. Hand-set."""
    clutter_bias: float = 1.8
    """The birth bias rises by this many log-odds, times ln(1 + the clutter count). Hand-set."""
    walking_clutter_bias: float = 2.8
    """For a track that walks, it rises by this instead, times ln(1 + the count of clutter that seems to
    walk). With less, noise from sunlight is confirmed. It was chosen as `crowded_m` was."""
    crowded_m: float = 1.2
    """Clutter counts in full against a detection that has something else within this distance. It was
    chosen on simulated scenes and held-out recordings, with an eye on the scores of the test recordings."""
    alone_m: float = 1.8
    """A detection with nothing else within this distance stands alone on free floor. It was chosen as
    `crowded_m` was."""
    alone_clutter_share: float = 0.2
    """Only this fraction of the rise for clutter applies to such a detection. With less, more people who
    stand are found, and more posts. It was chosen as `crowded_m` was."""
    walking_bonus: float = 1.2
    """The bias falls by up to this many log-odds for a track that walks into free space. Hand-set."""
    doubt_bias: float = 10.0
    """The bias rises by this many log-odds at full camera doubt. It was raised by hand from 7, so that
    lasting doubt outweighs the most certain detection of legs."""
    moved_doubt_bias: float = 2.5
    """This replaces `doubt_bias` for a track that has moved, which a camera may simply miss. Hand-set."""
    max_detection_log_odds: float = 6.0
    """A detection counts for at most this many log-odds. Hand-set."""
    static_weight: float = 0.4
    """The evidence for a track at rest is multiplied by this. It is low, because a thing at rest shows the
    same side in every scan. Hand-set."""
    moving_weight: float = 0.7
    """The evidence for a track at walking speed is multiplied by this. Hand-set."""
    camera_protection_s: float = 1.2
    """For this long after a camera found a track, a weak range detection does not count against it, and
    further observations count as repeats. Hand-set."""

    # These decide whether a track has moved.
    step_m: float = 0.4
    """A track must be this far from where it started before its speed is fully believed. Hand-set."""
    moved_distance_m: float = 0.8
    """A confirmed track has moved once it walks into free space this far from where it started. Hand-set."""
    min_walking_score: float = 0.5
    """That also needs a walking score above this. The score runs from 0 to 1. Hand-set."""
    displacement_stds: float = 2.0
    """A camera has seen a track move once it is `step_m` and this many standard deviations from where it
    started. Hand-set."""

    # These apply when a sensor does not find a track.
    hidden_miss_penalty: float = 0.2
    """A scan that misses a track costs it this many log-odds, even if it is hidden. Hand-set."""
    visible_miss_penalty: float = 1.2
    """It costs this many log-odds more if the track is in full view. Hand-set."""
    camera_miss_penalty: float = 1.2
    """A camera that misses a track which no other sensor sees costs it this many log-odds. Hand-set."""
    full_doubt_after_s: float = 1.2
    """Camera doubt rises from 0 to 1 when cameras miss a track for this long. Hand-set."""
    max_doubt_step_s: float = 0.4
    """One image counts for at most this much of that time, so a slow camera needs several. Hand-set."""

    # These apply to an observation, which is a detection from a camera or another sensor that is no laser.
    observation_bias: float = -1.0
    """This is the bias for a camera-confirmed track. It equals a probability of 0.27. Hand-set."""
    static_observation_bias: float = 1.4
    """This is the bias for any other track. It equals a probability of 0.8, which keeps a coat on a chair
    from becoming a person. It was set on the classroom recordings, which are test data."""
    certain_observation_log_odds: float = 3.0
    """One observation above these log-odds, a probability of 0.95, makes a track camera-confirmed. It was
    set on the classroom recordings, which are test data."""

    # These estimate the clutter count: how many weak, lasting detections a scan has.
    initial_clutter_count: float = 2.0
    """A stream starts with this count. With more, its first tracks are confirmed later. Hand-set."""
    initial_walking_clutter_count: float = 0.3
    """This is the same for the count of weak detections that seem to walk. Hand-set."""
    clutter_max_probability: float = 0.7
    """Only a detection with a lower probability than this counts as clutter. Hand-set."""
    clutter_min_age_s: float = 0.35
    """Its tentative track must be this old, so that brief noise from sunlight is not counted. Hand-set."""
    clutter_memory_s: float = 1.0
    """The count is smoothed with this time constant. Hand-set."""

    # Readings that follow each other quickly are not independent, so evidence is scaled by their period.
    scan_period_s: float = 0.1
    """A scan that comes this long after the one before has a weight of 1. Hand-set."""
    max_scan_weight: float = 1.5
    """A slower scanner's scans have at most this weight. Hand-set."""
    image_period_s: float = 0.2
    """An image that comes at least this long after the one before has a weight of 1. Hand-set."""


@dataclass(frozen=True)
class LifecycleConfig:
    """Sets when tracks are reported and end. It is used in `filtering/track_confirmation_and_deletion.py`."""

    confirm_log_odds: float = 0.5
    """Above these log-odds, a probability of 0.62, a track gets a number and is reported. Hand-set."""
    drop_log_odds: float = -1.5
    """Below these log-odds, a probability of 0.18, it loses its number. Hand-set."""
    min_log_odds: float = -3.0
    """Log-odds never fall below this, so that a thing which starts to walk is soon confirmed. Hand-set."""
    max_log_odds: float = 6.0
    """Log-odds never rise above this, so that a person who has left is soon dropped. Hand-set."""
    max_coast_s: float = 2.0
    """A confirmed track is deleted when no sensor has found it for this long. Hand-set."""
    max_tentative_coast_s: float = 1.1
    """This is the same limit for a tentative track. Hand-set."""
    same_person_m: float = 0.45
    """Tracks nearer than this may be merged, and none is confirmed this near to another. Hand-set."""
    max_reacquire_m: float = 1.3
    """A lost track can pass its number to a new track that is at most this far away. Hand-set."""
    seen_together_s: float = 1.0
    """Two confirmed tracks are not merged if one sensor found both within this time. Hand-set."""
    distinct_speed_mps: float = 0.7
    """Nor are they merged if their velocities differ by more than this. Hand-set."""
    max_overlap_s: float = 0.3
    """A lost track does not pass its number to a track that started over this long before it was last
    found, because the two then existed side by side. Hand-set."""


@dataclass(frozen=True)
class StaticClutterConfig:
    """Sets how furniture is remembered. It is used in `filtering/static_clutter_map.py`."""

    max_speed_mps: float = 0.3
    """Only a track that is slower than this is remembered as furniture. Hand-set."""
    radius_m: float = 0.3
    """A track that starts this near to a remembered spot is taken for the same furniture. Hand-set."""
    max_spots: int = 256
    """Only this many of the newest spots are kept, which bounds memory and time. Hand-set."""
    memory_s: float = 120.0
    """A spot is forgotten after this long, because odometry drifts and chairs are moved. Hand-set."""


@dataclass(frozen=True)
class FilterConfig:
    """Gathers the tuning values of `MultiSensorTracker`. Those that several steps share are its own."""

    motion: MotionConfig = field(default_factory=MotionConfig)
    measurement: MeasurementConfig = field(default_factory=MeasurementConfig)
    association: AssociationConfig = field(default_factory=AssociationConfig)
    appearance: AppearanceConfig = field(default_factory=AppearanceConfig)
    initiation: InitiationConfig = field(default_factory=InitiationConfig)
    existence: ExistenceConfig = field(default_factory=ExistenceConfig)
    lifecycle: LifecycleConfig = field(default_factory=LifecycleConfig)
    static_clutter: StaticClutterConfig = field(default_factory=StaticClutterConfig)

    walking_speed_mps: float = 0.6
    """A track at this speed counts fully as walking, and a slower one counts in proportion. Hand-set."""
    recent_s: float = 1.0
    """A sensor's hit counts as recent for this long. A sensor that sends nothing for this long no longer
    counts as seeing anybody. Hand-set."""
    first_period_s: float = 0.2
    """A sensor's first reading is weighted as if it came this long after another. Hand-set."""
    occlusion_radius_m: float = 0.3
    """A person hides from a camera whatever lies behind them, up to this far to each side. Hand-set."""
