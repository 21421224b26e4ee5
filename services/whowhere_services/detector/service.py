"""The detector's gRPC service, with its settings."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from pydantic import Field, FilePath

from whowhere.errors import InvalidInputError
from whowhere.images import Image, decoded_rgb
from whowhere.readings import SensorKind
from whowhere.results import Detections
from whowhere.transport import DEFAULT_ADDRESSES
from whowhere.v1 import detector_pb2, detector_pb2_grpc, sensors_pb2
from whowhere_services.detector.baselines.background import BackgroundModel, FixedCamera
from whowhere_services.detector.baselines.multiclassifier.detector import MulticlassifierDetector
from whowhere_services.detector.baselines.multiclassifier.model import Multiclassifier
from whowhere_services.detector.detector import DetectionMethod, Detector
from whowhere_services.detector.models import PEOPLE
from whowhere_services.detector.networks.person_network import PersonNetwork
from whowhere_services.detector.networks.preprocessing import COLOR_PIXELS
from whowhere_services.detector.networks.yolo import Yolo, YoloInput
from whowhere_services.detector.request_images import RequestImages, decode, encoded_images
from whowhere_services.runtime import metrics
from whowhere_services.runtime.decoding import in_thread
from whowhere_services.runtime.models.settings import ModelSettings
from whowhere_services.runtime.problems import dropped_as_invalid
from whowhere_services.runtime.server import Service
from whowhere_services.runtime.settings import LISTEN_HELP, Address


class Settings(ModelSettings):
    """Finds people in colour, depth and thermal frames."""

    listen: Address = Field(DEFAULT_ADDRESSES["detector"], description=LISTEN_HELP)
    color_pixels: int = Field(
        COLOR_PIXELS,
        ge=128 * 96,
        le=1920 * 1088,
        description="The area that colour frames are scaled to. More finds smaller people, more slowly.",
    )
    network: FilePath | None = Field(None, description="An ONNX file from `whowhere train detector`.")
    yolo: FilePath | None = Field(None, description="Your own ONNX detector for colour, with YOLO's output.")
    yolo_class: int = Field(0, ge=0, description="The number of its class for people.")
    yolo_input: YoloInput = Field(
        "auto", description="Its input: rgb from 0 to 1, or bgr from 0 to 255. auto chooses bgr for YOLOX."
    )
    multiclassifier: Path | None = Field(
        None, description="A model from `whowhere train multiclassifier`. It then answers `present`."
    )


def detector_for(settings: Settings) -> DetectionMethod:
    """Build the detector that the settings ask for. A user's file that cannot be used is refused here."""
    runtime = settings.runtime

    # A failure is not cached, so the service needs no restart when the model is fetched later.
    @cache
    def load_network() -> PersonNetwork:
        session = runtime.open(settings.network) if settings.network else runtime.load(PEOPLE)
        return PersonNetwork(session, settings.color_pixels)

    yolo = None
    if settings.yolo:
        yolo = Yolo(runtime.open(settings.yolo), settings.yolo_class, settings.yolo_input)
    if settings.network:
        load_network()
    detector = Detector(load_network, settings.color_pixels, yolo)
    if settings.multiclassifier:
        return MulticlassifierDetector(Multiclassifier.load(settings.multiclassifier), detector)
    return detector


@metrics.STAGE_SECONDS.labels("detect").time()
def answer(detector: DetectionMethod, request: detector_pb2.DetectRequest) -> Detections:
    """Decode the request's images and find the people. A request with a background uses no model."""
    if request.background:
        return _subtract_background(request)
    images = RequestImages(request, detector.enough_color_pixels)
    found = detector.detect(images)
    return replace(found, problems=tuple(images.problems))


def _subtract_background(request: detector_pb2.DetectRequest) -> Detections:
    images = encoded_images(request)
    if list(images) != [SensorKind.COLOR]:
        raise InvalidInputError("a background goes with a colour image, and with no other")
    color = decode(SensorKind.COLOR, images[SensorKind.COLOR])
    return BackgroundModel(decoded_rgb(request.background, "background frame")).detect(color)


def _max_pixel_count(request: detector_pb2.DetectRequest) -> int:
    """Return the pixel count of the request's largest image. A damaged one is reported when it is decoded."""
    counts = [0]
    for image in encoded_images(request).values():
        with suppress(InvalidInputError):
            counts.append(image.pixel_count())
    return max(counts)


class DetectorServicer(detector_pb2_grpc.DetectorServicer):
    """Serves `Detect` with the chosen detector, and `DetectStream` by background subtraction."""

    def __init__(self, detector: DetectionMethod) -> None:
        self._detector = detector

    async def Detect(
        self, request: detector_pb2.DetectRequest, context: object
    ) -> detector_pb2.DetectResponse:
        found = await in_thread(_max_pixel_count(request), partial(answer, self._detector, request))
        return detector_pb2.DetectResponse(detections=found.to_proto())

    async def DetectStream(
        self, requests: AsyncIterator[detector_pb2.DetectStreamRequest], context: object
    ) -> AsyncIterator[detector_pb2.DetectStreamResponse]:
        camera = FixedCamera()
        async for request in requests:
            if request.restart:
                camera = FixedCamera()
            yield await asyncio.to_thread(_detect_next, camera, request.color)


@metrics.STAGE_SECONDS.labels("detect").time()
def _detect_next(camera: FixedCamera, frame: sensors_pb2.Frame) -> detector_pb2.DetectStreamResponse:
    """Answer a stream's next frame. An invalid frame gives a problem, and the stream goes on."""
    metrics.READINGS.labels("color").inc()
    try:
        found = camera.detect(Image(frame.image).rgb(), frame.stamp_ns)
    except InvalidInputError as error:
        return detector_pb2.DetectStreamResponse(problem=dropped_as_invalid("color", frame, error).to_proto())
    metrics.RESULTS.inc()
    return detector_pb2.DetectStreamResponse(detections=found.to_proto())


@asynccontextmanager
async def running(settings: Settings) -> AsyncIterator[Service]:
    """Build the detector, and yield the service for the shared runtime to serve."""
    detector = detector_for(settings)
    add_to = partial(detector_pb2_grpc.add_DetectorServicer_to_server, DetectorServicer(detector))
    yield Service("whowhere.v1.Detector", add_to, partial(asyncio.to_thread, detector.check))
