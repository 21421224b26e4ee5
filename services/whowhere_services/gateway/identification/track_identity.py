"""All that is known about who one track is."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from whowhere.images import Image
from whowhere.results import Identification, Identity
from whowhere_services.gateway.identification.appearance import AppearanceHistory, ClearCrop, Embedding
from whowhere_services.gateway.identification.belief import IdentityBelief
from whowhere_services.gateway.identification.config import IdentificationConfig
from whowhere_services.gateway.identification.face_answers import FaceAnswer
from whowhere_services.gateway.identification.label_memory import LabelledPerson
from whowhere_services.gateway.identification.name_support import NameSupport
from whowhere_services.gateway.identification.person_evidence import PersonEvidence
from whowhere_services.gateway.identification.teaching import Moment, TeachingCrops


class CropEvidence(NamedTuple):
    """One crop of a track, and what the identity service said of it."""

    stamp_ns: int
    clothes: Identification
    enrolled: int
    """The number of people in the gallery."""
    quality: float
    """The crop's weight, from 0 to 1."""
    is_clear: bool
    to_learn: ClearCrop | None = None
    """The pictures themselves, if they are good enough to be enrolled."""
    face: FaceAnswer | None = None


@dataclass
class _FaceCounts:
    """Counts the faces that a track has shown since it last may have swapped."""

    found: int = 0
    clear: int = 0
    names: Counter[str] = field(default_factory=Counter)
    last_good_ns: int = 0
    """The stamp of the last face that was clear, or named somebody."""

    def add(self, face: FaceAnswer, stamp_ns: int) -> None:
        self.found += 1
        self.clear += face.is_clear
        if face.name:
            self.names[face.name] += 1
        if face.is_clear or face.name:
            self.last_good_ns = stamp_ns


