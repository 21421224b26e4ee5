"""From evidence about tracks to the names, strangers and doubts that are reported."""

import copy
import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import combinations

from whowhere.images import Image
from whowhere.results import Identification, Identity, Person, Track, Tracks
from whowhere_services.gateway.identification.appearance import (
    SAME_PERSON,
    AppearanceHistory,
    Embedding,
    StrangerMemory,
)
from whowhere_services.gateway.identification.belief import IdentityBelief, assignment_marginals
from whowhere_services.gateway.identification.gallery_names import GalleryNames, NameChanges

# The probability that a verdict needs, and that at which it is given up.
_DECIDED, _STILL_DECIDED = 0.85, 0.6
_SETTLED = 0.97
# "Stranger" raises alarms, so it takes several clear crops: three, or more of one who does not move.
_UNLIKE, _MOST_UNLIKE, _STILL_PERSON = 7.0, 3.0, 0.3

_EAGER_CROPS = 10
_EAGER_NS, _PATIENT_NS, _SETTLED_NS = 150_000_000, 450_000_000, 950_000_000

_FOLLOWED_EVERY_NS = 90_000_000
# The chance of a swap: for each second that a track is only predicted, and for each metre that two people
# move past each other at arm's length. In an image, a box is taken to be half a metre wide.
_LOST_PER_SECOND, _SWAPPED_PER_METRE = 0.1, 0.08
_ARMS_LENGTH_M, _SPEED_NOISE = 0.6, 0.3
_BOXES_SWAPPED_PER_SECOND = 0.1
_SHAKEN = 0.05


@dataclass
class TrackIdentity:
    belief: IdentityBelief = field(default_factory=IdentityBelief)
    looks: AppearanceHistory = field(default_factory=AppearanceHistory)
    cropped_ns: int | None = None
    """None while a crop is overdue."""
    crops: int = 0
    """Since it began, or was last shaken or settled."""
    shaken: float = 0.0
    unlikeness: float = 0.0
    """How far its clear crops fell short of everybody in the gallery: log ratios, added up."""
    former_label: str = ""
    """The label that this person had as a stranger, on this track or on an earlier one."""
    confirmed_look: Embedding | None = None
    identity: Identity = Identity.UNDECIDED
    name: str | None = None
    confidence: float = 0.0
    label: str = ""

    @property
    def is_stranger(self) -> bool:
        """One who is only too little like somebody to be named is undecided."""
        if self.label:
            return self.belief.stranger >= _STILL_DECIDED and self.unlikeness > 0
        return self.belief.stranger >= _DECIDED and self.unlikeness >= _UNLIKE

    def compare(self, answer: Identification, weight: float, *, is_clear: bool) -> None:
        """A poor crop may clear a person, but never accuse one."""
        best = max([-_MOST_UNLIKE, *(each.log_ratio for each in answer.candidates)])
        if is_clear or best > 0:
            self.unlikeness = min(max(self.unlikeness - weight * best, -_UNLIKE), 2 * _UNLIKE)

    @property
    def is_settled(self) -> bool:
        return self.confidence >= _SETTLED and self.cropped_ns is not None


def _are_alike(one: Embedding | None, other: Embedding | None) -> bool:
    return one is not None and other is not None and bool(one @ other >= SAME_PERSON)


def _swaps_per_second(one: Track, other: Track) -> float:
    if (a := one.motion) and (b := other.motion):
        if math.hypot(a.x - b.x, a.y - b.y) < _ARMS_LENGTH_M:
            return _SWAPPED_PER_METRE * max(math.hypot(a.vx - b.vx, a.vy - b.vy) - _SPEED_NOISE, 0)
    elif (
        one.box and other.box and one.box.intersection(other.box).area > min(one.box.area, other.box.area) / 2
    ):
        return _BOXES_SWAPPED_PER_SECOND
    return 0.0


