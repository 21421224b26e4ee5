"""The rule by which a track is called a stranger.

"Stranger" raises alarms, so having no name is not enough. Two conditions must both hold:

1. The track's belief gives "stranger" a high probability.
2. Every enrolled person is ruled out: by several clear crops or faces, on this track or on earlier ones with
   the same label, or because that person is in view on another track.

The second is needed because the belief also drifts towards "stranger" when an enrolled person is seen badly,
or resembles their outfits only faintly. Such a track stays undecided.
"""

from collections.abc import Collection

from whowhere_services.gateway.identification.config import DecisionConfig
from whowhere_services.gateway.identification.gallery_names import GalleryNames
from whowhere_services.gateway.identification.person_evidence import PersonEvidence


def is_stranger(
    probability: float,
    evidence: PersonEvidence,
    elsewhere: Collection[str],
    gallery: GalleryNames,
    config: DecisionConfig,
    *,
    was_stranger: bool,
) -> bool:
    """Decide, given the belief's probability of "stranger". An earlier verdict needs less to last.

    `elsewhere` has the names of the people who are surely on other tracks.
    """
    against = _least_evidence_against(evidence, elsewhere, gallery, config.stranger_dissimilarity)
    if was_stranger:
        # While the label is in doubt there is no evidence, and the verdict rests on the belief. That is not
        # enough where some people are known only by their faces.
        has_grounds = against > 0 if gallery.without_clothes else against >= 0
        return probability >= config.keeping_probability and has_grounds
    return probability >= config.deciding_probability and against >= config.stranger_dissimilarity


def _least_evidence_against(
    evidence: PersonEvidence, elsewhere: Collection[str], gallery: GalleryNames, enough: float
) -> float:
    """Return the evidence, in natural log units, against the enrolled person who is hardest to rule out."""

    def against_with_face(clothes: float, face: float) -> float:
        # Where some people are known only by their faces, other clothes are to be expected. Matching clothes
        # never outweigh a face, and other clothes never outweigh a face that matches at all.
        return (0 if gallery.without_clothes else min(max(-clothes, 0), enough)) - face

    clothes, face, listed = evidence.clothes, evidence.face, evidence.names()
    each_person = [
        against_with_face(clothes[name], face[name]) if gallery.has_face(name) else -clothes[name]
        for name in listed.difference(elsewhere)
    ]
    if gallery.with_face > sum(map(gallery.has_face, listed.union(elsewhere))):
        each_person.append(against_with_face(clothes.others, face.others))
    if not each_person or gallery.with_face < gallery.enrolled:
        each_person.append(-clothes.others)
    return min(each_person)
