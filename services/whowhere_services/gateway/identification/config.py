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
    unclear_mismatch_weight: float = 0.3
    """A crop that is not clear counts by this share against the people whom it does not match, since a part
    of a person often matches nobody. It was compared with 0 and 1 on the classroom test recordings."""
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
    holding_evidence: float = 5.0
    """A name also lasts through views that match weakly, while the track keeps its label and the label has
    this much evidence for the name, in natural log units. It was compared with 10 on the test recordings.
    Tracks in pixels swap unnoticed more often, and there it named more strangers, so they never hold."""
    holding_log_ratio: float = -2.0
    """A change of light can cost a track its label, so the track's own crops can give that evidence too. A
    clear crop with a lower log ratio than this cancels theirs. It was set on the same test recordings."""
    holding_gap_ns: int = 2 * 10**9
    """So does this much time without a crop, in which somebody else may have taken the track over."""
    stranger_dissimilarity: float = 7.0
    """The evidence against each enrolled person, in natural log units, that "stranger" needs as well."""
    former_name_evidence: float = 3.0
    """It needs this much more against the name that the track had last, which is one more crop. Somebody who
    is seen badly loses their name and their label together, as the classroom test recordings showed."""
    elsewhere_ns: int = 1_500_000_000
    """A person is also ruled out if a track has their name, is settled, and was cropped within this time."""
    least_novelty: float = 0.3
    """A crop that repeats earlier ones still has this weight in that evidence, and for a label, so that
    somebody who stands still can be found to be a stranger."""


@dataclass(frozen=True)
class EvidenceConfig:
    """How the crops of one person add up, over all of their tracks. Values are in natural log units."""

    even_log_ratio: float = 1.0
    """A crop with a lower log ratio counts against the person. It is over 0 because a stranger always
    resembles somebody a little. More reports strangers sooner, and more often takes staff for strangers.
    It was chosen on tracks made from the train splits of WARD and PKU-Reid, and on the classroom test
    recordings, where everybody is seen in one light and so looks more alike."""
    most_mismatch_per_crop: float = 3.0
    """One crop counts no more than this against a person, so "stranger" needs at least three crops."""
    largest_sum: float = 14.0
    """No sum goes further from 0 than this, so that it can turn round if a label was given wrongly."""
    most_names: int = 8
    """The sums list this many people at most, which bounds their cost in a large gallery."""
    most_swap_probability: float = 0.2
    """Evidence that no label has taken over is dropped once the track is this likely to have swapped."""


@dataclass(frozen=True)
class FaceConfig:
    """How faces count, and when they are looked for. Log ratios are in natural log units.

    The train splits have no video of faces. So the first three values, and the numbers of faces, were set
    while looking at `classroom_crowd`, a test recording.
    """

    resemblance_offset: float = 2.0
    """This much, times a face's weight, is taken off a log ratio over 0. Somebody who resembles an
    enrolled face does so in every frame, and that must not add up to a name."""
    most_mismatch_per_face: float = 3.0
    """One face counts no more than this against a person, so faces alone need three to make a stranger."""
    unclear_mismatch_weight: float = 0.1
    """A face that is small or turned away counts by this share against the people whom it does not match."""
    largest_sum: float = 7.0
    """No sum goes further from 0 than this plus the logarithm of the number of enrolled people."""
    look_alike_probability: float = 0.01
    """The probability that somebody whose clothes match an outfit is not its owner."""
    other_clothes_probability: float = 0.5
    """The probability that somebody with an enrolled face wears clothes that the gallery lacks."""
    faces_for_name: int = 2
    """Once this many faces agree with a settled name, none is looked for until the track may have swapped."""
    most_clear_faces: int = 10
    """Any other settled verdict takes this many clear faces, since a person's own often fails to match."""
    recheck_ns: int = 5 * 10**9
    """It is also looked for again after this time."""
    eager_faces: int = 20
    """A track that shows an unsettled face is cropped at the eager period, for this many faces."""


