"""Gives each person an anonymous label, which follows the person and not the track."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from whowhere.readings import IMAGE_FRAME
from whowhere.results import Tracks
from whowhere_services.gateway.identification.appearance import Embedding
from whowhere_services.gateway.identification.config import LabelConfig
from whowhere_services.gateway.identification.label_belief import LabelBelief
from whowhere_services.gateway.identification.label_memory import LabelledPerson, LabelMemory
from whowhere_services.gateway.identification.person_evidence import PersonEvidence

# The similarity of somebody who is not there to be compared with.
_NOBODY = -1.0, ""


@dataclass
class _TrackLabel:
    """One track's belief, and the label that it has by that belief."""

    belief: LabelBelief = field(default_factory=LabelBelief)
    label: str = ""
    """It is empty before the first clear crop, and while in doubt."""
    has_had_label: bool = False
    waiting: list[tuple[int, Embedding | None]] = field(default_factory=list, repr=False)
    """The stamp and the embedding of each clear crop since the track was last sure of its label."""
    unsettled_crops: int = 0


class Labeller:
    """Keeps a belief about which labelled person each track is, and learns what each of them looks like.

    Every track takes part, also one that has a name: nobody else can then be taken for that person.
    """

    def __init__(self, config: LabelConfig) -> None:
        self._config = config
        self._memory = LabelMemory(config.memory)
        self._tracks: defaultdict[int, _TrackLabel] = defaultdict(_TrackLabel)
        self._unseen: set[int] = set()
        self._is_in_pixels = False
        self._must_decide = False

    def person_of(self, track: int) -> LabelledPerson | None:
        """Return the person on a track, or None before its first clear crop and while it is in doubt."""
        if self._must_decide:
            self._decide()
        own = self._tracks.get(track)
        return self._memory[own.label] if own and own.label else None

    def label_of(self, track: int) -> str:
        """Return a track's label, or an empty string if it has none."""
        return person.label if (person := self.person_of(track)) else ""

    def is_urgent(self, track: int) -> bool:
        """Say whether more crops are likely to settle a track's label soon."""
        own = self._tracks.get(track)
        return not own or (not self._is_settled(own) and own.unsettled_crops < self._config.eager_crops)

    def names(self) -> set[str]:
        """Return the names that the remembered people have had, or that their evidence lists."""
        had = {person.name for person in self._memory if person.name}
        return had.union(*(person.evidence.names() for person in self._memory))

    def update_tracks(self, tracks: Tracks) -> None:
        """Drop the tracks that have ended, and note who is still in sight."""
        self._is_in_pixels = tracks.frame == IMAGE_FRAME
        for ended in self._tracks.keys() - {track.number for track in tracks.tracks}:
            del self._tracks[ended]
        if not self._tracks:
            return
        unseen = {track.number for track in tracks.tracks if not track.seen}
        self._must_decide |= unseen != self._unseen
        self._unseen = unseen
        for number, own in self._tracks.items():
            if own.label and number not in unseen:
                self._memory[own.label].last_seen_ns = tracks.stamp_ns

    def end_all_tracks(self) -> None:
        """Drop every track. Its person may come back on another."""
        self._tracks.clear()

    def note_unseen(self, track: int, seconds: float) -> None:
        """Allow that a track has passed to somebody else while it was only predicted."""
        self.note_possible_swap(track, min(self._config.swap_per_second_unseen * seconds, 1))

    def note_possible_swap(self, track: int, probability: float) -> None:
        """Allow that, with this probability, a track is now anybody at all."""
        if track in self._tracks:
            self._tracks[track].belief.decay(probability)
            self._must_decide = True

    def withdraw(self, track: int) -> None:
        """Take a track's label away, and drop the evidence that the track may have given to that person."""
        if (own := self._tracks.pop(track, None)) and own.label:
            person = self._memory[own.label]
            person.evidence, person.is_named_by_face = PersonEvidence(), False
        self._must_decide = True

    def note_passing(self, one: int, other: int, probability: float) -> None:
        """Allow that, with this probability, two tracks have exchanged their people."""
        first, second = self._tracks[one].belief, self._tracks[other].belief
        before = first.copy()
        first.mix(second, probability)
        second.mix(before, probability)
        self._must_decide = True

    def add_crop(
        self, track: int, stamp_ns: int, embedding: Embedding | None, weight: float, *, is_clear: bool
    ) -> None:
        """Take in one crop of a track. Its `weight` as evidence is from 0 to 1."""
        config, own = self._config, self._tracks[track]
        weight *= 1 if is_clear else config.unclear_weight
        similarities = {} if embedding is None else self._memory.similarities(embedding)
        if similarities:
            swap = config.swap_per_crop_in_pixels if self._is_in_pixels else config.swap_per_crop_in_metres
            own.belief.decay(swap * weight)
        allowance = 0 if is_clear else config.unclear_allowance
        log_ratios = {
            label: weight * self._log_ratio(each + allowance) for label, each in similarities.items()
        }
        own.belief.update(self._prior(own, similarities), log_ratios)
        if is_clear:
            own.waiting.append((stamp_ns, embedding))
            self._learn(track, similarities)
        self._exclude_others(own)
        own.unsettled_crops = 0 if self._is_settled(own) else own.unsettled_crops + 1
        self._must_decide = True

    def expire(self, stamp_ns: int) -> None:
        """Forget absent people: those who left long ago, any past the limit, and those who had a name.

        The gallery knows a named person's clothes, unless it was their face that named them.
        """
        config = self._config.memory
        present = {own.belief.likeliest()[0] for own in self._tracks.values()}
        absent = [person for person in self._memory if person.label not in present]
        for rank, person in enumerate(sorted(absent, key=lambda person: -person.last_seen_ns)):
            is_old = abs(stamp_ns - person.last_seen_ns) >= config.remembered_ns
            if (person.name and not person.is_named_by_face) or is_old or rank >= config.most_absent_people:
                self._forget(person.label)

    def forget_named(self, names: Collection[str], tracks: Collection[int]) -> None:
        """Forget the people who had these names, and whoever is likeliest to be on these tracks."""
        on_tracks = {
            self._tracks.pop(track).belief.likeliest()[0] for track in tracks if track in self._tracks
        }
        for person in list(self._memory):
            if person.name in names or person.label in on_tracks:
                self._forget(person.label)

    def forget_all(self) -> None:
        """Forget every person. Their labels are never given again."""
        for person in list(self._memory):
            self._forget(person.label)

    def follow_gallery(self, renamed: Mapping[str, str], forgotten: Collection[str]) -> None:
        """Change the names that the remembered people have had, and those in their evidence."""
        for person in self._memory:
            person.name = person.name and renamed.get(person.name, person.name)
            person.evidence = person.evidence.after(renamed, forgotten)

    def _log_ratio(self, similarity: float) -> float:
        """Return ln of how much likelier a crop is for a person who is this similar, than for a newcomer."""
        config = self._config
        margin = similarity - config.even_similarity - self._memory.site_offset
        return min(
            max(config.log_ratio_per_similarity * margin, config.least_log_ratio), config.most_log_ratio
        )

    def _prior(self, own: _TrackLabel, labels: Collection[str]) -> dict[str, float]:
        """Return the probability that anybody on this track is each of these people, given the others."""
        free = dict.fromkeys(labels, 1.0)
        for other in self._tracks.values():
            if other is not own:
                for label in other.belief.labels.keys() & labels:
                    free[label] = max(free[label] - other.belief.labels[label], self._config.least_free)
        share = (1 - self._config.newcomer_prior) / max(sum(free.values()), 1)
        return {label: share * each for label, each in free.items()}

    def _exclude_others(self, own: _TrackLabel) -> None:
        """A person is on one track at most, so what one track is sure of is ruled out for the others."""
        for other in self._tracks.values():
            if other is not own:
                for label, p in own.belief.labels.items():
                    other.belief.limit(label, max(1 - p, 0))

    def _learn(self, track: int, similarities: Mapping[str, float]) -> None:
        """Give a track's newest clear crop to the person whom it surely shows, or to a new one, or wait."""
        config, own = self._config, self._tracks[track]
        label, probability = own.belief.likeliest()
        # One odd crop, as of somebody who steps in front, must not cost a person their label.
        needed_crops = config.changing_crops if own.has_had_label else 1
        is_newcomer = own.belief.newcomer >= config.newcomer_probability and len(own.waiting) >= needed_crops
        if probability >= config.learning_probability:
            self._memory.note_match(label, similarities.get(label))
            crops = own.waiting[-1:]
        elif is_newcomer or len(own.waiting) >= config.most_waiting_crops:
            label = self._memory.add_person(track, own.waiting[0][0])
            own.belief = LabelBelief({label: 1.0}, anybody=0)
            crops = own.waiting[-config.first_views :]
        else:
            return
        own.waiting = []
        for stamp_ns, embedding in crops:
            self._memory.add_view(label, track, stamp_ns, embedding)
        self._return_to_earlier_label(own, self._memory[label])

    def _return_to_earlier_label(self, own: _TrackLabel, person: LabelledPerson) -> None:
        """Merge a new person into an earlier one, if their views by now show that the two are the same.

        This is done only on a label's first track, where forgetting can trace the events of both labels.
        """
        config = self._config
        if person.only_track is None or len(person.views) < config.merging_views:
            return
        earlier = [
            (similarity, label)
            for label, similarity in self._memory.similarities_to(person.label).items()
            if self._memory[label].last_crop_ns < person.first_seen_ns
            and self._memory[label].last_seen_ns < person.first_seen_ns + config.merging_overlap_ns
        ]
        (best, label), (runner_up, _) = sorted([*earlier, _NOBODY, _NOBODY], reverse=True)[:2]
        if best >= max(
            config.merging_similarity + self._memory.site_offset, runner_up + config.merging_margin
        ):
            self._memory.copy_into(label, person)
            own.belief.labels[label] = own.belief.labels.get(label, 0) + own.belief.labels.pop(person.label)
            self._forget(person.label)

    def _decide(self) -> None:
        """Give each track its label. The surest tracks choose first, and no label is given twice."""
        self._must_decide = False
        config, taken = self._config, set()
        for number, own in sorted(self._tracks.items(), key=lambda each: -each[1].belief.likeliest()[1]):
            label, probability = own.belief.likeliest()
            needed = config.keeping_probability if label == own.label else config.deciding_probability
            # A prediction is still about the same person. The doubt is about who will be found there.
            if label == own.label and number in self._unseen:
                probability += own.belief.anybody
            own.label = label if probability >= needed and label not in taken else ""
            own.has_had_label |= bool(own.label)
            taken.add(own.label)

    def _is_settled(self, own: _TrackLabel) -> bool:
        label, probability = own.belief.likeliest()
        return probability >= self._config.learning_probability and self._memory.knows_well(label)

    def _forget(self, label: str) -> None:
        self._memory.forget(label)
        for own in self._tracks.values():
            own.belief.drop(label)
            if own.label == label:
                own.label, own.waiting = "", []
        self._must_decide = True
