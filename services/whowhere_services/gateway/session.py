"""From a reading to named people. `live.py` and `replay.py` decide what runs when."""

import time
import weakref
from functools import partial
from typing import NamedTuple

import numpy as np

from whowhere.errors import UnavailableError
from whowhere.geometry import Transform
from whowhere.readings import Frame, Scan, SensorKind
from whowhere.results import Mode, People, Problem, Track, Tracks
from whowhere.tracker import PlacedScan
from whowhere.v1 import gateway_pb2
from whowhere_services.common.checks import FaultError, Finding
from whowhere_services.common.checks.images import decoded_thumbnail
from whowhere_services.common.reading_validator import Health, ReadingValidator
from whowhere_services.common.rig import SensorPose
from whowhere_services.gateway.backends.channels import TIMEOUTS_S, Backends, unavailable
from whowhere_services.gateway.backends.tracker import FARTHEST_PREDICTION_NS, Answer, Blind, TrackerSession
from whowhere_services.gateway.camera_pipeline import CameraPipeline
from whowhere_services.gateway.outputs.watchers import Snapshot
from whowhere_services.gateway.track_continuity import Epoch
from whowhere_services.runtime import metrics
from whowhere_services.runtime.decoding import in_thread

Outcome = People | Problem | int | list[People | Problem]
"""What a stream sends back. A number is a request's receipt, and a list answers a batch."""

# Few enough that their answers, at the limit of tracks, fit one message.
_MOST_HELD = 64
_SCAN_SECONDS = metrics.STAGE_SECONDS.labels(SensorKind.LASER)


class _Located(NamedTuple):
    placed: PlacedScan
    placement: SensorPose
    epoch: Epoch


