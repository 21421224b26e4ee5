"""The tracker's gRPC face."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from pydantic import Field

from whowhere.errors import InvalidInputError
from whowhere.tracker import ImageBoxes, PlacedScan
from whowhere.transport import DEFAULT_ADDRESSES
from whowhere.v1 import tracker_pb2, tracker_pb2_grpc
from whowhere_services.runtime import metrics
from whowhere_services.runtime.problems import dropped_as_invalid
from whowhere_services.runtime.server import Service
from whowhere_services.runtime.settings import LISTEN_HELP, Address, ServiceSettings
from whowhere_services.tracker.tracking import Tracking


class Settings(ServiceSettings):
    """Follows people through laser scans, or through boxes in a fixed camera's image."""

    listen: Address = Field(DEFAULT_ADDRESSES["tracker"], description=LISTEN_HELP)


class TrackerServicer(tracker_pb2_grpc.TrackerServicer):
    async def Track(
        self, requests: AsyncIterator[tracker_pb2.TrackRequest], context: object
    ) -> AsyncIterator[tracker_pb2.TrackResponse]:
        tracking = Tracking()
        async for request in requests:
            yield _answer(tracking, request)


@metrics.STAGE_SECONDS.labels("track").time()
def _answer(tracking: Tracking, request: tracker_pb2.TrackRequest) -> tracker_pb2.TrackResponse:
    is_boxes = request.HasField("boxes")
    kind = "color" if is_boxes else "laser"
    metrics.READINGS.labels(kind).inc()
    if request.restart:
        tracking.restart()
    try:
        tracks = tracking.step(
            ImageBoxes.from_proto(request.boxes) if is_boxes else PlacedScan.from_proto(request.scan)
        )
    except InvalidInputError as error:
        source = request.boxes if is_boxes else request.scan.scan
        return tracker_pb2.TrackResponse(problem=dropped_as_invalid(kind, source, error).to_proto())
    metrics.RESULTS.inc()
    return tracker_pb2.TrackResponse(tracks=tracks.to_proto())


@asynccontextmanager
async def running(settings: Settings) -> AsyncIterator[Service]:
    yield Service(
        "whowhere.v1.Tracker", partial(tracker_pb2_grpc.add_TrackerServicer_to_server, TrackerServicer())
    )
