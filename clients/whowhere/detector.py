"""The detector's client sends images, and gets a box around each person in them."""

from collections.abc import Iterable, Iterator, Sequence

from whowhere.images import Image, Pixels, Rgb, as_image, as_messages
from whowhere.readings import Calibration, Frame
from whowhere.results import Detections, Problem
from whowhere.results.problems import unrecognized_answer
from whowhere.transport import AsyncClient, Client
from whowhere.v1 import detector_pb2, detector_pb2_grpc, sensors_pb2


def _image_message(image: Image | Pixels | None) -> sensors_pb2.Image | None:
    return None if image is None else as_image(image).message


def request(
    color: Image | Rgb | None = None,
    depth: Image | Pixels | None = None,
    thermal: Image | Pixels | None = None,
    calibrations: Iterable[Calibration] = (),
    background: Sequence[Image | Rgb] = (),
    *,
    high_resolution: bool = False,
) -> detector_pb2.DetectRequest:
    """Return the `Detect` request for these images. `DetectorClient.detect` describes the arguments."""
    return detector_pb2.DetectRequest(
        color=_image_message(color),
        depth=_image_message(depth),
        thermal=_image_message(thermal),
        calibrations=[calibration.to_proto() for calibration in calibrations],
        background=as_messages(background),
        high_resolution=high_resolution,
    )


def outcome(response: detector_pb2.DetectStreamResponse) -> Detections | Problem:
    """Return the detections or the problem in one answer of `DetectStream`."""
    if response.HasField("detections"):
        return Detections.from_proto(response.detections)
    if response.HasField("problem"):
        return Problem.from_proto(response.problem)
    return unrecognized_answer("detector")


class DetectorClient(Client):
    """Calls the detector service, which finds people in colour, depth and thermal images."""

    service = "detector"

    def detect(
        self,
        color: Image | Rgb | None = None,
        *,
        depth: Image | Pixels | None = None,
        thermal: Image | Pixels | None = None,
        calibrations: Iterable[Calibration] = (),
        background: Sequence[Image | Rgb] = (),
        high_resolution: bool = False,
    ) -> Detections:
        """Find the people in the images of one moment. Any one image is enough.

        `color` is (height, width, 3) uint8 RGB. `depth` and `thermal` are (height, width), in the units that
        `Frame` gives. Without `calibrations`, the images are assumed to show the same view.

        `background` is one or more colour images of that view with nobody in it. If it is given, people are
        found by background subtraction in `color`, and no network is used.

        With `high_resolution`, smaller people are found in `color`, in about 1.5 times the time.
        """
        message = request(color, depth, thermal, calibrations, background, high_resolution=high_resolution)
        with self._calling():
            response = detector_pb2_grpc.DetectorStub(self._channel).Detect(message, self._timeout_s)
        return Detections.from_proto(response.detections)

    def detect_stream(self, frames: Iterable[Frame]) -> Iterator[Detections | Problem]:
        """Yield one answer for each colour frame of a fixed camera, by background subtraction.

        The background is learned from the first frames.
        """
        requests = (detector_pb2.DetectStreamRequest(color=frame.to_proto()) for frame in frames)
        return map(
            outcome, self._exchange(detector_pb2_grpc.DetectorStub(self._channel).DetectStream, requests)
        )


class AsyncDetectorClient(AsyncClient):
    """Calls the detector service from asyncio."""

    service = "detector"

    async def detect(
        self,
        color: Image | Rgb | None = None,
        *,
        depth: Image | Pixels | None = None,
        thermal: Image | Pixels | None = None,
        calibrations: Iterable[Calibration] = (),
        background: Sequence[Image | Rgb] = (),
        high_resolution: bool = False,
    ) -> Detections:
        """Find the people in the images of one moment, as `DetectorClient.detect` does."""
        message = request(color, depth, thermal, calibrations, background, high_resolution=high_resolution)
        with self._calling():
            stub = detector_pb2_grpc.DetectorStub(self._channel)
            return Detections.from_proto((await stub.Detect(message, timeout=self._timeout_s)).detections)
