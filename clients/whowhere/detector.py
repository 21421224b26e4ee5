"""The detector's client: frames in, boxes out."""

from collections.abc import Iterable, Iterator, Sequence

from whowhere.images import Image, Pixels, Rgb, as_image, as_messages
from whowhere.readings import Calibration, Frame
from whowhere.results import Detections, Problem
from whowhere.results.problems import unrecognized_answer
from whowhere.transport import Client
from whowhere.v1 import detector_pb2, detector_pb2_grpc, sensors_pb2


def _message(image: Image | Pixels | None) -> sensors_pb2.Image | None:
    return None if image is None else as_image(image).message


def request(
    color: Image | Rgb | None = None,
    depth: Image | Pixels | None = None,
    thermal: Image | Pixels | None = None,
    calibrations: Iterable[Calibration] = (),
    background: Sequence[Image | Rgb] = (),
) -> detector_pb2.DetectRequest:
    return detector_pb2.DetectRequest(
        color=_message(color),
        depth=_message(depth),
        thermal=_message(thermal),
        calibrations=[calibration.to_proto() for calibration in calibrations],
        background=as_messages(background),
    )


def outcome(response: detector_pb2.DetectStreamResponse) -> Detections | Problem:
    if response.HasField("detections"):
        return Detections.from_proto(response.detections)
    if response.HasField("problem"):
        return Problem.from_proto(response.problem)
    return unrecognized_answer("detector")


class DetectorClient(Client):
    service = "detector"

    def detect(
        self,
        color: Image | Rgb | None = None,
        *,
        depth: Image | Pixels | None = None,
        thermal: Image | Pixels | None = None,
        calibrations: Iterable[Calibration] = (),
        background: Sequence[Image | Rgb] = (),
    ) -> Detections:
        """Find the people in one moment's images, of which any one is enough.

        Without `calibrations` the images are taken to show the same view. With `background`, one or
        more frames of that view with nobody in it, people are what differs from it in `color`.
        """
        message = request(color, depth, thermal, calibrations, background)
        with self._calling():
            response = detector_pb2_grpc.DetectorStub(self._channel).Detect(message, self._timeout_s)
        return Detections.from_proto(response.detections)

    def detect_stream(self, frames: Iterable[Frame]) -> Iterator[Detections | Problem]:
        """One answer for each colour frame of a fixed camera. The first frames make the background."""
        requests = (detector_pb2.DetectStreamRequest(color=frame.to_proto()) for frame in frames)
        return map(
            outcome, self._exchange(detector_pb2_grpc.DetectorStub(self._channel).DetectStream, requests)
        )
