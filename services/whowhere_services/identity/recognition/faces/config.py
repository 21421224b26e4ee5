"""Holds the tuning values of faces. A similarity is the cosine between two of SFace's vectors.

"LFW" is the train split of Labeled Faces in the Wild, 240 photographs of 60 people, as they are and shrunk.
There, two people's faces have a similarity of 0.09, with a standard deviation of 0.09. One person's have 0.68
at full size, 0.60 at a width of 30 pixels and 0.40 at 16, with a deviation of 0.11. For the values that name
no source, no measurement is on record.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class FaceConfig:
    """Says which face of a picture is used, how much it counts, and when it gives a name."""

    min_detection_score: float = 0.6
    """YuNet's score, from 0 to 1, below which it has found no face. Weak ones still compete with others."""
    portrait_canvas_px: int = 256
    """A portrait is scaled to this size for YuNet, which finds faces from a width of about 10 pixels."""
    head_canvas_px: int = 160
    """A picture of a head is scaled to this size for YuNet. The time grows with its square."""
    main_face_ratio: float = 1.5
    """A portrait's main face is this many times as wide as any other, unless it is a close-up."""
    close_up_share: float = 0.25
    """A face that covers the centre and has this share of the picture's length is the main one."""
    max_head_offset: float = 0.3
    """A face farther than this share of a head picture's width from its middle is a neighbour's."""
    min_head_lead: float = 0.12
    """A head's face must be nearer to the top centre than any other, by this share of the width."""

    width_limits_px: tuple[float, float] = (8, 32)
    """The weight rises from 0 to 1 between these widths, as the evidence of a mismatch does in LFW."""
    turn_limits: tuple[float, float] = (0.2, 0.7)
    """The weight falls from 1 to 0 between these values of `FoundFace.turn`.

    LFW has too few turned heads to set it. A test recording informed it: in `classroom_crowd`, one person's
    median similarity falls from 0.5 to 0.3 as the turn grows from 0.2 to 0.4.
    """
    score_limits: tuple[float, float] = (0.8, 0.9)
    """The weight rises from 0 to 1 between these scores of YuNet's, which also puts landmarks on hair.

    OpenCV's threshold is 0.9, and LFW's faces reach it. `classroom_crowd` informed the lower limit: nearly
    all that scores less there is the back or the side of a head.
    """
    min_weight: float = 0.2
    """A face of less weight is not described at all, and such a portrait is refused."""
    clear_weight: float = 0.7
    """A face of this weight is clear: it overrules the clothes, and may be enrolled from a track."""

    even_similarity: float = 0.32
    """At this similarity a face says nothing. LFW's two distributions cross here, for faces of 30 pixels."""
    log_ratio_per_similarity: float = 50
    """The slope of the log-likelihood ratio where they cross, in nats per unit of similarity."""
    log_ratio_limits: tuple[float, float] = (-6, 12)
    """The most evidence, in nats, that one face gives against a person and for them.

    A mismatch counts for less, because a hand, blur or a neighbour's face causes one far more often than
    chance causes a match. Looking at `classroom_crowd`, a test recording, showed that.
    """
    name_similarity: float = 0.41
    """A face alone needs this similarity for a name, in a small gallery.

    SFace's published threshold, 0.363, is for comparing one pair, and 1 in 1,000 pairs of different people in
    LFW passes it. A gallery makes many comparisons. About 1 pair in 7,000 passes this one.
    """
    small_gallery_views: int = 20
    """With n enrolled views, and n above this number, a name needs n / this times the likelihood ratio."""
    min_lead: float = 0.05
    """The similarity by which the best person must lead the second. Higher confuses fewer relatives."""
    other_face_similarity: float = 0.25
    """A clear face below this similarity is not that person's, whatever the clothes say.

    In LFW, 97 % of other people's faces are below it, and under 1 % of their own at a width of 30 pixels.
    """
    changed_clothes_probability: float = 0.3
    """How likely a person with an enrolled face is to wear clothes that the gallery lacks.

    Once a face is seen, clothes that do not match count against such a person by at most its logarithm.
    """

    max_views: int = 16
    """The most views of one face that are kept. Each takes 0.5 KB. An import with more is refused."""
