"""Keeps hold of one person from result to result.

`docs/reference/following.md` has the rules and an example.
"""

from __future__ import annotations

import enum
import math
from dataclasses import dataclass
from typing import NamedTuple

from whowhere import limits
from whowhere.errors import InvalidInputError
from whowhere.faults import FaultCode
from whowhere.prediction import Prediction
from whowhere.readings import SensorKind
from whowhere.results import Identity, Motion, People, Person

# `Track.sensors` names the sensors that found a track within this many seconds.
_SENSORS_WINDOW_S = 1.0


class TargetState(enum.Enum):
    """Says how much is known about the person who is followed."""

    SEEN = "seen"
    """A sensor sees them now."""
    PREDICTED = "predicted"
    """No sensor sees them, but one did a moment ago."""
    IN_DOUBT = "in doubt"
    """There is a track that may be theirs, and may be somebody else's."""
    LOST = "lost"
    """The sensors work, and no track is known to be theirs."""
    BLIND = "blind"
    """There is no result, or the sensors cannot see. They may well be there."""


@dataclass(frozen=True)
class FollowerConfig:
    """Holds a `Follower`'s tuning values. They were set by reasoning, and tried on simulated runs."""

    max_predicted_s: float = 2.0
    """A person who has not been seen for this many seconds is lost. By then, the 95 % region of a prediction
    is some 5 m across."""
    close_pass_m: float = 0.5
    """Two tracks that are nearer than this many metres may exchange their people. It is just above the
    distance at which the tracker merges tracks. With more, people who walk side by side are in doubt."""
    max_gap_s: float = 0.8
    """A track that was not seen for longer than this many seconds may have picked up somebody else. It is
    above the half second for which a passer-by hides a person."""
    max_speed_mps: float = 3.0
    """A name or label that moves faster than this many metres a second has jumped to another person. It is a
    jogger's speed."""
    settling_confidence: float = 0.97
    """A doubt about a name ends only at this `confidence`, at which the gateway too counts a name as settled.
    The gateway keeps a name down to 0.6, and so may leave it on a similar person after a swap."""


@dataclass(frozen=True)
class Target:
    """Tells what one result says about the person who is followed.

    `person` is their entry in the result or, while IN_DOUBT, the entry that may be theirs. `motion` is the
    newest estimate of it, made at `stamp_ns`, in the frame that `frame` names. Both are None when LOST or
    BLIND, and `motion` is also None in the frame "image". `reason` says why the state is not SEEN.
    """

    state: TargetState
    reason: str = ""
    person: Person | None = None
    motion: Motion | None = None
    stamp_ns: int = 0
    frame: str = ""

    def predict(self, stamp_ns: int) -> Prediction | None:
        """Predict the position at a time on the robot's clock, or return None if there is no `motion`.

        A time before the estimate's own gives the estimate.
        """
        return self.motion.predict(max(stamp_ns - self.stamp_ns, 0) / 1e9) if self.motion else None


class _Sighting(NamedTuple):
    """Says on which track the person was last seen with their name or label, and when and where."""

    number: int
    stamp_ns: int
    motion: Motion | None


