"""From a reading to named people. `live.py` and `replay.py` decide what runs when."""

import asyncio
import math
import uuid
from collections import deque
from collections.abc import Sequence
from dataclasses import replace

from whowhere import detector, tracker
from whowhere.errors import InvalidInputError, UnavailableError
from whowhere.geometry import Box, Transform
from whowhere.images import Rgb
from whowhere.readings import IMAGE_FRAME, Frame, Scan, SensorKind
from whowhere.results import Mode, People, Problem, Track, Tracks
from whowhere.tracker import ImageBoxes, PlacedScan
from whowhere.v1 import detector_pb2
from whowhere_services.gateway.backends import Backends
from whowhere_services.gateway.belief import Beliefs
from whowhere_services.gateway.intake import Intake
from whowhere_services.gateway.timeline import WINDOW_NS
from whowhere_services.gateway.views import View, views_of_boxes
from whowhere_services.runtime import metrics

# Past this, a walking person's predicted place is too unsure to cut a crop by.
_FARTHEST_PREDICTION_NS = 500_000_000
_KEPT_SCANS = 64
_LIVE_IDENTIFY_TIMEOUT_S = 2.0
# A camera that has moved or turned more than this needs a new background.
_STILL_METRES, _STILL_RADIANS = 0.02, 0.01


class Blind(Tracks):
    """No tracks, because nothing can be seen."""


