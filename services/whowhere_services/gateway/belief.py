"""Each track's name, from the identity service's answers about its crops."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from whowhere.results import Identification, Identity, Person, Track

# Crops closer together in time are near copies.
_LEAST_INTERVAL_NS = 150_000_000
# Old votes fade with each new one, so that a name is revised after two tracks swap people.
_KEPT_PER_VOTE = 0.9
# Abstentions that every track starts with, so that one crop never decides.
_DOUBT = 2.5
# Between the shares of crops that are named for enrolled people (about 0.6) and for strangers (about 0.1).
_KNOWN_SHARE = 0.35
_STRANGER_SHARE = 0.5
_LEAD = 2.0


@dataclass
class _Tally:
    stamp_ns: int = 0
    total: float = 0.0
    votes: dict[str | None, float] = field(default_factory=dict)
    """None stands for "stranger"."""


class Beliefs:
    def __init__(self) -> None:
        self._tallies: dict[int, _Tally] = {}

    def wants_crop(self, track: int, stamp_ns: int) -> bool:
        return track not in self._tallies or stamp_ns - self._tallies[track].stamp_ns >= _LEAST_INTERVAL_NS

    def vote(self, track: int, stamp_ns: int, answer: Identification, weight: float) -> None:
        old = self._tallies.get(track, _Tally())
        votes = {who: count * _KEPT_PER_VOTE for who, count in old.votes.items() if count > 0.01}
        # A crop that only just missed a name, at a score near 0.5, says nothing for "stranger".
        best_score = answer.candidates[0].score if answer.candidates else 0.0
        strength = 1.0 if answer.name else max(1 - 2 * best_score, 0.0)
        votes[answer.name] = votes.get(answer.name, 0.0) + weight * strength
        self._tallies[track] = _Tally(stamp_ns, old.total * _KEPT_PER_VOTE + weight, votes)

    def keep_only(self, tracks: Iterable[int]) -> None:
        for ended in self._tallies.keys() - set(tracks):
            del self._tallies[ended]

    def name(self, tracks: Iterable[Track]) -> tuple[Person, ...]:
        """Where two tracks claim one name, the surer keeps it and the other is undecided."""
        people = [self._person(track) for track in tracks]
        holders = {person.name: person for person in sorted(people, key=lambda person: person.confidence)}
        return tuple(
            person if person.name is None or holders[person.name] is person else Person(person.track)
            for person in people
        )

    def _person(self, track: Track) -> Person:
        if tally := self._tallies.get(track.number):
            name, *others = sorted(tally.votes, key=lambda who: -tally.votes[who])
            share = tally.votes[name] / (tally.total + _DOUBT)
            leads = all(tally.votes[name] >= _LEAD * tally.votes[other] for other in others)
            if leads and share >= (_KNOWN_SHARE if name else _STRANGER_SHARE):
                return Person(track, Identity.KNOWN if name else Identity.STRANGER, name, share)
        return Person(track)
