"""All that is known about who one track is."""

from collections.abc import Collection

from whowhere.images import Image
from whowhere.results import Identification, Identity
from whowhere_services.gateway.identification.appearance import AppearanceHistory, Embedding
from whowhere_services.gateway.identification.belief import IdentityBelief
from whowhere_services.gateway.identification.config import IdentificationConfig
from whowhere_services.gateway.identification.label_memory import LabelledPerson
from whowhere_services.gateway.identification.person_evidence import PersonEvidence


class TrackIdentity:
    """Holds one track's evidence, the resolver's verdict on it, and when to crop it next."""

    def __init__(self, config: IdentificationConfig) -> None:
        self.belief = IdentityBelief.prior(config.belief)
        self.appearance = AppearanceHistory(config.appearance)
        self.pending = PersonEvidence()
        """The evidence of the crops since the track last had a label. It passes to the next label."""
        self.identity = Identity.UNDECIDED
        self.name: str | None = None
        self.confidence = 0.0
        self.has_had_name = False
        self._config = config
        self._confirmed_embedding: Embedding | None = None
        self._last_crop_ns: int | None = None
        """It is None while a crop is overdue."""
        self._unsettled_crops = 0
        self._swap_probability = 0.0

    @property
    def is_settled(self) -> bool:
        """Whether the verdict is so sure that the track needs only an occasional check."""
        return self.confidence >= self._config.crops.settled_probability and self._last_crop_ns is not None

    @property
    def is_urgent(self) -> bool:
        """Whether more crops are likely to settle the verdict soon."""
        return not self.is_settled and self._unsettled_crops < self._config.crops.eager_crops

    def wants_crop(self, stamp_ns: int, *, label_is_urgent: bool) -> bool:
        """Say whether the track is due for another crop, for its verdict or for its label."""
        if self._last_crop_ns is None:
            return True
        periods = self._config.crops
        if self.is_urgent or label_is_urgent:
            period_ns = periods.eager_period_ns
        elif self.is_settled and self.name:
            period_ns = periods.settled_period_ns
        else:
            period_ns = periods.patient_period_ns
        return stamp_ns - self._last_crop_ns >= period_ns

    def set_verdict(self, identity: Identity, confidence: float = 0.0, name: str | None = None) -> None:
        """Set what results say about this track."""
        self.identity, self.confidence, self.name = identity, confidence, name
        self.has_had_name |= bool(name)

    def add_evidence(
        self, stamp_ns: int, answer: Identification, enrolled: int, quality: float, clear_crop: Image | None
    ) -> float:
        """Take in the answer about one crop, and return the crop's weight by its quality and novelty.

        `IdentityResolver.add_evidence` describes the arguments.
        """
        self._unsettled_crops = 0 if self.is_settled else self._unsettled_crops + 1
        self._last_crop_ns = stamp_ns
        novelty = self.appearance.add(answer.signature, clear_crop)
        # A confirmation holds while the track looks the same, even if the gallery lacks those clothes.
        if not self.appearance.is_same_person(answer.signature, self._confirmed_embedding):
            self.belief.update(answer.candidates, enrolled, quality * novelty)
        weight, config = quality * max(novelty, self._config.decision.least_novelty), self._config.evidence
        added = PersonEvidence.of_crop(answer, weight, config, is_clear=clear_crop is not None)
        self.pending = (self.pending + added).bounded(config)
        return weight

    def evidence(self, person: LabelledPerson | None) -> PersonEvidence:
        """Return all evidence about the track, given the person whose label it has."""
        return (person.evidence + self.pending).bounded(self._config.evidence) if person else self.pending

    def pass_evidence_to(self, person: LabelledPerson) -> None:
        """Give the pending evidence to the person whose label the track has."""
        person.evidence, self.pending = self.evidence(person), PersonEvidence()

    def is_seen_beside(self, other: "TrackIdentity") -> bool:
        """Say whether this track's verdict is settled, and it was cropped at about the time of the other."""
        if not self.is_settled or self._last_crop_ns is None or other._last_crop_ns is None:
            return False
        return abs(self._last_crop_ns - other._last_crop_ns) <= self._config.decision.elsewhere_ns

    def confirm(self, name: str, confidence: float) -> None:
        """Take in an operator's word that this is the named person."""
        self.belief.mix(IdentityBelief(self._config.belief, {name: 1.0}, 0, 0), confidence)
        self._confirmed_embedding = self.appearance.mean

    def note_possible_swap(self, probability: float) -> None:
        """Note that the track may have passed to somebody else. Once that is likely enough, a crop is due."""
        self._swap_probability += probability
        if self._swap_probability >= self._config.swaps.recheck_probability:
            self._swap_probability, self._unsettled_crops, self._last_crop_ns = 0.0, 0, None
            self.appearance.reset_novelty()

    def forget(self, names: Collection[str]) -> None:
        """Drop the belief in people who have left the gallery, and start to identify the track anew."""
        if self.name in names:
            self.name = None
        self.belief.forget(names)
        self._confirmed_embedding, self._unsettled_crops = None, 0
        self.appearance.reset_novelty()