class RobotSession:
    """Takes one robot's readings through the tracker, the detector and the identity service."""

    def __init__(self, robot: str, intake: ReadingValidator, backends: Backends) -> None:
        self._robot, self._intake, self._rig, self._backends = robot, intake, intake.rig, backends
        self.following = TrackerSession(backends, TIMEOUTS_S[intake.mode])
        self._sight = CameraPipeline(intake, backends, self.following)
        self.identifying = self._sight.identifying
        self._held: list[tuple[_Located | Blind, Health]] = []
        """Scans that wait for others, each with the sensors as they were at its turn."""
        self._scans: dict[str, PlacedScan] = {}
        self._placement: SensorPose | None = None
        self._tracker_is_down = False

    def close(self) -> None:
        self.following.tracker.close()
        self._sight.spotting.close()

    def drop_frames(self) -> None:
        """Let go of every frame that is kept for later, to free its memory."""
        self._rig.frames.clear()
        self._sight.color = None

    async def process(self, reading: Scan | Frame) -> Tracks | None:
        """The tracks, if this is a reading that gets a result."""
        with self._intake.skipping_if_bad(reading), metrics.STAGE_SECONDS.labels(reading.kind).time():
            try:
                tracks = await (self._scan(reading) if isinstance(reading, Scan) else self._frame(reading))
            except UnavailableError as error:
                if self._intake.mode is Mode.REPLAY:
                    raise
                self._tracker_is_down = True
                self._intake.unused(reading, "unavailable", unavailable(f"{error}, so nobody is tracked"))
                gets_result = isinstance(reading, Scan) or self._intake.lasers_are_silent()
                return self._blind(reading) if gets_result else None
            self._tracker_is_down &= tracks is None
            return tracks
        return None

    def _blind(self, reading: Scan | Frame) -> Blind:
        return Blind(reading.stamp_ns, self._rig.placement(reading.stamp_ns).frame, ())

    async def _scan(self, scan: Scan) -> Tracks | None:
        if not isinstance(located := self._located(scan), _Located):
            return located
        (answer,) = await self.following.ask([(located.placed, located.epoch)])
        tracks = self._take(located, answer)
        self._intake.used(scan)
        return tracks

    def hold(self, scan: Scan) -> None:
        """In place of `process`, where its result can wait until `release`."""
        with self._intake.skipping_if_bad(scan):
            if located := self._located(scan):
                self._held.append((located, self._intake.health(scan.stamp_ns)))

    @property
    def must_release(self) -> bool:
        """Whether a batch is full, or the next scan's pose depends on the answer to the last."""
        last = self._held[-1][0] if self._held else None
        return len(self._held) >= _MOST_HELD or (isinstance(last, _Located) and last.placement.is_estimate)

    async def release(self) -> list[People]:
        """The results of the scans that are held, with many in each question to the tracker."""
        results = []
        while batch := self._held[:_MOST_HELD]:
            del self._held[:_MOST_HELD]
            started_at = time.perf_counter()
            questions = [(each.placed, each.epoch) for each, _ in batch if isinstance(each, _Located)]
            answers = iter(await self.following.ask(questions) if questions else ())
            share_s = (time.perf_counter() - started_at) / len(batch)
            for located, health in batch:
                _SCAN_SECONDS.observe(share_s)
                if isinstance(located, Blind):
                    results.append(self.result(located, health))
                    continue
                with self._intake.skipping_if_bad(located.placed.scan):
                    results.append(self.result(self._take(located, next(answers)), health))
        return results

    def _located(self, scan: Scan) -> _Located | Blind | None:
        """Check and place a scan. One that cannot be used gives a blind result, or none."""
        if not self._intake.inspect(scan):
            return self._blind(scan) if self._intake.must_report_blindness(scan) else None
        try:
            scan, placement = self._rig.placed(scan)
        except FaultError as error:
            self._intake.unused(scan, "uncalibrated", Finding(error.code, str(error)))
            return None
        self._intake.check_pose(scan, placement)
        epoch = Epoch(self._intake.clock_jumps, placement.frame, placement.origin)
        if self.following.continuity.is_stale(epoch):
            self._intake.unused(scan, "late")
            return None
        placed = PlacedScan(
            scan, placement.frame, placement.laser, placement.map, placement.is_estimate, not placement.fix
        )
        return _Located(placed, placement, epoch)

    def _take(self, located: _Located, answer: Answer) -> Tracks:
        tracks = self.following.take(answer)
        self._scans[located.placed.scan.sensor], self._placement = located.placed, located.placement
        if located.placement.fix:
            self._rig.poses.correct(located.placement.fix, tracks.drift)
        return tracks

    async def _frame(self, frame: Frame) -> Tracks | None:
        clock_jumps, pixels = self._intake.clock_jumps, None
        if self._intake.wants_pixels(frame):
            pixels = await in_thread(frame.image.pixel_count(), partial(decoded_thumbnail, frame))
        if not self._intake.inspect(frame, pixels):
            return self._blind(frame) if self._intake.must_report_blindness(frame) else None
        if not self._rig.frames.leads(frame):
            self._intake.used(frame, self._rig.frames.clock_fault(frame))
        elif self._intake.lasers_are_silent():
            self._placement = self._rig.placement(frame.stamp_ns)
            self._intake.check_pose(frame, self._placement)
            return await self._sight.lead(frame, clock_jumps)
        else:
            await self._sight.assist(frame, clock_jumps)
        return None

    def result(self, tracks: Tracks, health: Health | None = None) -> People:
        metrics.RESULTS.inc()
        self._intake.report_faults(tracks)
        statuses, faults = health or self._intake.health(tracks.stamp_ns)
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
            sensors=statuses,
            image_stamp_ns=image_ns,
            degraded=self._degraded(),
            base=base,
            map=in_map,
            faults=faults + tracks.faults,
        )

    def _degraded(self) -> tuple[str, ...]:
        failed = [(self._backends.tracker, self._tracker_is_down)]
        if self._rig.cameras:
            failed.append((self._backends.detector, bool(self._sight.spotting.failure)))
            failed.append((self._backends.identity, bool(self.identifying.failure)))
        is_live = self._intake.mode is Mode.LIVE
        return tuple(each.service for each, own in failed if each and (own or (is_live and not each.is_up)))

    def scene(self, result: People) -> Snapshot:
        points = [
            placed.laser.apply(placed.scan.points())[:, :2]
            for placed in self._scans.values()
            if placed.frame == result.frame
            and abs(result.stamp_ns - placed.stamp_ns) < FARTHEST_PREDICTION_NS
        ]
        scene = gateway_pb2.Scene(
            points=np.concatenate(points).astype("<f4").tobytes() if points else b"",
            calibrations=[
                each.to_proto() for each in (*self._rig.lasers.values(), *self._rig.cameras.values())
            ],
        )
        return Snapshot(scene, weakref.ref(self._sight.color) if self._sight.color else None)
