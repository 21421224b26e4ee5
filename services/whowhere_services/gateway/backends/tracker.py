"""A robot's conversation with the tracker, and the tracks that have come of it."""

import uuid
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from whowhere import tracker
from whowhere.errors import UnavailableError
from whowhere.results import Problem, Tracks
from whowhere.tracker import ImageBoxes, Observations, PlacedScan
from whowhere.v1 import tracker_pb2
from whowhere_services.common.checks import FaultError
from whowhere_services.gateway.backends.channels import Backends
from whowhere_services.gateway.identification.appearance import StrangerMemory
from whowhere_services.gateway.identification.resolver import IdentityResolver
from whowhere_services.gateway.track_continuity import Epoch, TrackContinuity, Transition

# Past this, a walking person's predicted place is too unsure to pair with a frame.
FARTHEST_PREDICTION_NS = 500_000_000
_KEPT_ANSWERS = 64

Question = PlacedScan | Observations | ImageBoxes


class Blind(Tracks):
    """No tracks, because nothing can be seen."""


class Answer(NamedTuple):
    """The tracker's answer to one reading, with what was done to the tracks before it."""

    outcome: Tracks | Problem
    transition: Transition


class TrackerSession:
    """Asks the tracker about each reading, and keeps its recent answers and the tracks' names."""

    def __init__(self, backends: Backends, timeout_s: float | None) -> None:
        self._backends, self._timeout_s, self._strangers = backends, timeout_s, StrangerMemory()
        self._recent: deque[Tracks] = deque(maxlen=_KEPT_ANSWERS)
        self.latest: Tracks | None = None
        """The answer with the newest stamp. A camera's answer may come later, with an older one."""
        self.continuity = TrackContinuity()
        self.tracker = backends.tracking(timeout_s)
        self._begin()

    def _begin(self) -> None:
        # Forgetting a person finds their earlier labels by the stream's id, so no label may outlast that.
        self._strangers.forget_all()
        self.stream_id, self.naming = uuid.uuid4().hex, IdentityResolver(self._strangers)
        self._has_numbers = False
        self._drop_answers()

    def _drop_answers(self) -> None:
        self._recent.clear()
        self.latest = None

    def nearest(self, stamp_ns: int, epoch: Epoch) -> Tracks | None:
        """Return the answer from which the tracks can best be predicted to this stamp, if any is near."""
        usable = reversed(self._recent) if epoch == self.continuity.epoch else ()
        found = min(usable, key=lambda tracks: abs(tracks.stamp_ns - stamp_ns), default=None)
        return found if found and abs(found.stamp_ns - stamp_ns) <= FARTHEST_PREDICTION_NS else None

    async def track(self, reading: Question, epoch: Epoch) -> Tracks:
        (answer,) = await self.ask([(reading, epoch)])
        return self.take(answer)

    async def ask(self, readings: Sequence[tuple[Question, Epoch]]) -> list[Answer]:
        """Return the tracker's answers, each of which must then be taken in turn."""
        requests, conversation = [reading.to_request() for reading, _ in readings], self.tracker
        transitions = [self.continuity.enter(epoch) for _, epoch in readings]
        for request, (restarts, shift) in zip(requests, transitions, strict=True):
            request.restart = restarts
            if shift:
                request.shift.CopyFrom(shift.to_proto())
        try:
            if len(requests) == 1:
                responses = [await conversation.ask(requests[0])]
            else:
                batch = tracker_pb2.TrackRequest(batch=tracker_pb2.TrackRequests(requests=requests))
                responses = list((await conversation.ask(batch)).batch.responses)
        except UnavailableError:
            if conversation is self.tracker:
                self.tracker = self._backends.tracking(self._timeout_s)
                self.continuity.restart()
                # The next tracker counts from 1 again, and no old track may be taken for a new one.
                if self._has_numbers:
                    self._begin()
            raise
        return list(map(Answer, map(tracker.outcome, responses), transitions))

    def take(self, answer: Answer) -> Tracks:
        tracks, (restarts, shift) = answer
        if restarts or shift:
            self._drop_answers()
        if restarts:
            self.naming.restart()
        if isinstance(tracks, Problem):
            raise FaultError(tracks.code, tracks.cause)
        self._has_numbers = True
        self._recent.append(tracks)
        if self.latest is None or tracks.stamp_ns >= self.latest.stamp_ns:
            self.latest = tracks
        self.naming.follow(tracks)
        return tracks
