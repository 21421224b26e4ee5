"""One robot's calls to the detector, and what happens when they fail."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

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

    async def detect(self, frames: Sequence[Frame], calibrations: Sequence[Calibration]) -> Detections | None:
        """Find the people in one moment's frames with the network. The primary frame comes first.

        Any other frame that is invalid is left out, and is listed in the answer's `problems`.
        """
        images = {frame.kind: frame.image for frame in frames}
        color, depth, thermal = map(images.get, CAMERAS)
        request = detector.request(color, depth, thermal, calibrations)
        request.skip_invalid_images = True

        async def call(backend: DetectorBackend) -> Detections:
            async with self._free_calls:
                response = await backend.detect(request, self._policy.timeout_s)
            return Detections.from_proto(response.detections)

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
        """End the stream, so that the detector frees the background that it has learned."""
        if self._background_stream:
            self._background_stream.close()
            self._background_stream = None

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