class IdentityResolver:
    """Keeps a belief about who each track is, for one robot's stream."""

    def __init__(self, strangers: StrangerMemory) -> None:
        self._subjects: dict[int, TrackIdentity] = {}
        self._numbers: Collection[int] = ()
        self._strangers = strangers
        self.gallery = GalleryNames()
        self._followed_ns: int | None = None
        self._is_stale = False

    def __contains__(self, track: int) -> bool:
        return track in self._numbers

    def follow(self, tracks: Tracks) -> None:
        """Drop the tracks that ended, and doubt those that may have swapped people."""
        self._numbers = {track.number for track in tracks.tracks}
        for ended in self._subjects.keys() - self._numbers:
            del self._subjects[ended]
            self._is_stale = True
        # Time only advances: a camera's answer may come after that of a later scan.
        elapsed_ns = _FOLLOWED_EVERY_NS if self._followed_ns is None else tracks.stamp_ns - self._followed_ns
        if elapsed_ns >= _FOLLOWED_EVERY_NS:
            self._followed_ns = tracks.stamp_ns
            self._strangers.expire(tracks.stamp_ns)
            if self._subjects:
                self._doubt(tracks.tracks, min(elapsed_ns / 1e9, 1))

    def restart(self) -> None:
        """All tracks have ended, and the clock may have jumped back."""
        self._subjects.clear()
        self._numbers, self._followed_ns = (), None

    def wants_crop(self, track: int, stamp_ns: int) -> bool:
        subject = self._subjects.get(track)
        if subject is None or subject.cropped_ns is None:
            return True
        unsure_ns = _EAGER_NS if subject.crops < _EAGER_CROPS else _PATIENT_NS
        # A stranger may yet turn a side to the camera that the gallery knows.
        settled_ns = _SETTLED_NS if subject.name else _PATIENT_NS
        return stamp_ns - subject.cropped_ns >= (settled_ns if subject.is_settled else unsure_ns)

    def is_urgent(self, track: int) -> bool:
        """Whether it is worth a look of the camera out of turn."""
        subject = self._subjects.get(track)
        return subject is None or (not subject.is_settled and subject.crops < _EAGER_CROPS)

    def names(self) -> list[str]:
        """Return the names that any track is at all likely to have, and those that the gallery lacks."""
        beliefs = [subject.belief for subject in self._subjects.values()]
        self.gallery.keep_only({name for belief in beliefs for name in belief.names})
        likely = {name for belief in beliefs for name, p in belief.names.items() if p > 0.02}
        return sorted({*likely, *self.gallery.unenrolled})

    def former_labels(self) -> dict[int, str]:
        """Return, for the tracks that have a name, the label that their person had as a stranger."""
        return {number: each.former_label for number, each in self._subjects.items() if each.name}

    def weigh(
        self,
        track: int,
        stamp_ns: int,
        answer: Identification,
        enrolled: int,
        quality: float,
        crop: Image | None,
    ) -> None:
        """Take in the answer about a crop. `crop` itself is given if it is fit to be learned."""
        if track not in self:
            return
        subject = self._subjects.setdefault(track, TrackIdentity())
        subject.crops = 0 if subject.is_settled else subject.crops + 1
        subject.cropped_ns = stamp_ns
        signature = answer.signature
        novelty = subject.looks.add(signature, crop)
        # The gallery may not know these clothes, but whoever confirmed the track saw them.
        if not _are_alike(signature, subject.confirmed_look):
            subject.belief.weigh(answer.candidates, enrolled, quality * novelty)
        subject.compare(answer, quality * max(novelty, _STILL_PERSON), is_clear=crop is not None)
        if subject.label and signature is not None and _are_alike(signature, subject.looks.mean):
            self._strangers.saw(subject.label, signature, stamp_ns)
        self._is_stale = True

    def crops(self, track: int) -> list[Image]:
        return self._subjects.get(track, TrackIdentity()).looks.crops()

    def confirm(self, track: int, name: str, confidence: float, person: int) -> None:
        """`person` is the id of the name in the gallery, or 0 if the gallery lacks it."""
        self.gallery.confirmed(name, person)
        for other in self._subjects.values():
            if name in other.belief.names:
                elsewhere = copy.deepcopy(other.belief)
                elsewhere.forget([name])
                other.belief.blend(elsewhere, confidence)
        subject = self._subjects.setdefault(track, TrackIdentity())
        subject.belief.blend(IdentityBelief({name: 1.0}, 0, 0), confidence)
        subject.confirmed_look = subject.looks.mean
        self._is_stale = True

    def apply(self, changes: NameChanges) -> None:
        """Follow the gallery: drop the names of people who were forgotten, and change those that changed."""
        for subject in self._subjects.values():
            if not subject.belief.names.keys().isdisjoint(changes.forgotten):
                if subject.name in changes.forgotten:
                    self._strangers.forget(subject.former_label)
                    subject.name, subject.former_label = None, ""
                subject.belief.forget(changes.forgotten)
                subject.confirmed_look, subject.crops = None, 0
                subject.looks.count_anew()
                self._is_stale = True
            if not subject.belief.names.keys().isdisjoint(changes.renamed):
                subject.belief.rename(changes.renamed)
                subject.name = subject.name and changes.renamed.get(subject.name, subject.name)
                self._is_stale = True

    def people(self, tracks: Iterable[Track]) -> tuple[Person, ...]:
        if self._is_stale:
            self._decide()
        return tuple(
            Person(track, own.identity, own.name, own.confidence, own.label)
            if (own := self._subjects.get(track.number))
            else Person(track)
            for track in tracks
        )

    def _doubt(self, tracks: Sequence[Track], seconds: float) -> None:
        for track in tracks:
            if not track.seen and (subject := self._subjects.get(track.number)):
                subject.belief.doubt(_LOST_PER_SECOND * seconds)
                self._shake(subject, _LOST_PER_SECOND * seconds)
        for one, other in combinations(tracks, 2):
            if chance := min(_swaps_per_second(one, other) * seconds, 0.5):
                pair = [self._subjects.setdefault(track.number, TrackIdentity()) for track in (one, other)]
                before = [copy.copy(subject.belief) for subject in pair]
                for subject, theirs in zip(pair, reversed(before), strict=True):
                    subject.belief.blend(theirs, chance)
                    self._shake(subject, chance)

    def _shake(self, subject: TrackIdentity, chance: float) -> None:
        self._is_stale = True
        subject.shaken += chance
        if subject.shaken >= _SHAKEN:
            subject.shaken, subject.crops, subject.cropped_ns = 0.0, 0, None
            subject.looks.count_anew()

    def _labels(self) -> list[str]:
        return [subject.label for subject in self._subjects.values()]

    def _decide(self) -> None:
        self._is_stale = False
        best = assignment_marginals({number: subject.belief for number, subject in self._subjects.items()})
        taken = set()
        for number in sorted(self._subjects, key=lambda number: -best.get(number, ("", 0))[1]):
            subject, (name, share) = self._subjects[number], best.get(number, ("", 0.0))
            look, now_ns = subject.looks.mean, self._followed_ns or 0
            if name not in taken and share >= (_STILL_DECIDED if name == subject.name else _DECIDED):
                taken.add(name)
                if name != subject.name:
                    subject.former_label = subject.label or self._strangers.recall(
                        look, now_ns, self._labels()
                    )
                verdict: tuple[Identity, str | None, float, str] = Identity.KNOWN, name, share, ""
            elif subject.is_stranger:
                label = subject.label or self._strangers.label(look, now_ns, self._labels())
                verdict = Identity.STRANGER, None, subject.belief.stranger, label
            else:
                verdict = Identity.UNDECIDED, None, 0.0, ""
            subject.identity, subject.name, subject.confidence, subject.label = verdict
