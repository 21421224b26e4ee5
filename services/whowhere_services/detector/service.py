"""The detector's gRPC face."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from pydantic import Field

from whowhere.errors import InvalidInputError
from whowhere.images import Image, decoded_rgb
from whowhere.transport import DEFAULT_ADDRESSES
from whowhere.v1 import detector_pb2, detector_pb2_grpc, sensors_pb2
from whowhere_services.detector.background import Background, FixedCamera
from whowhere_services.runtime import metrics
from whowhere_services.runtime.problems import dropped_as_invalid
from whowhere_services.runtime.server import Service
from whowhere_services.runtime.settings import LISTEN_HELP, Address, ServiceSettings


class Settings(ServiceSettings):
    """Finds people in a fixed camera's frames."""

    listen: Address = Field(DEFAULT_ADDRESSES["detector"], description=LISTEN_HELP)


class DetectorServicer(detector_pb2_grpc.DetectorServicer):
    async def Detect(
        self, request: detector_pb2.DetectRequest, context: object
    ) -> detector_pb2.DetectResponse:
        return await asyncio.to_thread(_detect, request)

    async def DetectStream(
        self, requests: AsyncIterator[detector_pb2.DetectStreamRequest], context: object
    ) -> AsyncIterator[detector_pb2.DetectStreamResponse]:
        camera = FixedCamera()
        async for request in requests:
            if request.restart:
                camera = FixedCamera()
            yield await asyncio.to_thread(_detect_next, camera, request.color)


def _detect(request: detector_pb2.DetectRequest) -> detector_pb2.DetectResponse:
    frame = Image(request.color).rgb()
    found = Background(decoded_rgb(request.background, "background frame")).detect(frame)
    return detector_pb2.DetectResponse(detections=found.to_proto())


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
    yield Service(
        "whowhere.v1.Detector", partial(detector_pb2_grpc.add_DetectorServicer_to_server, DetectorServicer())
    )