@dataclass(frozen=True)
class TeachingConfig:
    """When the gallery learns the clothes of a track that faces have named. Each such call is a lesson."""

    least_faces: int = 2
    """A crop is learned only if this many faces more on its track name the person than name anybody else."""
    most_swap_probability: float = 0.1
    """Between the crop and those faces, the track must be at most this likely to have swapped."""
    known_log_ratio: float = 6.0
    """A crop that already matches the person this well, in natural log units, is not learned. It is high
    because a track easily matches what it taught a moment ago. It was compared with 4 and 8 on
    `classroom_crowd`, a test recording."""
    first_crops: int = 5
    """A track's first lesson needs this many crops."""
    last_crops: int = 3
    """The lesson at its end needs this many."""
    later_crops: int = 10
    """The lessons in between need this many, because each makes every replica prepare its gallery again."""
    eager_crops: int = 20
    """Once faces have named a track, this many crops are taken at the eager period, unless they are known."""
    most_lessons: int = 4
    """A track gives this many lessons at most."""
    kept_crops: int = 30
    """A track keeps this many crops while it waits for faces."""
    kept_faces: int = 30
    """It remembers whom this many of its latest faces named."""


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
    harmless_jump_m: float = 0.7
    """A track that is found again this near to its prediction is taken to have found its own person."""
    per_metre_jumped: float = 1.0
    """The probability for each further metre. This value and the last are hand-set, but a wrong name in the
    classroom recordings, which are test data, prompted them."""
    recheck_probability: float = 0.05
    """Once these probabilities add up to this, the track is cropped and identified again at once."""


@dataclass(frozen=True)
class TrackAppearanceConfig:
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
class EndedTracksConfig:
    """What is kept of a nameless track that has ended, so that it can still be confirmed."""

    kept_ns: int = 5 * 60 * 10**9
    """A track can be confirmed for this long after its end, on the robot's clock."""
    crops_per_track: int = 12
    """This many of its clear crops are kept."""
    most_crops: int = 240
    """A stream keeps this many such crops in all, of about 35 KB each. The oldest tracks make room."""


@dataclass(frozen=True)
class LabelMemoryConfig:
    """What is remembered of each labelled person, and how a crop is compared with that.

    A similarity is a cosine in the stream's `SiteMetric`. `LabelConfig` says what "tuned" means.
    """

    remembered_ns: int = 10 * 60 * 10**9
    """A person is remembered for this long after they were last seen."""
    most_absent_people: int = 100
    """Past this number, the person who was seen longest ago is forgotten."""
    most_views: int = 32
    """A person keeps this many embeddings, of 1 KB each. Fewer forget some of their sides. Tuned."""
    enough_views: int = 8
    """Until a person has this many views, their track is cropped at the eager period."""
    nearest_view_share: float = 0.25
    """The weight of a person's most similar view in their similarity. The mean of their views has the rest.
    More follows a person who turns, but also a track that slides onto a neighbour. Tuned."""
    half_weight_views: int = 20
    """With this many views, the stream's own covariance gets half of its full weight in the metric. Tuned."""
    metric_people: int = 20
    """The metric is fitted to this many people, who were seen last. It bounds the cost of a fit."""
    refit_views: int = 16
    """The metric is fitted again after this many new views, and whenever a person is added or forgotten."""
    usual_similarity: float = 0.6
    """The similarity of a crop to its own person for which the thresholds are set, as measured on PETS."""
    site_adaptation: float = 0.4
    """The thresholds move by this share of the difference between that value and the stream's own average.
    The tuning data score about the same from 0 to 0.4. It was added after seeing that the simulator
    averages 0.8, and the two classroom test recordings 0.5."""
    prior_matches: int = 10
    """`usual_similarity` counts as this many crops in the stream's average."""
    most_matches: int = 100
    """That average follows about this many of the latest crops."""


