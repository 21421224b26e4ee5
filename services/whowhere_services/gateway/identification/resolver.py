"""Turns the evidence about one robot's tracks into verdicts (a name, a stranger, or undecided) and labels."""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations

from whowhere.readings import IMAGE_FRAME
from whowhere.results import Identity, Motion, Person, Track, Tracks
from whowhere_services.gateway.identification.appearance import ClearCrop
from whowhere_services.gateway.identification.belief import assignment_marginals
from whowhere_services.gateway.identification.config import IdentificationConfig, SwapConfig
from whowhere_services.gateway.identification.ended_tracks import EndedTracks
from whowhere_services.gateway.identification.face_belief import with_faces
from whowhere_services.gateway.identification.gallery_names import GalleryNames, NameChanges
from whowhere_services.gateway.identification.labeller import Labeller
from whowhere_services.gateway.identification.person_evidence import LogRatioSums, PersonEvidence
from whowhere_services.gateway.identification.stranger_rule import is_stranger
from whowhere_services.gateway.identification.teaching import Lesson
from whowhere_services.gateway.identification.track_identity import CropEvidence, TrackIdentity

# Possible swaps are looked for at most this often, so that a fast laser costs no more than one at 10 Hz.
_SWAP_CHECK_PERIOD_NS = 90_000_000
# The identity service is asked to score every name that a track has with more than this probability.
_LIKELY_NAME_PROBABILITY = 0.02
# While the identity service is slow, this many lessons wait for it. Older ones are dropped.
_MOST_WAITING_LESSONS = 16


