"""The detector's client: frames in, boxes out."""

from collections.abc import Iterable, Iterator, Sequence

from whowhere.images import Image, Rgb, as_image
from whowhere.readings import Frame
from whowhere.results import Detections, Problem
from whowhere.transport import Client
from whowhere.v1 import detector_pb2, detector_pb2_grpc


def outcome(response: detector_pb2.DetectStreamResponse) -> Detections | Problem:
    if response.HasField("problem"):
        return Problem.from_proto(response.problem)
    return Detections.from_proto(response.detections)


class DetectorClient(Client):
    service = "detector"

    def detect(self, color: Image | Rgb, *, background: Sequence[Image | Rgb]) -> Detections:
        """`background` is one or more frames of the same view with nobody in it."""
        request = detector_pb2.DetectRequest(
            color=as_image(color).message, background=[as_image(frame).message for frame in background]
        )
        with self._calling():
            response = detector_pb2_grpc.DetectorStub(self._channel).Detect(request, self._timeout_s)
        return Detections.from_proto(response.detections)

    def detect_stream(self, frames: Iterable[Frame]) -> Iterator[Detections | Problem]:
        """One answer for each colour frame of a fixed camera. The first frames make the background."""
        requests = (detector_pb2.DetectStreamRequest(color=frame.to_proto()) for frame in frames)
        return map(
            outcome, self._exchange(detector_pb2_grpc.DetectorStub(self._channel).DetectStream, requests)
        )