class Follower:
    """Finds one person in each of a robot's results, by name or by label. Give `update` every result in turn.

    It never takes anybody for that person because of where they are, or which track they have.
    """

    def __init__(
        self, *, name: str = "", label: str = "", stream_id: str = "", config: FollowerConfig | None = None
    ) -> None:
        """Give either a `name`, or a `label` with the `stream_id` of the result that had it."""
        if bool(name) == bool(label) or bool(label) != bool(stream_id):
            raise InvalidInputError("give either a name, or a label with its stream_id")
        self.name = name and limits.checked_name(name, "the person's name")
        self.label, self.stream_id = label, stream_id
        self.has_expired = False
        """This is True once the label's stream has ended. The person must then be chosen again."""
        self.last_seen: Target | None = None
        """This is the last target that was SEEN, to start a search from. It is dropped if its frame moves."""
        self._config = config or FollowerConfig()
        self._previous: People | None = None
        self._target = Target(TargetState.LOST)
        """This is the answer to the previous result."""
        self._sighting: _Sighting | None = None
        self._suspect_ns: int | None = None
        """This is the last time at which their track may have changed people, until the camera has looked."""

    @classmethod
    def of(cls, result: People, person: Person, config: FollowerConfig | None = None) -> Follower:
        """Follow one of a result's people: by name if they have one, and otherwise by label."""
        if person.name:
            return cls(name=person.name, config=config)
        if not person.label:
            raise InvalidInputError("this person has no name or label yet; wait until the camera sees them")
        return cls(label=person.label, stream_id=result.stream_id, config=config)

    def find(self, result: People) -> Person | None:
        """Return the entry of a result that has the name or the label, if any. This changes nothing."""
        if self.name:
            return next((each for each in result.people if each.name == self.name), None)
        if result.stream_id != self.stream_id:
            return None
        return next((each for each in result.people if each.label == self.label), None)

    def update(self, result: People | None) -> Target:
        """Take in the newest result, or None if there is none. The same result may be given again."""
        if result is None or result.blind:
            return Target(TargetState.BLIND, "the sensors cannot see" if result else "there is no result")
        if result != self._previous:
            self._target = self._target_in(result)
        return self._target

    def _target_in(self, result: People) -> Target:
        self._drop_what_is_outdated(result)
        self.has_expired = bool(self.label) and result.stream_id != self.stream_id
        if self.has_expired:
            return Target(TargetState.LOST, "the label belongs to a stream that has ended")
        person = self.find(result)
        target = self._found(result, person) if person else self._not_found(result)
        if target.state is TargetState.SEEN:
            self.last_seen = target
        return target

    def _drop_what_is_outdated(self, result: People) -> None:
        """Forget the track if tracks have restarted, and the position if its axes have changed."""
        previous, self._previous = self._previous, result
        if previous is None:
            return
        if (previous.stream_id, previous.frame) != (result.stream_id, result.frame) or (
            # The results of several lasers may be a little out of order, which is no jump of the clock.
            result.stamp_ns < previous.stamp_ns - 1e9
        ):
            self._sighting = self._suspect_ns = self.last_seen = None
        elif any(fault.code == FaultCode.ODOMETRY_JUMP for fault in result.faults):
            self._sighting, self.last_seen = self._sighting and self._sighting._replace(motion=None), None

    def _found(self, result: People, person: Person) -> Target:
        track = person.track
        is_sure = not self.name or person.confidence >= self._config.settling_confidence
        if self._may_have_changed_people(result, person):
            self._suspect_ns = result.stamp_ns
        elif self._suspect_ns is not None and is_sure and _camera_found(result, person, self._suspect_ns):
            self._suspect_ns = None
        if track.seen or self._sighting is None or self._sighting.number != track.number:
            self._sighting = _Sighting(track.number, result.stamp_ns, track.motion)
        if self._suspect_ns is not None:
            reason = "their track may have passed to somebody else, and the camera has yet to settle it"
            return _on_track(TargetState.IN_DOUBT, reason, result, person)
        if track.seen:
            return _on_track(TargetState.SEEN, "", result, person)
        return _on_track(TargetState.PREDICTED, "no sensor sees their track", result, person)

    def _not_found(self, result: People) -> Target:
        if (last := self._sighting) is None:
            return Target(TargetState.LOST, "no track has their name or label")
        holder = next((each for each in result.people if each.track.number == last.number), None)
        if holder and not self._is_somebody_else(holder):
            return _on_track(TargetState.IN_DOUBT, "their track has lost its name or label", result, holder)
        if holder:
            # The swap may have come before the last sighting, so that position cannot be trusted either.
            self._sighting = None
            return Target(TargetState.LOST, "their track has passed to somebody else")
        is_recent = result.stamp_ns - last.stamp_ns <= self._config.max_predicted_s * 1e9
        if is_recent and last.motion and self._suspect_ns is None:
            reason = "their track has ended"
            return Target(TargetState.PREDICTED, reason, None, last.motion, last.stamp_ns, result.frame)
        return Target(TargetState.LOST, "they are out of sight")

    def _is_somebody_else(self, person: Person) -> bool:
        if self.name:
            return person.identity is not Identity.UNDECIDED
        # Somebody with a label may gain a name and lose the label, so a name does not rule them out.
        return bool(person.label)

    def _may_have_changed_people(self, result: People, person: Person) -> bool:
        """Say whether a name or label could now be on the wrong person, before the gateway can notice."""
        config, last, motion = self._config, self._sighting, person.track.motion
        others = (each.track.motion for each in result.people if each is not person)
        if any(_distance(motion, other) < config.close_pass_m for other in others):
            return True
        if last is None:
            return False
        gap_s = abs(result.stamp_ns - last.stamp_ns) / 1e9
        if last.number == person.track.number and person.track.seen and gap_s > config.max_gap_s:
            return True
        return config.close_pass_m + config.max_speed_mps * gap_s < _distance(motion, last.motion) < math.inf


def _on_track(state: TargetState, reason: str, result: People, person: Person) -> Target:
    return Target(state, reason, person, person.track.motion, result.stamp_ns, result.frame)


def _distance(one: Motion | None, other: Motion | None) -> float:
    """Return the metres between two estimates, or infinity if either is missing."""
    return math.hypot(one.x - other.x, one.y - other.y) if one and other else math.inf


def _camera_found(result: People, person: Person, since_ns: int) -> bool:
    """Say whether the colour camera is sure to have found a person after a time, with recognition working."""
    if result.stamp_ns - since_ns < _SENSORS_WINDOW_S * 1e9 or "identity" in result.degraded:
        return False
    return any(
        each.kind is SensorKind.COLOR and each.sensor in person.track.sensors for each in result.sensors
    )
