"""The rule by which a track is called a stranger.

"Stranger" raises alarms, so having no name is not enough. Two conditions must both hold:

1. The track's belief gives "stranger" a high probability.
2. Every enrolled person is ruled out: by the evidence of several clear crops, on this track or on earlier
   ones with the same label, or because that person is in view on another track.

The second is needed because the belief also drifts towards "stranger" when an enrolled person is seen badly,
or resembles their outfits only faintly. Such a track stays undecided.
"""

from collections.abc import Collection

from whowhere_services.gateway.identification.config import DecisionConfig
from whowhere_services.gateway.identification.person_evidence import PersonEvidence


def is_stranger(
    probability: float,
    evidence: PersonEvidence,
    elsewhere: Collection[str],
    config: DecisionConfig,
    *,
    was_stranger: bool,
) -> bool:
    """Decide, given the belief's probability of "stranger". An earlier verdict needs less to last.

    `elsewhere` has the names of the people who are surely on other tracks.
    """
    clothes = evidence.clothes
    against = -max([clothes.others, *(clothes[name] for name in clothes.names if name not in elsewhere)])
    if was_stranger:
        return probability >= config.keeping_probability and against >= 0
    return probability >= config.deciding_probability and against >= config.stranger_dissimilarity
