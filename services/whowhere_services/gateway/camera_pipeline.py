"""What is done with a frame: its people go to the tracker, and each track gets its box."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from whowhere.errors import InvalidInputError
from whowhere.geometry import Box
from whowhere.readings import IMAGE_FRAME, Frame, SensorKind
from whowhere.results import Detections, Tracks
from whowhere.results.detections import LIKELY
from whowhere.tracker import ImageBoxes, Observations
from whowhere_services.common.camera_model import CameraModel
from whowhere_services.common.checks import Finding, code_of
from whowhere_services.common.checks.calibrations import impossible_mount
from whowhere_services.common.checks.clocks import WINDOW_NS, skew_finding
from whowhere_services.common.orientation import QuarterTurns
from whowhere_services.common.person_view import PersonView, views_of_boxes
from whowhere_services.common.pose_history import OdometryOrigin
from whowhere_services.common.reading_validator import ReadingValidator
from whowhere_services.gateway import detection_schedule
from whowhere_services.gateway.backends.channels import Backends, unavailable
from whowhere_services.gateway.backends.detector import DetectorSession
from whowhere_services.gateway.backends.identity import IdentitySession
from whowhere_services.gateway.backends.tracker import FARTHEST_PREDICTION_NS, Blind, TrackerSession
from whowhere_services.gateway.track_continuity import Epoch
from whowhere_services.runtime import metrics

# Weak detections start no track, but keep one alive.
_LEAST_SCORE = 0.25
_MOST_DETECTIONS = 100


class CameraPipeline:
    def __init__(self, intake: ReadingValidator, backends: Backends, following: TrackerSession) -> None:
        self._intake, self._rig, self._backends, self._following = intake, intake.rig, backends, following
        self.spotting = DetectorSession(intake, backends)
        self.identifying = IdentitySession(intake, backends, following)
        self.color: Frame | None = None
        """The newest colour frame that was dealt with."""
        self._boxes: Mapping[int, Box] = {}
        self._boxes_of: tuple[str, int] | None = None
        self._looked_ns: int | None = None
        self._corrections: dict[int, list[float]] = {}
        """From each track's projected box to the detector's, at the last look."""

    def boxes(self, stamp_ns: int) -> tuple[int | None, Mapping[int, Box]]:
        """The stamp of the frame that a result's boxes are in, and the box of each track."""
        if self._boxes_of:
            stream_id, image_ns = self._boxes_of
            if stream_id == self._following.stream_id and abs(stamp_ns - image_ns) <= FARTHEST_PREDICTION_NS:
                return image_ns, self._boxes
        return None, {}

    async def assist(self, frame: Frame, clock_jumps: int) -> None:
        """Confirm, add to and name the laser's tracks. `clock_jumps` is the count before this frame."""
        try:
            as_mounted = self._camera(frame)
        except InvalidInputError as error:
            self._show(frame, None)
            self._intake.unused(frame, "uncalibrated", Finding(code_of(error), str(error)))
            return
        turns, epoch = self._turns(frame), Epoch(clock_jumps, as_mounted.frame, as_mounted.origin)
        camera = as_mounted.turned(turns)
        if not (tracks := self._following.nearest(frame.stamp_ns, epoch)):
            self._intake.unused(frame, "unpaired", self._why_unpaired(frame))
            return
        projected = _projected(tracks, camera, frame.stamp_ns)
        in_view = [track for track in tracks.tracks if track.number in projected]
        least_px = detection_schedule.NEAR_SHARE * camera.intrinsics.height
        near = [
            t for t in in_view if projected[t.number].shows and projected[t.number].box.height >= least_px
        ]
        since_ns = -1 if self._looked_ns is None else frame.stamp_ns - self._looked_ns
        is_due = detection_schedule.is_due(
            since_ns, near, tracks.doubtful, self._rig.lasers, self._following.naming
        )
        views: Mapping[int, PersonView] = {}
        if is_due:
            self._looked_ns, stream_id = frame.stamp_ns, self._following.stream_id
            found = await self._detect(frame, as_mounted, turns) if camera.is_upright else None
            if stream_id != self._following.stream_id or not self._is_in_time(frame, epoch):
                self._intake.unused(frame, "late")
                return
            if found and not found.blind:
                _, views = await self._observe(frame, camera, found, epoch)
                self._corrections = {
                    number: np.subtract(views[number].box, projected[number].box).tolist()
                    for number in views.keys() & projected.keys()
                }
            else:
                # As in the paper: the crop is cut where the laser says that the person stands.
                views = {
                    t.number: projected[t.number] for t in in_view if t.seen and projected[t.number].is_clear
                }
        else:
            metrics.DROPS.labels(frame.kind, "not_needed").inc()
        moved = {
            number: self._corrected(number, view, camera) for number, view in projected.items() if view.shows
        }
        self._show(frame, moved | {number: view.box for number, view in views.items()})
        if is_due and frame.kind is SensorKind.COLOR:
            await self.identifying.look(frame, turns, views)
        self._note_use(frame)

    async def lead(self, frame: Frame, clock_jumps: int) -> Tracks | None:
        """With no laser at work, each frame gives the tracks: in metres if the camera is calibrated."""
        as_mounted, turns = None, QuarterTurns()
        if not self.spotting.subtracts_background:
            turns = self._turns(frame)
            # The intake has reported any fault of the calibration.
            with suppress(InvalidInputError):
                as_mounted = self._camera(frame)
        found = await self._detect(frame, as_mounted, turns)
        camera = as_mounted and as_mounted.turned(turns)
        epoch = Epoch(
            clock_jumps, *((camera.frame, camera.origin) if camera else (IMAGE_FRAME, OdometryOrigin()))
        )
        # A laser may have started during the call, and the tracker is then its.
        if not self._intake.lasers_are_silent() or self._following.continuity.is_stale(epoch):
            return None
        if found is None or found.blind:
            if found and self.spotting.subtracts_background:
                self._following.continuity.restart()
            self._show(frame, None)
            self._note_use(frame)
            return Blind(frame.stamp_ns, epoch.frame, ())
        if camera:
            tracks, views = await self._observe(frame, camera, found, epoch)
            projected = _projected(tracks, camera, frame.stamp_ns)
            shown = {number: view for number, view in projected.items() if view.shows} | views
        else:
            tracks, shown = await self._track_boxes(frame, turns, found, epoch)
            views = {track.number: shown[track.number] for track in tracks.tracks if track.seen}
        self._show(frame, {number: view.box for number, view in shown.items()}, is_only_picture=not camera)
        if frame.kind is SensorKind.COLOR:
            await self.identifying.look(frame, turns, views)
        self._note_use(frame)
        if not tracks.tracks and (self._intake.may_miss_people(frame) or (camera and not camera.is_upright)):
            return Blind(frame.stamp_ns, epoch.frame, ())
        return tracks

    def _camera(self, frame: Frame) -> CameraModel:
        width, height = frame.image.size()
        return self._rig.camera(frame.stamp_ns, width, height, frame.kind)

    def _turns(self, frame: Frame) -> QuarterTurns:
        mount = self._rig.cameras[frame.kind].mount
        is_sound = mount and not (impossible_mount(mount) or self.spotting.subtracts_background)
        return QuarterTurns.of(mount if is_sound else None)

    async def _detect(
        self, frame: Frame, camera: CameraModel | None, turns: QuarterTurns
    ) -> Detections | None:
        """Return the detector's answer, with its boxes in the turned frame."""
        found = await self.spotting.detect(frame, camera)
        return turns.detections(found, *frame.image.size()) if found and turns else found

    def _is_in_time(self, frame: Frame, epoch: Epoch) -> bool:
        """Live, the laser has gone on while the detector looked."""
        latest, is_same_epoch = self._following.latest, epoch == self._following.continuity.epoch
        return bool(latest and is_same_epoch and abs(latest.stamp_ns - frame.stamp_ns) < WINDOW_NS)

    def _why_unpaired(self, frame: Frame) -> Finding | None:
        skew_ns = frame.stamp_ns - self._following.latest.stamp_ns if self._following.latest else 0
        is_skewed = abs(skew_ns) > FARTHEST_PREDICTION_NS and not self._intake.has_faulty_laser()
        return skew_finding(skew_ns, "the laser's last scan") if is_skewed else None

    async def _track_boxes(
        self, frame: Frame, turns: QuarterTurns, found: Detections, epoch: Epoch
    ) -> tuple[Tracks, dict[int, PersonView]]:
        """Track in pixels. Returns the tracks that are in the image, and their views."""
        # Background subtraction has judged its boxes already, and its scores are no probabilities.
        least_score = 0 if self.spotting.subtracts_background else LIKELY
        boxes = [each.box for each in found.people[:_MOST_DETECTIONS] if each.score >= least_score]
        tracks = await self._following.track(ImageBoxes(frame.stamp_ns, boxes, frame.sensor), epoch)
        size = turns.size(*frame.image.size())
        boxed = views_of_boxes([track.box for track in tracks.tracks if track.box], *size)
        shown = {track.number: view for track, view in zip(tracks.tracks, boxed, strict=True) if view}
        return replace(tracks, tracks=tuple(track for track in tracks.tracks if track.number in shown)), shown

    async def _observe(
        self, frame: Frame, camera: CameraModel, found: Detections, epoch: Epoch
    ) -> tuple[Tracks, dict[int, PersonView]]:
        people = [each for each in found.people[:_MOST_DETECTIONS] if each.score >= _LEAST_SCORE]
        # Depth or heat alone misses too many people to rule anybody out, and so does a dark colour frame.
        rules_out = frame.kind is SensorKind.COLOR and not self._intake.may_miss_people(frame)
        coverage = camera.coverage() if rules_out else None
        observed = [camera.observation(each) for each in people]
        tracks = await self._following.track(
            Observations(frame.stamp_ns, camera.frame, observed, frame.sensor, coverage, camera.map), epoch
        )
        taken = {number: each.box for number, each in zip(tracks.matches, people, strict=True) if number}
        others = [
            each.box for n, each in zip(tracks.matches, people, strict=True) if not n and each.score >= LIKELY
        ]
        views = views_of_boxes([*taken.values(), *others], camera.intrinsics.width, camera.intrinsics.height)
        return tracks, {number: view for number, view in zip(taken, views, strict=False) if view}

    def _corrected(self, number: int, view: PersonView, camera: CameraModel) -> Box:
        box = Box(*np.add(view.box, self._corrections.get(number, 0)).tolist())
        box = box.intersection(Box(0, 0, camera.intrinsics.width, camera.intrinsics.height))
        return box if box.area else view.box

    def _show(self, frame: Frame, boxes: Mapping[int, Box] | None, *, is_only_picture: bool = False) -> None:
        """`boxes` are in the turned frame. Results give them in the frame as the camera sent it."""
        if frame.kind is SensorKind.COLOR:
            self.color = frame
        if boxes and (turns := self._turns(frame)):
            size = turns.size(*frame.image.size())
            boxes = {number: turns.back.box(box, *size) for number, box in boxes.items()}
        if frame.kind is SensorKind.COLOR or is_only_picture:
            self._boxes = boxes or {}
            self._boxes_of = None if boxes is None else (self._following.stream_id, frame.stamp_ns)

    def _note_use(self, frame: Frame) -> None:
        if self.spotting.failure and not self._rig.lasers:
            self._intake.unused(
                frame, "unavailable", unavailable(f"there is no laser, and {self.spotting.failure}")
            )
        elif self.identifying.failure:
            text = f"{self.identifying.failure}, so tracks get no new names"
            self._intake.unused(frame, "unavailable", unavailable(text))
        elif self.spotting.failure and self._backends.detector:
            self._intake.used(frame, unavailable(f"{self.spotting.failure}, so only the laser finds people"))
        else:
            self._intake.used(frame)


def _projected(tracks: Tracks, camera: CameraModel, stamp_ns: int) -> dict[int, PersonView]:
    seconds = (stamp_ns - tracks.stamp_ns) / 1e9
    places = {track.number: track.motion.position_after(seconds) for track in tracks.tracks if track.motion}
    views = camera.views(list(places.values())) if places else []
    return {number: view for number, view in zip(places, views, strict=True) if view}
