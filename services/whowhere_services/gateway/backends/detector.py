"""One robot's calls to the detector, and what happens when they fail."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import NamedTuple

from whowhere import detector
from whowhere.errors import InvalidInputError, UnavailableError
from whowhere.readings import CAMERAS, Calibration, Frame
from whowhere.results import Detections, Problem
from whowhere.v1 import detector_pb2
from whowhere_services.common.checks.images import decoded_thumbnail
from whowhere_services.common.stream_policy import StreamPolicy
from whowhere_services.gateway.backends.interfaces import DetectorBackend, DetectStream
from whowhere_services.runtime.decoding import in_thread

# However many cameras a robot has, and however fast they are, it keeps the detector at most twice as busy as
# one camera can.
_MOST_CALLS_AT_ONCE = 2
# A live call that takes this much longer than the quickest one has waited in the detector's queue.
_USUAL_JITTER_S = 0.03
# The robot then pauses for this many times that wait. If all robots do, the queue stays short, and answers
# come in time to be used. Without the pause, an overloaded detector would answer everybody too late.
_PAUSE_PER_WAIT = 4
_LONGEST_PAUSE_S = 1.5


class _CallAhead(NamedTuple):
    """A call that was started before it was known to be needed."""

    request: detector_pb2.DetectRequest
    answer: asyncio.Task[Detections]


def _request(
    frames: Sequence[Frame], calibrations: Sequence[Calibration], *, high_resolution: bool
) -> detector_pb2.DetectRequest:
    images = {frame.kind: frame.image for frame in frames}
    color, depth, thermal = map(images.get, CAMERAS)
    request = detector.request(color, depth, thermal, calibrations, high_resolution=high_resolution)
    request.skip_invalid_images = True
    return request


class DetectorSession:
    """Asks the detector about one robot's frames. A call returns None if it fails, and `failure` says why."""

    def __init__(self, backend: DetectorBackend | None, policy: StreamPolicy) -> None:
        self.is_configured = backend is not None
        self.failure = "" if backend else "this gateway runs without a detector"
        """The reason why the last call gave no detections. It is empty after a call that succeeded."""
        self._backend, self._policy = backend, policy
        self._background_stream: DetectStream | None = None
        self._has_answered = False
        self._free_calls = asyncio.Semaphore(_MOST_CALLS_AT_ONCE)
        self._ahead: _CallAhead | None = None
        self._quickest_call_s, self._pause_ends_s = math.inf, -math.inf

    @property
    def is_overloaded(self) -> bool:
        """Whether a live robot should skip the detections that it can do without, for a moment."""
        return self._policy.uses_wall_clock and time.monotonic() < self._pause_ends_s

    async def detect(
        self,
        frames: Sequence[Frame],
        calibrations: Sequence[Calibration],
        upcoming: Sequence[Frame] = (),
        *,
        high_resolution: bool = False,
    ) -> Detections | None:
        """Find the people in one moment's frames with the network. The primary frame comes first.

        Any other frame that is invalid is left out, and is listed in the answer's `problems`.

        `upcoming` are the frames that the next call is likely to have. A replay starts on them now. Their
        answer is used only for an equal request, so a wrong guess changes no result.
        """
        request_for = partial(_request, calibrations=calibrations, high_resolution=high_resolution)

        async def call(backend: DetectorBackend) -> Detections:
            request = request_for(frames)
            if not self._policy.works_ahead:
                return await self._ask(backend, request)
            if self._ahead and self._ahead.request == request:
                answer, self._ahead = self._ahead.answer, None
            else:
                self._drop_call_ahead()
                answer = asyncio.create_task(self._ask(backend, request))
            if upcoming:
                later = request_for(upcoming)
                self._ahead = _CallAhead(later, asyncio.create_task(self._ask(backend, later)))
            return await answer

        return await self._guarded(call, frames[0])

    async def subtract_background(self, frame: Frame, *, restart: bool) -> Detections | None:
        """Find what differs from a fixed camera's background. With `restart`, that is learned anew."""

        async def call(backend: DetectorBackend) -> Detections:
            stream = self._background_stream or backend.open_stream(self._policy.timeout_s)
            self._background_stream = stream
            request = detector_pb2.DetectStreamRequest(color=frame.to_proto(), restart=restart)
            found = detector.outcome(await stream.send(request))
            if isinstance(found, Problem):
                raise InvalidInputError(found.cause)
            return found

        return await self._guarded(call, frame)

    def close(self) -> None:
        """End every call, so that the detector frees the background that it has learned."""
        self._drop_call_ahead()
        if self._background_stream:
            self._background_stream.close()
            self._background_stream = None

    async def _ask(self, backend: DetectorBackend, request: detector_pb2.DetectRequest) -> Detections:
        async with self._free_calls:
            started_s = time.monotonic()
            response = await backend.detect(request, self._policy.timeout_s)
        ended_s = time.monotonic()
        self._quickest_call_s = min(self._quickest_call_s, ended_s - started_s)
        waited_s = ended_s - started_s - self._quickest_call_s - _USUAL_JITTER_S
        self._pause_ends_s = ended_s + min(_PAUSE_PER_WAIT * waited_s, _LONGEST_PAUSE_S)
        return Detections.from_proto(response.detections)

    def _drop_call_ahead(self) -> None:
        if self._ahead:
            # Cancelling a task that has already failed keeps asyncio from logging its error.
            self._ahead.answer.cancel()
            self._ahead = None

    async def _guarded(
        self, call: Callable[[DetectorBackend], Awaitable[Detections]], primary: Frame
    ) -> Detections | None:
        if self._backend is None:
            return None
        try:
            found = await call(self._backend)
        except UnavailableError as error:
            if not self._policy.survives_outages:
                # The detector is used all the way or not at all. Otherwise the output would vary.
                if self._has_answered:
                    raise
                self._backend = None
            self.close()
            self.failure = str(error)
            return None
        except InvalidInputError as error:
            # This raises if the frame cannot be decoded. Otherwise the laser's tracks can still be cropped.
            await in_thread(primary.image.pixel_count(), partial(decoded_thumbnail, primary))
            self.failure = f"the detector refuses its frames: {error}"
            return None
        self.failure, self._has_answered = "", True
        return found
