"""One robot's stream to the tracker, and the recent tracks that have come back."""

import uuid
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from whowhere import tracker
from whowhere.errors import UnavailableError
from whowhere.results import Problem, Tracks
from whowhere.tracker import ImageBoxes, Observations, PlacedScan
from whowhere.v1 import maps_pb2, tracker_pb2
from whowhere_services.common.checks import FaultError
from whowhere_services.gateway.backends.interfaces import TrackerBackend
from whowhere_services.gateway.track_continuity import Epoch, TrackContinuity, Transition

FARTHEST_PREDICTION_NS = 500_000_000
"""Beyond this, a walking person's predicted position is too uncertain to pair with an image."""
_KEPT_RESPONSES = 64
# A map is known by its name and its digest.
_NO_MAP_SENT = "", ""

Measurement = PlacedScan | Observations | ImageBoxes


class TrackListener(Protocol):
    """Whatever keeps state for each track, and so must learn what happens to the tracks."""

    def update_tracks(self, tracks: Tracks) -> None:
        """These are now the tracks."""

    def end_all_tracks(self) -> None:
        """The tracks restart. New tracks get numbers that have not been used."""

    def reset(self) -> None:
        """The tracker was lost. New tracks are numbered from 1 again."""


class TrackerResponse(NamedTuple):
    """The tracker's response to one measurement, with what was done to the tracks before it."""

    outcome: Tracks | Problem
    transition: Transition


class TrackerSession:
    """Sends one robot's measurements to the tracker, keeps the recent tracks, and reconnects if need be."""

    def __init__(self, backend: TrackerBackend, timeout_s: float | None, listener: TrackListener) -> None:
        self.stream_id = uuid.uuid4().hex
        """A track's number is unique within one stream id. The id changes when the tracker is lost."""
        self.latest: Tracks | None = None
        """The tracks with the newest stamp. Those of a camera may arrive later, with an older stamp."""
        self.floor_map = maps_pb2.FloorMap()
        """The map that the robot is on. A camera's measurement is sent with it."""
        self._backend, self._timeout_s, self._listener = backend, timeout_s, listener
        self._stream = backend.open_stream(timeout_s)
        self._continuity = TrackContinuity()
        self._recent: deque[Tracks] = deque(maxlen=_KEPT_RESPONSES)
        self._has_given_tracks = False
        self._sent_map = _NO_MAP_SENT

    @property
    def epoch(self) -> Epoch | None:
        """The clock and axes that the tracks are in, or None if they are about to restart."""
        return self._continuity.epoch

    def is_stale(self, epoch: Epoch) -> bool:
        """Say whether a reading is from before a jump that the tracks have already made."""
        return self._continuity.is_stale(epoch)

    def restart_tracks(self) -> None:
        """Make the next measurement start with no tracks."""
        self._continuity.restart()

    def recent(self, epoch: Epoch) -> Sequence[Tracks]:
        """Return the tracker's last answers, oldest first, if they are in this epoch."""
        return self._recent if epoch == self.epoch else ()

    def tracks_near(self, stamp_ns: int, epoch: Epoch) -> Tracks | None:
        """Return the recent tracks that can best be predicted to a stamp, if any are near enough."""
        usable = reversed(self.recent(epoch))
        found = min(usable, key=lambda tracks: abs(tracks.stamp_ns - stamp_ns), default=None)
        return found if found and abs(found.stamp_ns - stamp_ns) <= FARTHEST_PREDICTION_NS else None

    async def track(self, measurement: Measurement, epoch: Epoch) -> Tracks:
        """Update the tracks with one measurement, and return them."""
        (response,) = await self.send([(measurement, epoch)], [self.floor_map])
        return self.apply(response)

    async def send(
        self, measurements: Sequence[tuple[Measurement, Epoch]], floor_maps: Sequence[maps_pb2.FloorMap]
    ) -> list[TrackerResponse]:
        """Send measurements in one message. Each of the responses must then be given to `apply`, in order.

        `floor_maps` gives the map for each measurement. A map is sent only if it differs from the last one.
        """
        requests = [measurement.to_request() for measurement, _ in measurements]
        transitions = [self._continuity.enter(epoch) for _, epoch in measurements]
        for request, (restarts, shift) in zip(requests, transitions, strict=True):
            request.restart = restarts
            if shift:
                request.shift.CopyFrom(shift.to_proto())
        for request, floor_map in zip(requests, floor_maps, strict=True):
            self.floor_map = floor_map
            if (key := (floor_map.name, floor_map.digest)) != self._sent_map:
                self._sent_map = key
                request.floor_map.SetInParent()
                request.floor_map.MergeFrom(floor_map)
        stream = self._stream
        try:
            if len(requests) == 1:
                responses = [await stream.send(requests[0])]
            else:
                batch = tracker_pb2.TrackRequest(batch=tracker_pb2.TrackRequests(requests=requests))
                responses = list((await stream.send(batch)).batch.responses)
        except UnavailableError:
            # Another sensor's call may have met the same failure, and have reconnected already.
            if stream is self._stream:
                self._reconnect()
            raise
        return list(map(TrackerResponse, map(tracker.outcome, responses), transitions))

    def apply(self, response: TrackerResponse) -> Tracks:
        """Make a response's tracks the current ones. Raises FaultError if the tracker refused the reading."""
        tracks, (restarts, shift) = response
        if restarts or shift:
            self._drop_recent()
        if restarts:
            self._listener.end_all_tracks()
        if isinstance(tracks, Problem):
            raise FaultError(tracks.code, tracks.cause)
        self._has_given_tracks = True
        self._recent.append(tracks)
        if self.latest is None or tracks.stamp_ns >= self.latest.stamp_ns:
            self.latest = tracks
        self._listener.update_tracks(tracks)
        return tracks

    def close(self) -> None:
        """End the stream, so that the tracker frees its tracks."""
        self._stream.close()

    def _reconnect(self) -> None:
        self._stream = self._backend.open_stream(self._timeout_s)
        self._sent_map = _NO_MAP_SENT
        self._continuity.restart()
        # The next tracker counts from 1 again, and no old track may be taken for a new one.
        if self._has_given_tracks:
            self.stream_id, self._has_given_tracks = uuid.uuid4().hex, False
            self._drop_recent()
            self._listener.reset()

    def _drop_recent(self) -> None:
        self._recent.clear()
        self.latest = None
