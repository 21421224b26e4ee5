"""Serves the tracker over gRPC."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from whowhere import limits
from whowhere.errors import InvalidInputError
from whowhere.geometry import Transform
from whowhere.maps import FloorMap
from whowhere.tracker import ImageBoxes, Observations, PlacedScan
from whowhere.transport import DEFAULT_ADDRESSES
from whowhere.v1 import tracker_pb2, tracker_pb2_grpc
from whowhere_services.runtime import metrics
from whowhere_services.runtime.map_files import read_map
from whowhere_services.runtime.problems import dropped_as_invalid
from whowhere_services.runtime.server import Service
from whowhere_services.runtime.settings import LISTEN_HELP, Address, ServiceSettings
from whowhere_services.tracker.config import DEFAULT_CONFIG, TrackerConfig
from whowhere_services.tracker.laser.leg_network import SHIPPED_WEIGHTS, LegNetwork
from whowhere_services.tracker.pipeline import learned_method
from whowhere_services.tracker.session import MethodFactory, TrackingSession
from whowhere_services.tracker.static_map import OccupancyMap, SiteZones, StaticMap, shared_occupancy

# While a batch is processed, other streams get a turn this often, so that live robots do not wait for it.
_TURN_S = 0.003
_KINDS = {"scan": "laser", "observations": "observations", "boxes": "color"}
_READINGS = {field: metrics.READINGS.labels(kind) for field, kind in _KINDS.items()}
_READERS: dict[str, Callable[[Any], PlacedScan | Observations | ImageBoxes]] = {
    "scan": PlacedScan.from_proto,
    "observations": Observations.from_proto,
    "boxes": ImageBoxes.from_proto,
}


class Settings(ServiceSettings):
    """Follows people through laser scans and other sensors' observations, or through boxes in an image."""

    listen: Address = Field(DEFAULT_ADDRESSES["tracker"], description=LISTEN_HELP)
    method: Literal["learned", "minima"] = Field(
        "learned", description="The learned detector and probabilistic tracker, or the paper's local minima."
    )
    weights: Path | None = Field(
        None, description="A file from `whowhere train laser`, to use in place of the shipped weights."
    )
    map: Path | None = Field(
        None, description="A ROS occupancy map's YAML file. Laser returns on occupied cells are ignored."
    )
    zones: Path | None = Field(None, description="A YAML file of polygons in which nobody is found.")


class TrackerServicer(tracker_pb2_grpc.TrackerServicer):
    """Gives each stream its own `TrackingSession`. The weights, the maps and the zones are shared."""

    def __init__(self, settings: Settings, config: TrackerConfig = DEFAULT_CONFIG) -> None:
        self._config = config
        self._zones = SiteZones(settings.zones) if settings.zones else None
        self._static_map = StaticMap(
            OccupancyMap(read_map(settings.map), config.map_margin_m) if settings.map else None,
            self._zones.on_map("") if self._zones else None,
        )
        self._method_with: Callable[[StaticMap], MethodFactory]
        if settings.method == "minima":
            # This is imported only when it is needed, because filterpy takes a second to import.
            from whowhere_services.tracker.baselines.cielniak import CielniakTracker

            self._method_with = lambda static_map: partial(CielniakTracker, static_map, config)
        else:
            network = LegNetwork.load(settings.weights or SHIPPED_WEIGHTS)
            self._method_with = partial(learned_method, network, config=config)

    async def Track(
        self, requests: AsyncIterator[tracker_pb2.TrackRequest], context: object
    ) -> AsyncIterator[tracker_pb2.TrackResponse]:
        static_map = replace(self._static_map)
        session = TrackingSession(self._method_with(static_map), static_map, self._config)
        async for request in requests:
            if not request.HasField("batch"):
                await self._change_map(static_map, request)
                yield _answer(session, request)
                continue
            limits.at_most(limits.BATCH_READINGS, len(request.batch.requests), "readings in a batch")
            response, turn_ends = tracker_pb2.TrackResponse(), time.monotonic() + _TURN_S
            response.batch.SetInParent()
            for each in request.batch.requests:
                await self._change_map(static_map, each)
                response.batch.responses.append(_answer(session, each))
                if time.monotonic() > turn_ends:
                    await asyncio.sleep(0)
                    turn_ends = time.monotonic() + _TURN_S
            yield response

    async def _change_map(self, static_map: StaticMap, request: tracker_pb2.TrackRequest) -> None:
        """Give a stream the map that its request brings, if it brings one, and that map's zones."""
        if not request.HasField("floor_map"):
            return
        name = request.floor_map.name
        if request.floor_map.png:
            floor_map, margin_m = FloorMap.from_proto(request.floor_map), self._config.map_margin_m
            static_map.occupancy = await asyncio.to_thread(shared_occupancy, floor_map, margin_m)
        else:
            static_map.occupancy = None if name else self._static_map.occupancy
        if self._zones:
            static_map.zones, static_map.zones_lack_map = self._zones.on_map(name), self._zones.lack_map(name)


@metrics.STAGE_SECONDS.labels("track").time()
def _answer(session: TrackingSession, request: tracker_pb2.TrackRequest) -> tracker_pb2.TrackResponse:
    """Return the tracks after one reading, or the problem for which that reading was dropped."""
    field = request.WhichOneof("reading") or "scan"
    if field == "batch":
        raise InvalidInputError("a batch holds readings, and no other batch")
    _READINGS[field].inc()
    if request.restart:
        session.restart()
    message = getattr(request, field)
    try:
        if shift := Transform.from_field(request, "shift", "the shift"):
            session.shift(shift)
        tracks = session.step(_READERS[field](message))
    except InvalidInputError as error:
        source = message.scan if field == "scan" else message
        return tracker_pb2.TrackResponse(problem=dropped_as_invalid(_KINDS[field], source, error).to_proto())
    metrics.RESULTS.inc()
    return tracker_pb2.TrackResponse(tracks=tracks.to_proto())


@asynccontextmanager
async def running(settings: Settings) -> AsyncIterator[Service]:
    """Load the weights and the map, and yield the service for the runtime to serve."""
    yield Service(
        "whowhere.v1.Tracker",
        partial(tracker_pb2_grpc.add_TrackerServicer_to_server, TrackerServicer(settings)),
    )