class IdentityResolver:
    """Keeps a belief about who each track is, for one robot's stream. It implements `TrackListener`.

    A track is not a person: when tracks may have swapped, their beliefs are mixed, and new crops settle it.
    """

    def __init__(
        self, config: IdentificationConfig | None = None, *, strangers_need_gallery: bool = False
    ) -> None:
        """With `strangers_need_gallery`, nobody is called a stranger while nobody is enrolled."""
        self.gallery_names = GalleryNames()
        self.generation = 0
        """The number of resets so far. A track number means nothing in another generation."""
        self.teaches = False
        """Whether to gather the lessons that `take_lessons` returns."""
        self.on_late_name: Callable[[int, str], None] = lambda track, name: None
        """This is called when a track is confirmed after its end, since no result will have that name."""
        self._config = config = config or IdentificationConfig()
        self._strangers_need_gallery = strangers_need_gallery
        self._labeller = Labeller(config.labels)
        self._identities: defaultdict[int, TrackIdentity] = defaultdict(lambda: TrackIdentity(config))
        """A track gets its entry with its first evidence, so that a robot with no camera pays nothing."""
        self._track_numbers: Collection[int] = ()
        self._ended = EndedTracks(config.ended_tracks)
        self._may_teach: set[int] = set()
        self._lessons: deque[Lesson] = deque(maxlen=_MOST_WAITING_LESSONS)
        self._coasting: dict[int, tuple[Motion, int]] = {}
        """The last prediction, and its stamp, of each track that no sensor sees."""
        self._swap_check_ns: int | None = None
        self._must_decide = self._is_in_pixels = False

    def __contains__(self, track: int) -> bool:
        return track in self._track_numbers

    def update_tracks(self, tracks: Tracks) -> None:
        """Drop the tracks that have ended, and weaken the beliefs about those that may have swapped."""
        self._is_in_pixels = tracks.frame == IMAGE_FRAME
        self._track_numbers = {track.number for track in tracks.tracks}
        self._end_tracks(self._identities.keys() - self._track_numbers, tracks.stamp_ns)
        self._labeller.update_tracks(tracks)
        if self._identities:
            self._allow_for_jumps(tracks)
        # This is negative if a camera's tracks arrive after those of a later scan. No time has passed then.
        last_ns = self._swap_check_ns
        elapsed_ns = _SWAP_CHECK_PERIOD_NS if last_ns is None else tracks.stamp_ns - last_ns
        if elapsed_ns >= _SWAP_CHECK_PERIOD_NS:
            self._swap_check_ns = tracks.stamp_ns
            self._labeller.expire(tracks.stamp_ns)
            self._ended.expire(tracks.stamp_ns)
            if self._identities:
                self._allow_for_swaps(tracks.tracks, min(elapsed_ns / 1e9, 1))

    def end_all_tracks(self) -> None:
        """Drop every track. The clock may also have jumped back."""
        self._end_tracks(self._identities.keys(), self._swap_check_ns or 0)
        self._labeller.end_all_tracks()
        self._track_numbers, self._swap_check_ns = (), None

    def reset(self) -> None:
        """Drop every track and every label, because the stream has a new id."""
        self.end_all_tracks()
        # Forgetting a person finds their earlier labels by the stream's id, so no label may outlast that id.
        self._labeller.forget_all()
        self._ended.clear()
        self.gallery_names = GalleryNames()
        self.generation += 1

    def wants_crop(self, track: int, stamp_ns: int) -> bool:
        """Say whether a track is due for another crop."""
        own = self._identities.get(track)
        return not own or own.wants_crop(stamp_ns, label_is_urgent=self._label_is_urgent(track))

    def is_urgent(self, track: int) -> bool:
        """Say whether a track's verdict or label is so open that it is worth running the detector early."""
        own = self._identities.get(track)
        return not own or own.is_urgent or self._label_is_urgent(track)

    def awaits_verdict(self, track: int, stamp_ns: int) -> bool:
        """Say whether a track is due for a crop that is likely to settle who it is."""
        own = self._identities.get(track)
        return own is not None and own.is_urgent and own.wants_crop(stamp_ns, label_is_urgent=False)

    def wants_face(self, track: int | None, stamp_ns: int) -> bool:
        """Say whether to look for a face in a crop of this track, or with None, of somebody new."""
        own = None if track is None else self._identities.get(track)
        return bool(self.gallery_names.with_face) and (not own or own.wants_face(stamp_ns))

    def add_evidence(self, track: int, crop: CropEvidence) -> None:
        """Take in the identity service's answer about one crop of a track."""
        if track not in self:
            return
        own = self._identities[track]
        if not crop.is_clear:
            crop = self._without_neighbours(own, crop)
        weight = own.add_evidence(crop)
        self._labeller.add_crop(track, crop.stamp_ns, crop.clothes.signature, weight, is_clear=crop.is_clear)
        if person := self._labeller.person_of(track):
            own.pass_evidence_to(person)
            if crop.to_learn:
                own.appearance.note_label(crop.to_learn, person.label)
        if self.teaches and self.gallery_names.with_face:
            own.keep_for_teaching(crop, person.label if person else "")
            self._may_teach.add(track)
        self._must_decide = True

    def take_lessons(self) -> list[Lesson]:
        """Return the crops that the gallery should now learn, because faces have shown whose they are."""
        if self._may_teach and self._must_decide:
            self._decide()
        for number in sorted(self._may_teach & self._identities.keys()):
            self._queue_lesson(self._identities[number], is_last=False)
        lessons = list(self._lessons)
        self._may_teach.clear()
        self._lessons.clear()
        return lessons

    def confirm(self, track: int, name: str, confidence: float, person: int) -> None:
        """Take in an operator's word on who a track is. `person` is their id in the gallery, or 0 if none."""
        if track not in self:
            self._ended.note_name(track, name)
            self.on_late_name(track, name)
            return
        self.gallery_names.confirmed(name, person)
        # By the same confidence, no other track is that person.
        for other in self._identities.values():
            if name in other.belief.names:
                without_name = other.belief.copy()
                without_name.forget([name])
                other.belief.mix(without_name, confidence)
        own = self._identities[track]
        own.confirm(name, confidence, person)
        # A word that is sure enough to give the name also overrules what the faces have said.
        if confidence >= self._config.decision.deciding_probability:
            self._revise_evidence({}, [name])
            own.pending = PersonEvidence()
            if labelled := self._labeller.person_of(track):
                labelled.evidence = PersonEvidence()
        self._must_decide = True

    def learned_as(self, track: int) -> int:
        """Return the id of the person, or 0, to whom a confirmation or a face gave this track's clothes."""
        if not (own := self._identities.get(track)):
            return 0
        is_by_face = own.name and own.evidence(self._labeller.person_of(track)).face[own.name] > 0
        return own.confirmed_person or (self.gallery_names.ids.get(own.name or "", 0) if is_by_face else 0)

    def withdraw(self, track: int) -> None:
        """Drop the evidence about a track and its crops, because they may have shown other people."""
        self._ended.drop(track)
        if before := self._identities.get(track):
            self._identities[track] = TrackIdentity(self._config)
            self._identities[track].has_had_name = before.has_had_name
            self._labeller.withdraw(track)
            self._must_decide = True

    def apply_name_changes(self, changes: NameChanges) -> None:
        """Follow the gallery: drop the names of people who were forgotten, and change those that changed."""
        if not (changes.renamed or changes.forgotten):
            return
        if changes.forgotten:
            theirs = [number for number, own in self._identities.items() if own.name in changes.forgotten]
            self._labeller.forget_named(changes.forgotten, theirs)
        self._revise_evidence(*changes)
        self._must_decide = True
        for own in self._identities.values():
            if own.last_name in changes.forgotten or not own.belief.names.keys().isdisjoint(
                changes.forgotten
            ):
                own.forget(changes.forgotten)
            own.rename(changes.renamed)

    def people(self, tracks: Iterable[Track]) -> tuple[Person, ...]:
        """Return the tracks, each with the present verdict on who it is, and its label if it has no name."""
        if self._must_decide:
            self._decide()
        return tuple(map(self._person, tracks))

    def likely_names(self) -> list[str]:
        """Return every name that a track may well have, and the confirmed names that the gallery lacks."""
        beliefs = [own.belief for own in self._identities.values()]
        pending = (own.pending.names() for own in self._identities.values())
        self.gallery_names.keep_only(
            self._labeller.names().union(*pending, *(belief.names for belief in beliefs))
        )
        likely = {
            name for belief in beliefs for name, p in belief.names.items() if p > _LIKELY_NAME_PROBABILITY
        }
        likely.update(own.name for own in self._identities.values() if own.name)
        return sorted({*likely, *self.gallery_names.unenrolled})

    def former_labels(self) -> dict[int, str]:
        """Return, for the tracks that have a name, the label that their person had as a stranger."""
        named = (
            (number, self._labeller.person_of(number)) for number, own in self._identities.items() if own.name
        )
        return {number: person.label for number, person in named if person and person.was_stranger}

    def clear_crops(self, track: int) -> list[ClearCrop]:
        """Return the crops that would be enrolled if a track were confirmed."""
        own = self._identities.get(track)
        return own.appearance.clear_crops(self._labeller.label_of(track)) if own else self._ended.crops(track)

    def can_confirm(self, track: int) -> bool:
        """Say whether a track goes on, or has ended so lately that its crops are still kept."""
        return track in self or track in self._ended

    def track_with_label(self, label: str) -> int | None:
        """Return the track that has a label now, or else an ended one that had it and can be confirmed."""
        present = (number for number in self._identities if self._labeller.label_of(number) == label)
        return next(present, self._ended.with_label(label))

    def _end_tracks(self, numbers: Iterable[int], stamp_ns: int) -> None:
        for number in sorted(numbers):
            own = self._identities.pop(number)
            self._queue_lesson(own, is_last=True)
            if not own.has_had_name:
                person = self._labeller.person_of(number)
                self._ended.add(
                    number, stamp_ns, person, own.appearance.clear_crops(person.label if person else "")
                )
            self._must_decide = True

    def _queue_lesson(self, own: TrackIdentity, *, is_last: bool) -> None:
        person = self.gallery_names.ids.get(own.last_name or "")
        if person and (crops := own.take_lesson(is_last=is_last)):
            self._lessons.append(Lesson(person, crops))

    def _revise_evidence(self, renamed: Mapping[str, str], dropped: Collection[str]) -> None:
        self._labeller.follow_gallery(renamed, dropped)
        for own in self._identities.values():
            own.pending = own.pending.after(renamed, dropped)

    def _without_neighbours(self, own: TrackIdentity, crop: CropEvidence) -> CropEvidence:
        """Cancel a crop's matches with people on other tracks, since it may show one of them in front."""
        named = {each.name for each in self._identities.values() if each is not own}
        even = self._config.evidence.even_log_ratio
        candidates = tuple(
            replace(each, log_ratio=min(each.log_ratio, even)) if each.name in named else each
            for each in crop.clothes.candidates
        )
        return crop._replace(clothes=replace(crop.clothes, candidates=candidates))

    def _label_is_urgent(self, track: int) -> bool:
        return not self._identities[track].name and self._labeller.is_urgent(track)

    def _person(self, track: Track) -> Person:
        """Return what a result says of a track, and note with its label what has been said."""
        if not (own := self._identities.get(track.number)):
            return Person(track)
        if labelled := self._labeller.person_of(track.number):
            if own.name:
                labelled.name, labelled.is_named_by_face = own.name, labelled.evidence.face[own.name] > 0
            labelled.was_stranger |= own.identity is Identity.STRANGER
        label = labelled.label if labelled and not own.name else ""
        return Person(track, own.identity, own.name, own.confidence, label)

    def _allow_for_jumps(self, tracks: Tracks) -> None:
        """Weaken the belief about each track that has been found again far from where it was predicted."""
        swaps, before, self._coasting = self._config.swaps, self._coasting, {}
        for track in tracks.tracks:
            if not (track.motion and track.number in self._identities):
                continue
            if not track.seen:
                self._coasting[track.number] = track.motion, tracks.stamp_ns
            elif track.number in before:
                motion, stamp_ns = before[track.number]
                predicted = motion.position_after((tracks.stamp_ns - stamp_ns) / 1e9)
                excess_m = math.dist(predicted, (track.motion.x, track.motion.y)) - swaps.harmless_jump_m
                if (probability := min(swaps.per_metre_jumped * excess_m, 1)) > 0:
                    self._doubt(track.number, probability)

    def _doubt(self, track: int, probability: float) -> None:
        """Allow that, with this probability, the evidence about a track was about somebody else."""
        own = self._identities[track]
        own.belief.decay_to_prior(probability)
        own.note_possible_swap(probability)
        self._labeller.note_possible_swap(track, probability)
        self._must_decide = True

    def _allow_for_swaps(self, tracks: Sequence[Track], seconds: float) -> None:
        """Weaken the belief about each unseen track, and mix those about tracks that pass each other."""
        swaps = self._config.swaps
        for track in tracks:
            if not track.seen and (own := self._identities.get(track.number)):
                own.belief.decay_to_prior(swaps.per_second_unseen * seconds)
                own.note_possible_swap(swaps.per_second_unseen * seconds)
                self._labeller.note_unseen(track.number, seconds)
                self._must_decide = True
        for one, other in combinations(tracks, 2):
            if probability := min(_swaps_per_second(one, other, swaps) * seconds, 0.5):
                pair = [self._identities[one.number], self._identities[other.number]]
                before = [own.belief.copy() for own in pair]
                for own, others_belief in zip(pair, reversed(before), strict=True):
                    own.belief.mix(others_belief, probability)
                    own.note_possible_swap(probability)
                self._labeller.note_passing(one.number, other.number, probability)
                self._must_decide = True

    def _decide(self) -> None:
        """Give each track its verdict. The surest tracks choose first, and no name is given twice."""
        self._must_decide = False
        decision, gallery = self._config.decision, self.gallery_names
        evidence = {
            number: own.evidence(self._labeller.person_of(number)) for number, own in self._identities.items()
        }
        beliefs = {
            number: with_faces(own.belief, evidence[number].face, gallery, self._config.faces)
            for number, own in self._identities.items()
        }
        best, no_name, taken = assignment_marginals(beliefs), ("", 0.0), set()
        claimed = {name for name, probability in best.values() if probability >= decision.keeping_probability}
        for number in sorted(self._identities, key=lambda number: -best.get(number, no_name)[1]):
            own, (name, probability) = self._identities[number], best.get(number, no_name)
            needed = decision.keeping_probability if name == own.name else decision.deciding_probability
            if name not in taken and probability >= needed:
                taken.add(name)
                own.set_verdict(Identity.KNOWN, probability, name)
            elif own.name and own.name not in claimed and self._holds_name(number):
                claimed.add(own.name)
                own.set_verdict(Identity.KNOWN, decision.keeping_probability, own.name)
            elif self._is_stranger(own, beliefs[number].stranger, evidence[number]):
                own.set_verdict(Identity.STRANGER, beliefs[number].stranger)
            else:
                own.set_verdict(Identity.UNDECIDED)

    def _holds_name(self, track: int) -> bool:
        return not self._is_in_pixels and self._identities[track].holds_name(self._labeller.person_of(track))

    def _is_stranger(self, own: TrackIdentity, probability: float, evidence: PersonEvidence) -> bool:
        if self._strangers_need_gallery and not own.belief.enrolled:
            return False
        others = (each for each in self._identities.values() if each is not own)
        elsewhere = {each.name for each in others if each.name and each.is_seen_beside(own)}
        was_stranger = own.identity is Identity.STRANGER
        if own.last_name:
            credit = LogRatioSums({own.last_name: self._config.decision.former_name_evidence})
            evidence += PersonEvidence(clothes=credit)
        return is_stranger(
            probability,
            evidence,
            elsewhere,
            self.gallery_names,
            self._config.decision,
            was_stranger=was_stranger,
        )


def _swaps_per_second(one: Track, other: Track, config: SwapConfig) -> float:
    """Return the rate at which two tracks are likely to exchange their people, where they are now."""
    if (a := one.motion) and (b := other.motion):
        if math.hypot(a.x - b.x, a.y - b.y) < config.close_distance_m:
            relative_speed = math.hypot(a.vx - b.vx, a.vy - b.vy)
            return config.per_metre_passing * max(relative_speed - config.speed_noise_m_s, 0)
    elif (
        one.box and other.box and one.box.intersection(other.box).area > min(one.box.area, other.box.area) / 2
    ):
        return config.per_second_overlapping
    return 0.0