class TrackIdentity:
    """Holds one track's evidence, the resolver's verdict on it, and when to crop it next."""

    def __init__(self, config: IdentificationConfig) -> None:
        self.belief = IdentityBelief.prior(config.belief)
        """The belief by the clothes, and by any confirmation. The faces are added when a verdict is made."""
        self.appearance = AppearanceHistory(config.appearance)
        self.pending = PersonEvidence()
        """The evidence of the crops since the track last had a label. It passes to the next label."""
        self.identity = Identity.UNDECIDED
        self.name: str | None = None
        self.confidence = 0.0
        self.has_had_name = False
        self.last_name: str | None = None
        """The name that the track has, or had last."""
        self._config = config
        self._teaching = TeachingCrops(config.teaching)
        self._support = NameSupport(config)
        self._label = ""
        self._confirmed_embedding: Embedding | None = None
        self._confirmed_person = 0
        self._last_crop_ns: int | None = None
        """It is None while a crop is overdue."""
        self._unsettled_crops = 0
        self._swaps = self._swaps_at_recheck = self._swaps_at_pending = 0.0
        """The sum of the probabilities of a swap: so far, at the last recheck, and when `pending` began."""
        self._faces = _FaceCounts()
        self._shows_face = False

    @property
    def is_settled(self) -> bool:
        """Whether the verdict is so sure that the track needs only an occasional check."""
        return self.confidence >= self._config.crops.settled_probability and self._last_crop_ns is not None

    @property
    def is_urgent(self) -> bool:
        """Whether more crops are likely to settle the verdict soon, or to teach the gallery."""
        # A face is often turned to the camera only for a moment.
        if self._shows_face and self._face_is_open and self._faces.found < self._config.faces.eager_faces:
            return True
        return self._is_teaching or (
            not self.is_settled and self._unsettled_crops < self._config.crops.eager_crops
        )

    @property
    def confirmed_person(self) -> int:
        """The id of the person as whom the track was confirmed, or 0 if it may be somebody else by now."""
        is_same = self.appearance.is_same_person(self.appearance.mean, self._confirmed_embedding)
        return self._confirmed_person if is_same else 0

    @property
    def _face_is_open(self) -> bool:
        config = self._config.faces
        is_checked = (
            self._faces.names[self.name or ""] >= config.faces_for_name
            or self._faces.clear >= config.most_clear_faces
        )
        return not (self.is_settled and is_checked)

    @property
    def _is_teaching(self) -> bool:
        return bool(self.name and self._teaching.wants_crops(self.name, Moment(self._label, self._swaps)))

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

    def wants_face(self, stamp_ns: int) -> bool:
        """Say whether a face could still change the verdict, which one of clothes alone always can."""
        return self._face_is_open or stamp_ns - self._faces.last_good_ns >= self._config.faces.recheck_ns

    def set_verdict(self, identity: Identity, confidence: float = 0.0, name: str | None = None) -> None:
        """Set what results say about this track."""
        self.identity, self.confidence, self.name = identity, confidence, name
        self.last_name = name or self.last_name
        self.has_had_name |= bool(name)

    def add_evidence(self, crop: CropEvidence) -> float:
        """Take in one crop, and return its weight by its quality and its novelty."""
        self._unsettled_crops = 0 if self.is_settled else self._unsettled_crops + 1
        self._last_crop_ns, self._shows_face = crop.stamp_ns, crop.face is not None
        if crop.face:
            self._faces.add(crop.face, crop.stamp_ns)
        config, signature = self._config, crop.clothes.signature
        novelty = self.appearance.add(signature, crop.to_learn)
        weight = crop.quality * max(novelty, config.decision.least_novelty)
        # A confirmation holds while the track looks the same, even if the gallery lacks those clothes.
        if not self.appearance.is_same_person(signature, self._confirmed_embedding):
            self.belief.update(
                crop.clothes.candidates, crop.enrolled, crop.quality * novelty, is_clear=crop.is_clear
            )
            added = PersonEvidence.of_clothes(crop.clothes, weight, config.evidence, is_clear=crop.is_clear)
            self._support.add(crop.stamp_ns, crop.clothes, added.clothes, is_clear=crop.is_clear)
            if crop.face:
                added += PersonEvidence.of_face(crop.face, config.faces)
            self.pending = (self.pending + added).bounded(config, crop.enrolled)
        return weight

    def evidence(self, person: LabelledPerson | None) -> PersonEvidence:
        """Return all evidence about the track, given the person whose label it has."""
        if person is None:
            return self.pending
        return (person.evidence + self.pending).bounded(self._config, self.belief.enrolled)

    def pass_evidence_to(self, person: LabelledPerson) -> None:
        """Give the pending evidence to the person whose label the track has."""
        person.evidence = self.evidence(person)
        self._clear_pending()

    def holds_name(self, person: LabelledPerson | None) -> bool:
        """Say whether the track's name should last although its latest crops are too weak to support it."""
        if not (name := self.name) or self._last_crop_ns is None:
            return False
        evidence, least = self.evidence(person), self._config.decision.holding_evidence
        sums = [self._support.sums, *([evidence.clothes] if person and person.name == name else [])]
        is_supported = any(each[name] >= max([least, *each.names.values()]) for each in sums)
        return is_supported and evidence.face[name] >= 0

    def is_seen_beside(self, other: "TrackIdentity") -> bool:
        """Say whether this track's verdict is settled, and it was cropped at about the time of the other."""
        if not self.is_settled or self._last_crop_ns is None or other._last_crop_ns is None:
            return False
        return abs(self._last_crop_ns - other._last_crop_ns) <= self._config.decision.elsewhere_ns

    def keep_for_teaching(self, crop: CropEvidence, label: str) -> None:
        """Keep a crop, and whom its face names, in case the gallery should learn these clothes."""
        moment, self._label = Moment(label, self._swaps), label
        best = max(crop.clothes.candidates, key=lambda each: each.log_ratio, default=None)
        known_as = best.name if best and best.log_ratio >= self._config.teaching.known_log_ratio else None
        self._teaching.note_crop(known_as, is_eager=self._is_teaching)
        if crop.face and crop.face.name:
            self._teaching.add_face(crop.face.name, moment)
        if crop.to_learn and label:
            self._teaching.add_crop(crop.to_learn.body, moment)

    def take_lesson(self, *, is_last: bool) -> list[Image]:
        """Return the crops, if any, that the gallery should now learn as those of `last_name`."""
        return self._teaching.take(self.last_name, is_last=is_last) if self.last_name else []

    def confirm(self, name: str, confidence: float, person: int) -> None:
        """Take in an operator's word that this is the named person, who has this id in the gallery."""
        self.belief.mix(IdentityBelief(self._config.belief, {name: 1.0}, 0, 0), confidence)
        self._support.clear()
        self._confirmed_embedding, self._confirmed_person = self.appearance.mean, person

    def note_possible_swap(self, probability: float) -> None:
        """Note that the track may have passed to somebody else. Once that is likely enough, a crop is due."""
        self._swaps += probability
        self._support.note_possible_swap(probability)
        if self._swaps - self._swaps_at_pending > self._config.evidence.most_swap_probability:
            self._clear_pending()
        if self._swaps - self._swaps_at_recheck >= self._config.swaps.recheck_probability:
            self._swaps_at_recheck, self._unsettled_crops, self._last_crop_ns = self._swaps, 0, None
            self._faces = _FaceCounts()
            self.appearance.reset_novelty()

    def forget(self, names: Collection[str]) -> None:
        """Drop the belief in people who have left the gallery, and start to identify the track anew."""
        if self.name in names:
            self.name = None
        if self.last_name in names:
            self.last_name = None
        self.belief.forget(names)
        self._support.clear()
        self._confirmed_embedding, self._unsettled_crops = None, 0
        self._drop_faces()
        self.appearance.reset_novelty()

    def rename(self, new_names: Mapping[str, str]) -> None:
        """Follow renamings and merges in the gallery."""
        self.belief.rename(new_names)
        self.name, self.last_name = (
            name and new_names.get(name, name) for name in (self.name, self.last_name)
        )
        if new_names:
            self._support.clear()
            self._drop_faces()

    def _drop_faces(self) -> None:
        """Drop what faces have said under names that may now be somebody else's."""
        self._teaching, self._faces = TeachingCrops(self._config.teaching), _FaceCounts()

    def _clear_pending(self) -> None:
        self.pending, self._swaps_at_pending = PersonEvidence(), self._swaps