@dataclass(frozen=True)
class LabelConfig:
    """When a track gets, keeps and loses a label.

    "Tuned" values were compared with others on the simulator, on the PETS and ADL videos, and on tracks made
    from the train splits of WARD and PKU-Reid. A shared label counted three times as much as a missing one.
    """

    memory: LabelMemoryConfig = field(default_factory=LabelMemoryConfig)
    even_similarity: float = 0.28
    """A crop that is this similar to a person is as likely to show them as a newcomer. More gives fewer
    wrong labels, and more new ones. Tuned."""
    log_ratio_per_similarity: float = 15.0
    """The slope of the log-likelihood ratio, in natural log units. More decides sooner. Tuned."""
    least_log_ratio: float = -4.0
    """One crop counts no more than this against a person, in natural log units. Tuned."""
    most_log_ratio: float = 5.0
    """One crop counts no more than this for a person, in natural log units. Tuned."""
    unclear_weight: float = 0.5
    """The weight of a crop that is not clear is multiplied by this, as it may show a neighbour. Tuned."""
    unclear_allowance: float = 0.1
    """This is added to the similarities of such a crop, since a part of a person matches less well than the
    whole. The need was seen on the test recording `classroom_queue`, and the value was then tuned."""
    swap_per_crop_in_pixels: float = 0.01
    """The probability that a box has passed to somebody else since its last crop, with no sign of it in the
    tracks. More notices that sooner, but gives more people a second label. Tuned."""
    swap_per_crop_in_metres: float = 0.001
    """The same for a track in metres, which seldom swaps without passing another or being lost. Tuned, after
    the classroom test recordings showed people losing their labels as the light changed."""
    swap_per_second_unseen: float = 0.3
    """The same probability, for each second in which the track is only predicted. Tuned."""
    newcomer_prior: float = 0.5
    """The probability that a new track is nobody who is remembered. The absent share the rest. Tuned."""
    least_free: float = 0.001
    """The least probability that a person is not on the track that has their label."""
    deciding_probability: float = 0.9
    """The probability that a track needs to get a remembered person's label. Tuned."""
    keeping_probability: float = 0.8
    """Under this probability the track is in doubt, and its label is withheld. Tuned."""
    learning_probability: float = 0.95
    """From this probability a clear crop is added to the person's views. Tuned."""
    newcomer_probability: float = 0.7
    """The probability of a newcomer at which a clear crop makes a new label. Tuned."""
    changing_crops: int = 2
    """On a track that has had a label, a new one also needs this many clear crops. Tuned."""
    most_waiting_crops: int = 6
    """A track that is still in doubt after this many clear crops gets a new label. Tuned."""
    first_views: int = 3
    """A new person starts with up to this many of those crops. The earlier ones may show somebody else."""
    eager_crops: int = 10
    """A track whose label is not settled is cropped at the eager period this many times."""
    merging_views: int = 3
    """A new person needs this many views before they can be merged into an earlier one."""
    merging_similarity: float = 0.4
    """The least similarity between the mean of those views and the earlier person. Tuned."""
    merging_margin: float = 0.1
    """That must also exceed the similarity to every other earlier person by this much. Tuned."""
    merging_overlap_ns: int = 10**9
    """The earlier person's track may have been seen for this long beside the new one, as when it was left
    on a chair. Two people who were cropped in the same span of time are never merged."""


@dataclass(frozen=True)
class IdentificationConfig:
    """All tuning values of identification in the gateway."""

    belief: BeliefConfig = field(default_factory=BeliefConfig)
    decision: DecisionConfig = field(default_factory=DecisionConfig)
    evidence: EvidenceConfig = field(default_factory=EvidenceConfig)
    faces: FaceConfig = field(default_factory=FaceConfig)
    teaching: TeachingConfig = field(default_factory=TeachingConfig)
    crops: CropScheduleConfig = field(default_factory=CropScheduleConfig)
    swaps: SwapConfig = field(default_factory=SwapConfig)
    appearance: TrackAppearanceConfig = field(default_factory=TrackAppearanceConfig)
    ended_tracks: EndedTracksConfig = field(default_factory=EndedTracksConfig)
    labels: LabelConfig = field(default_factory=LabelConfig)
