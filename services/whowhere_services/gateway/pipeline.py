"""From a reading to named people. `live.py` and `replay.py` decide what runs when."""

import time
from typing import NamedTuple

import numpy as np

from whowhere.errors import UnavailableError
from whowhere.geometry import Transform
from whowhere.readings import Frame, Scan, SensorKind
from whowhere.results import Mode, People, Problem, SensorStatus, Track, Tracks
from whowhere.tracker import PlacedScan
from whowhere.v1 import gateway_pb2
from whowhere_services.gateway.backends import Backends
from whowhere_services.gateway.following import FARTHEST_PREDICTION_NS, Blind, Following
from whowhere_services.gateway.intake import Intake
from whowhere_services.gateway.rig import Placement
from whowhere_services.gateway.sight import Sight
from whowhere_services.runtime import metrics

Outcome = People | Problem | int | list[People | Problem]
"""What a stream sends back. A number is a request's receipt, and a list answers a batch."""

# Few enough that their answers, at the limit of tracks, fit one message.
MOST_HELD = 64
_SCAN_SECONDS = metrics.STAGE_SECONDS.labels(SensorKind.LASER)


class _Located(NamedTuple):
    placed: PlacedScan
    placement: Placement


class Pipeline:
    def __init__(self, robot: str, intake: Intake, backends: Backends) -> None:
        self._robot, self._intake, self._rig, self._backends = robot, intake, intake.rig, backends
        self.following = Following(backends)
        self._sight = Sight(intake, backends, self.following)
        self.identifying = self._sight.identifying
        self.held: list[tuple[_Located, tuple[SensorStatus, ...]]] = []
        """Scans that wait for others, each with the sensors as they were at its turn."""
        self._scans: dict[str, PlacedScan] = {}
        self._placement: Placement | None = None
        self._tracker_is_down = False

    def close(self) -> None:
        self.following.tracker.close()
        self._sight.spotting.close()

    async def process(self, reading: Scan | Frame) -> Tracks | None:
        """The tracks, if this is a reading that gets a result."""
        with self._intake.skipping_if_bad(reading), metrics.STAGE_SECONDS.labels(reading.kind).time():
            try:
                tracks = await (self._scan(reading) if isinstance(reading, Scan) else self._frame(reading))
            except UnavailableError as error:
                if self._intake.mode is Mode.REPLAY:
                    raise
                self._tracker_is_down = True
                self._intake.unused(reading, "unavailable", f"{error}, so nobody is tracked")
                gets_result = isinstance(reading, Scan) or self._intake.lasers_are_silent()
                return (
                    Blind(reading.stamp_ns, self._rig.placement(reading.stamp_ns).frame, ())
                    if gets_result
                    else None
                )
            self._tracker_is_down &= tracks is None
            return tracks
        return None

    async def _scan(self, scan: Scan) -> Tracks:
        located = self._located(scan)
        (answer,) = await self.following.ask([located.placed])
        tracks = self._take(located, answer)
        self._intake.used(scan, located.placement.fault)
        return tracks

    def hold(self, scan: Scan) -> None:
        """In place of `process`, where its result can wait until `release`."""
        with self._intake.skipping_if_bad(scan):
            located = self._located(scan)
            self._intake.used(scan, located.placement.fault)
            self.held.append((located, self._intake.statuses(scan.stamp_ns)))

    async def release(self) -> list[People]:
        """The results of the scans that are held, with many in each question to the tracker."""
        results = []
        while batch := self.held[:MOST_HELD]:
            del self.held[:MOST_HELD]
            started_at = time.perf_counter()
            answers = await self.following.ask([located.placed for located, _ in batch])
            share_s = (time.perf_counter() - started_at) / len(batch)
            for (located, statuses), answer in zip(batch, answers, strict=True):
                _SCAN_SECONDS.observe(share_s)
                with self._intake.skipping_if_bad(located.placed.scan):
                    results.append(self.result(self._take(located, answer), statuses))
        return results

    def _located(self, scan: Scan) -> _Located:
        placement = self._rig.placement(scan.stamp_ns, scan.sensor)
        return _Located(PlacedScan(scan, placement.frame, placement.laser, placement.map), placement)

    def _take(self, located: _Located, answer: Tracks | Problem) -> Tracks:
        tracks = self.following.take(answer)
        self._scans[located.placed.scan.sensor], self._placement = located
        return tracks

    async def _frame(self, frame: Frame) -> Tracks | None:
        await self._sight.spotting.check(frame)
        if not self._rig.frames.leads(frame):
            self._intake.used(frame, self._rig.frames.clock_fault(frame))
        elif self._intake.lasers_are_silent():
            self._placement = self._rig.placement(frame.stamp_ns)
            return await self._sight.lead(frame)
        else:
            await self._sight.assist(frame)
        return None

    def result(self, tracks: Tracks, statuses: tuple[SensorStatus, ...] = ()) -> People:
        metrics.RESULTS.inc()
        image_ns, boxes = self._sight.boxes(tracks.stamp_ns)
        boxed = (
            Track(each.number, each.seen, each.motion, boxes.get(each.number), each.probability, each.sensors)
            for each in tracks.tracks
        )
        base: Transform | None = None
        in_map: Transform | None = None
        if self._placement and self._placement.frame == tracks.frame:
            base, in_map = self._placement.base, self._placement.map
        return People(
            robot=self._robot,
            stream_id=self.following.stream_id,
            mode=self._intake.mode,
            stamp_ns=tracks.stamp_ns,
            frame=tracks.frame,
            people=self.following.naming.people(boxed),
            blind=isinstance(tracks, Blind),
            sensors=statuses or self._intake.statuses(tracks.stamp_ns),
            image_stamp_ns=image_ns,
            degraded=self._degraded(),
            base=base,
            map=in_map,
        )

    def _degraded(self) -> tuple[str, ...]:
        failed = [(self._backends.tracker, self._tracker_is_down)]
        if self._rig.cameras:
            failed.append((self._backends.detector, bool(self._sight.spotting.failure)))
            failed.append((self._backends.identity, bool(self.identifying.failure)))
        is_live = self._intake.mode is Mode.LIVE
        return tuple(each.service for each, own in failed if each and (own or (is_live and not each.is_up)))

    def scene(self, result: People) -> gateway_pb2.Scene:
        points = [
            placed.laser.apply(placed.scan.points())[:, :2]
            for placed in self._scans.values()
            if placed.frame == result.frame
            and abs(result.stamp_ns - placed.stamp_ns) < FARTHEST_PREDICTION_NS
        ]
        color = self._sight.color
        return gateway_pb2.Scene(
            points=np.concatenate(points).astype("<f4").tobytes() if points else b"",
            color=color.to_proto() if color else None,
            calibrations=[
                each.to_proto() for each in (*self._rig.lasers.values(), *self._rig.cameras.values())
            ],
        )
