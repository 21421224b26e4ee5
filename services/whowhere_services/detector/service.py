"""The detector's gRPC face."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from pydantic import Field, FilePath

from whowhere.errors import InvalidInputError, UnavailableError
from whowhere.images import Image, Pixels, decoded_rgb
from whowhere.readings import SensorKind
from whowhere.results import Detections
from whowhere.transport import DEFAULT_ADDRESSES
from whowhere.v1 import detector_pb2, detector_pb2_grpc, sensors_pb2
from whowhere_services.detector.baselines.background import Background, FixedCamera
from whowhere_services.detector.baselines.multiclassifier.model import Multiclassifier
from whowhere_services.detector.boxes import ScoredBoxes
from whowhere_services.detector.fusion import box_fusion
from whowhere_services.detector.fusion.camera_group import upright_cameras_of
from whowhere_services.detector.models import PEOPLE
from whowhere_services.detector.networks.person_network import PersonNetwork
from whowhere_services.detector.networks.preprocessing import COLOR_PIXELS
from whowhere_services.detector.networks.yolo import Yolo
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
    multiclassifier: Path | None = Field(
        None, description="A model from `whowhere train multiclassifier`. It then answers `present`."
    )


class Detector:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._yolo = settings.yolo and Yolo(settings.engine.open(settings.yolo), settings.yolo_class)
        self._site = settings.multiclassifier and Multiclassifier.load(settings.multiclassifier)
        if settings.network:
            self._network = PersonNetwork(settings.engine.open(settings.network), settings.color_pixels)

    @cached_property
    def _network(self) -> PersonNetwork:
        """A failure is not kept, so a model that is fetched later needs no restart."""
        return PersonNetwork(self._settings.engine.load(PEOPLE), self._settings.color_pixels)

    def check(self) -> object:
        try:
            return self._network
        except UnavailableError:
            if self._yolo or self._site:
                return None
            raise

    @metrics.STAGE_SECONDS.labels("detect").time()
    def detect(self, request: detector_pb2.DetectRequest) -> Detections:
        if request.background:
            encoded = encoded_images(request)
            if list(encoded) != [SensorKind.COLOR]:
                raise InvalidInputError("a background goes with a colour image, and with no other")
            color = decode(SensorKind.COLOR, encoded[SensorKind.COLOR])
            return Background(decoded_rgb(request.background, "background frame")).detect(color)
        # Decoding all of a large JPEG would take longer than the network, which scales it down anyway.
        images = RequestImages(request, None if self._yolo or self._site else self._settings.color_pixels)
        try:
            found = self._detect(images)
        except InvalidInputError as error:
            # The multiclassifier refuses a thermal image in another unit than the one that it learned.
            if not self._site or SensorKind.THERMAL not in images.pixels:
                raise
            images.leave_out(SensorKind.THERMAL, error)
            found = self._detect(images)
        return replace(found, problems=tuple(images.problems))

    def _detect(self, request: RequestImages) -> Detections:
        images = request.pixels
        cameras, turns = upright_cameras_of(images, request.calibrations, request.color_size)
        try:
            found = box_fusion.detect(cameras, self._find)
            if turns:
                found = turns.back.detections(found, cameras[0].lens.width, cameras[0].lens.height)
        except UnavailableError:
            if not self._site or (present := self._site.present(images)) is None:
                raise
            # It gives no boxes, so that none is listed does not mean that nobody is there.
            return Detections(present, blind=True, count=int(present))
        if self._site and (present := self._site.present(images, found.score)) is not None:
            return replace(found, present=present, count=max(found.count, 1) if present else 0)
        return found

    def _find(self, kind: SensorKind, pixels: Pixels) -> ScoredBoxes:
        if self._yolo and kind is SensorKind.COLOR:
            return self._yolo.find(pixels)
        return self._network.find(kind, pixels)


def _most_pixels(request: detector_pb2.DetectRequest) -> int:
    """Return the pixel count of the request's largest image. A damaged one is reported when it is decoded."""
    counts = [0]
    for image in encoded_images(request).values():
        with suppress(InvalidInputError):
            counts.append(image.pixel_count())
    return max(counts)


class DetectorServicer(detector_pb2_grpc.DetectorServicer):
    def __init__(self, detector: Detector) -> None:
        self._detector = detector

    async def Detect(
        self, request: detector_pb2.DetectRequest, context: object
    ) -> detector_pb2.DetectResponse:
        found = await in_thread(_most_pixels(request), partial(self._detector.detect, request))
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
    metrics.READINGS.labels("color").inc()
    try:
        found = camera.detect(Image(frame.image).rgb(), frame.stamp_ns)
    except InvalidInputError as error:
        return detector_pb2.DetectStreamResponse(problem=dropped_as_invalid("color", frame, error).to_proto())
    metrics.RESULTS.inc()
    return detector_pb2.DetectStreamResponse(detections=found.to_proto())


@asynccontextmanager
async def running(settings: Settings) -> AsyncIterator[Service]:
    detector = Detector(settings)
    add_to = partial(detector_pb2_grpc.add_DetectorServicer_to_server, DetectorServicer(detector))
    yield Service("whowhere.v1.Detector", add_to, partial(asyncio.to_thread, detector.check))