class Pipeline:
    def __init__(self, robot: str, intake: Intake, backends: Backends) -> None:
        self._robot, self._stream_id = robot, uuid.uuid4().hex
        self._intake, self._rig, self._backends = intake, intake.rig, backends
        self._tracker, self._detector = backends.tracking(), backends.detecting()
        self._beliefs = Beliefs()
        self._recent: deque[Tracks] = deque(maxlen=_KEPT_SCANS)
        self._boxes: dict[int, Box] = {}
        self._image_stamp_ns: int | None = None
        self._background_pose: Transform | None = None

    def close(self) -> None:
        self._tracker.close()
        self._detector.close()

    async def process(self, reading: Scan | Frame) -> Tracks | None:
        """The tracks, if this is a reading that gets a result."""
        with self._intake.skipping_if_bad(reading), metrics.STAGE_SECONDS.labels(reading.kind).time():
            if isinstance(reading, Scan):
                placement = self._rig.placement(reading.stamp_ns)
                tracks = await self._track(PlacedScan(reading, placement.frame, placement.laser))
                self._intake.used(reading, placement.fault)
                return tracks
            pixels = await asyncio.to_thread(reading.pixels)
            if reading.kind is not SensorKind.COLOR:
                self._intake.used(reading)
            elif self._rig.has_laser:
                await self._look_at_laser_tracks(reading, pixels)
            else:
                return await self._track_in_image(reading, pixels)
        return None

    def result(self, tracks: Tracks) -> People:
        metrics.RESULTS.inc()
        image_ns, boxes = self._image_stamp_ns, self._boxes
        if image_ns is None or abs(tracks.stamp_ns - image_ns) > _FARTHEST_PREDICTION_NS:
            image_ns, boxes = None, {}
        boxed = (
            Track(track.number, track.seen, track.motion, boxes.get(track.number)) for track in tracks.tracks
        )
        return People(
            robot=self._robot,
            stream_id=self._stream_id,
            mode=self._intake.mode,
            stamp_ns=tracks.stamp_ns,
            frame=tracks.frame,
            people=self._beliefs.name(boxed),
            blind=isinstance(tracks, Blind),
            sensors=self._intake.statuses(tracks.stamp_ns),
            image_stamp_ns=image_ns,
        )

    async def _track(self, reading: PlacedScan | ImageBoxes) -> Tracks:
        # The intake lets a reading this far behind through only after the clock has jumped back.
        if self._recent and self._recent[-1].stamp_ns - reading.stamp_ns > WINDOW_NS:
            self._recent.clear()
        request = reading.to_request()
        request.restart = not self._recent
        tracks = tracker.outcome(await self._tracker.ask(request))
        if isinstance(tracks, Problem):
            raise InvalidInputError(tracks.cause)
        self._recent.append(tracks)
        self._beliefs.keep_only(track.number for track in tracks.tracks)
        return tracks

    async def _look_at_laser_tracks(self, frame: Frame, pixels: Rgb) -> None:
        try:
            camera = self._rig.camera(frame.stamp_ns, pixels.shape[1], pixels.shape[0])
        except InvalidInputError as error:
            self._intake.unused(frame, "uncalibrated", f"{error}, so tracks get no names")
            return
        usable = (tracks for tracks in self._recent if tracks.frame == camera.frame)
        nearest = min(usable, key=lambda tracks: abs(tracks.stamp_ns - frame.stamp_ns), default=None)
        if nearest is None or abs(frame.stamp_ns - nearest.stamp_ns) > _FARTHEST_PREDICTION_NS:
            fault = "no scan lies within 0.5 s of its stamp: the laser has stopped, or their clocks differ"
            self._intake.unused(frame, "unpaired", fault if self._recent else "")
            return
        seconds = (frame.stamp_ns - nearest.stamp_ns) / 1e9
        views = camera.views(
            [track.motion.position_after(seconds) for track in nearest.tracks if track.motion]
        )
        await self._look(frame, pixels, nearest.tracks, views)

    async def _track_in_image(self, frame: Frame, pixels: Rgb) -> Tracks | None:
        if not self._backends.detector:
            self._intake.unused(
                frame, "unavailable", "there is no laser, and this gateway runs without a detector"
            )
            return Blind(frame.stamp_ns, IMAGE_FRAME, ())
        request = detector_pb2.DetectStreamRequest(
            color=frame.to_proto(), restart=self._has_moved(frame.stamp_ns)
        )
        found = detector.outcome(await self._detector.ask(request))
        if isinstance(found, Problem):
            raise InvalidInputError(found.cause)
        if self._rig.has_laser:
            # A laser started during the call, and the tracker is now its.
            return None
        if found.blind:
            self._recent.clear()
            self._intake.used(frame)
            return Blind(frame.stamp_ns, IMAGE_FRAME, ())
        tracks = await self._track(
            ImageBoxes(frame.stamp_ns, [each.box for each in found.people], frame.sensor)
        )
        views = views_of_boxes(
            [track.box for track in tracks.tracks if track.box], pixels.shape[1], pixels.shape[0]
        )
        await self._look(frame, pixels, tracks.tracks, views)
        return replace(
            tracks, tracks=tuple(track for track, view in zip(tracks.tracks, views, strict=True) if view)
        )

    def _has_moved(self, stamp_ns: int) -> bool:
        pose = self._rig.poses.at(stamp_ns)
        if pose is None:
            return False
        self._background_pose = self._background_pose or pose.base
        change = self._background_pose.inverse() @ pose.base
        if math.hypot(change.x, change.y) <= _STILL_METRES and abs(change.yaw) <= _STILL_RADIANS:
            return False
        self._background_pose = pose.base
        return True

    async def _look(
        self, frame: Frame, pixels: Rgb, tracks: Sequence[Track], views: Sequence[View | None]
    ) -> None:
        """Note each track's box, and ask who the clearly seen ones are."""
        in_view = [(track, view) for track, view in zip(tracks, views, strict=True) if view]
        self._boxes, self._image_stamp_ns = (
            {track.number: view.box for track, view in in_view},
            frame.stamp_ns,
        )
        wanted = {
            track.number: view
            for track, view in in_view
            if track.seen and view.is_clear and self._beliefs.wants_crop(track.number, frame.stamp_ns)
        }
        if wanted and self._backends.identity:
            is_live = self._intake.mode is Mode.LIVE
            crops = [view.crop(pixels) for view in wanted.values()]
            try:
                answers = await self._backends.identify(crops, _LIVE_IDENTIFY_TIMEOUT_S if is_live else None)
            except UnavailableError as error:
                # A replay that went on without names would not be the same every time.
                if not is_live:
                    raise
                self._intake.unused(frame, "unavailable", f"{error}, so tracks get no new names")
                return
            for (number, view), answer in zip(wanted.items(), answers, strict=True):
                self._beliefs.vote(number, frame.stamp_ns, answer, view.visible)
        self._intake.used(frame)
