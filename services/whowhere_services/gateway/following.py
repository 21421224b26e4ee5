"""A robot's conversation with the tracker, and the tracks that have come of it."""

import uuid
from collections import deque
from collections.abc import Sequence

from whowhere import tracker
from whowhere.errors import InvalidInputError, UnavailableError
from whowhere.results import Problem, Tracks
from whowhere.tracker import ImageBoxes, Observations, PlacedScan
from whowhere.v1 import tracker_pb2
from whowhere_services.gateway.backends import Backends
from whowhere_services.gateway.looks import Strangers
from whowhere_services.gateway.naming import Naming
from whowhere_services.gateway.timeline import WINDOW_NS

# Past this, a walking person's predicted place is too unsure to pair with a frame.
FARTHEST_PREDICTION_NS = 500_000_000
_KEPT_ANSWERS = 64

Question = PlacedScan | Observations | ImageBoxes


class Blind(Tracks):
    """No tracks, because nothing can be seen."""


class Following:
    def __init__(self, backends: Backends) -> None:
        self._backends, self._strangers = backends, Strangers()
        self._recent: deque[Tracks] = deque(maxlen=_KEPT_ANSWERS)
        self.tracker = backends.tracking()
        self._begin()

    def _begin(self) -> None:
        self.stream_id, self.naming = uuid.uuid4().hex, Naming(self._strangers)
        self._has_numbers = False
        self.restart()

    def restart(self) -> None:
        """The next reading starts with no tracks."""
        self._recent.clear()

    @property
    def latest(self) -> Tracks | None:
        return self._recent[-1] if self._recent else None

    def nearest(self, stamp_ns: int, frame: str) -> Tracks | None:
        usable = (tracks for tracks in reversed(self._recent) if tracks.frame == frame)
        found = min(usable, key=lambda tracks: abs(tracks.stamp_ns - stamp_ns), default=None)
        return found if found and abs(found.stamp_ns - stamp_ns) <= FARTHEST_PREDICTION_NS else None

    async def track(self, reading: Question) -> Tracks:
        (answer,) = await self.ask([reading])
        return self.take(answer)

    async def ask(self, readings: Sequence[Question]) -> list[Tracks | Problem]:
        """The tracker's answers, each of which must then be taken in turn."""
        requests, conversation = [reading.to_request() for reading in readings], self.tracker
        last_ns = self.latest.stamp_ns if self.latest else None
        for request, reading in zip(requests, readings, strict=True):
            request.restart, last_ns = _is_new_start(last_ns, reading.stamp_ns), reading.stamp_ns
        try:
            if len(requests) == 1:
                return [tracker.outcome(await conversation.ask(requests[0]))]
            batch = tracker_pb2.TrackRequest(batch=tracker_pb2.TrackRequests(requests=requests))
            return list(map(tracker.outcome, (await conversation.ask(batch)).batch.responses))
        except UnavailableError:
            if conversation is self.tracker:
                self.tracker = self._backends.tracking()
                # The next tracker counts from 1 again, and no old track may be taken for a new one.
                if self._has_numbers:
                    self._begin()
            raise

    def take(self, answer: Tracks | Problem) -> Tracks:
        if isinstance(answer, Problem):
            raise InvalidInputError(answer.cause)
        if self.latest and _is_new_start(self.latest.stamp_ns, answer.stamp_ns):
            self.restart()
        self._has_numbers = True
        self._recent.append(answer)
        self.naming.follow(answer)
        return answer


def _is_new_start(last_ns: int | None, stamp_ns: int) -> bool:
    """The intake lets a reading this far behind through only after the clock has jumped back."""
    return last_ns is None or last_ns - stamp_ns > WINDOW_NS
