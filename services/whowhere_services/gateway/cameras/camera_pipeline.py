"""What happens to one camera's frames: people are detected and tracked, and tracks get boxes and names.

If a camera is mounted on its side or upside down, all work here is done in the image turned upright. Only the
boxes that go into results are turned back.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from whowhere.errors import InvalidInputError
from whowhere.faults import FaultCode
from whowhere.geometry import Box, Transform
from whowhere.readings import IMAGE_FRAME, Frame, SensorKind
from whowhere.results import Detection, Detections, Tracks
from whowhere.results.detections import LIKELY
from whowhere.results.identifications import Signature
from whowhere.tracker import Observations
from whowhere_services.common.camera_model import CameraModel
from whowhere_services.common.checks import Finding, code_of
from whowhere_services.common.checks.calibrations import impossible_mount
from whowhere_services.common.checks.clocks import WINDOW_NS, skew_finding
from whowhere_services.common.orientation import QuarterTurns
from whowhere_services.common.person_view import views_of_boxes
from whowhere_services.common.pose_history import OdometryOrigin
from whowhere_services.common.reading_validator import ReadingValidator
from whowhere_services.common.rig import Rig
from whowhere_services.gateway.backends.tracker import FARTHEST_PREDICTION_NS, TrackerSession
from whowhere_services.gateway.cameras.alignment_guard import AlignmentGuard
from whowhere_services.gateway.cameras.crop_identifier import CropIdentifier, IdentifiedCrop
from whowhere_services.gateway.cameras.decoded_once import DecodedOnce
from whowhere_services.gateway.cameras.detection_schedule import DetectionSchedule
from whowhere_services.gateway.cameras.leading_camera import Placement
from whowhere_services.gateway.cameras.person_finder import PersonFinder
from whowhere_services.gateway.cameras.pixel_tracking import PixelTracking
from whowhere_services.gateway.cameras.track_boxes import (
    BoxPredictor,
    FrameBoxes,
    Views,
    boxes_of,
    project_tracks,
)
from whowhere_services.gateway.track_continuity import Epoch
from whowhere_services.gateway.track_update import TrackUpdate
from whowhere_services.runtime import metrics

# Detections down to this score go to the tracker. A weak one starts no track, but keeps one alive.
_LEAST_SCORE = 0.25
_MOST_DETECTIONS = 100


class _Found(NamedTuple):
    """The people in one frame, and the crops of those that were identified, by their index in `people`."""

    people: Sequence[Detection]
    crops: Mapping[int, IdentifiedCrop]

    @property
    def signatures(self) -> list[Signature | None]:
        return [self.crops[k].answer.signature if k in self.crops else None for k in range(len(self.people))]


def service_unavailable(text: str) -> Finding:
    """Describe a reading that was not used in full because a service could not be asked."""
    return Finding(FaultCode.SERVICE_UNAVAILABLE, text)


class CameraPipeline:
    """Processes the frames of one sensor, while that is the primary one of its camera.

    Both of its entry points take `clock_jumps`, the validator's count from before the frame's turn came.
    """

    def __init__(
        self,
        rig: Rig,
        validator: ReadingValidator,
        schedule: DetectionSchedule,
        finder: PersonFinder,
        identifier: CropIdentifier,
        tracker: TrackerSession,
        alignment: AlignmentGuard,
        in_pixels: PixelTracking,
    ) -> None:
        self.last_color_frame: Frame | None = None
        self.last_sight_ns: int | None = None
        """The stamp of the last frame in which the detector would have found people, had there been any."""
        self._rig, self._validator, self._schedule = rig, validator, schedule
        self._finder, self._identifier, self._tracker = finder, identifier, tracker
        self._alignment, self._in_pixels = alignment, in_pixels
        self._boxes: FrameBoxes | None = None
        self._predictor = BoxPredictor()

    async def fuse_with_laser(self, frame: Frame, clock_jumps: int) -> None:
        """Confirm the lasers' tracks, add people whom the lasers miss, and identify them all.

        Several cameras with no laser work in the same way, on the tracks that they keep up together.
        """
        try:
            as_mounted = self._camera_model(frame)
        except InvalidInputError as error:
            self._keep_boxes(frame, None)
            self._validator.note_dropped(frame, "uncalibrated", Finding(code_of(error), str(error)))
            return
        camera = as_mounted.turned(turns := self._turns(frame))
        epoch = Epoch(clock_jumps, camera.frame_id, camera.origin)
        if not (tracks := self._tracker.tracks_near(frame.stamp_ns, epoch)):
            self._validator.note_dropped(frame, "unpaired", self._skew_from_laser(frame))
            return
        projected = project_tracks(tracks, camera, frame.stamp_ns)
        expected = self._predictor.from_views(projected, camera)
        height, has_laser = camera.intrinsics.height, not self._validator.lasers_are_silent()
        must_pause = has_laser and self._finder.detector.is_overloaded
        if must_pause or not self._schedule.should_detect(
            frame, tracks, projected, height, has_laser=has_laser
        ):
            metrics.DROPS.labels(frame.kind, "detector_busy" if must_pause else "not_needed").inc()
            self._keep_boxes(frame, None if self._alignment.is_misaligned else expected)
            self._note_use(frame)
            return
        stream_id = self._tracker.stream_id
        detections = None
        if camera.is_upright:
            detections = await self._detect(frame, as_mounted, turns, self._schedule.period_ns)
        if not self._alignment.admits(frame, camera, detections, epoch):
            self._keep_boxes(frame, None)
            return
        found = (
            await self._describe(frame, detections, expected) if detections and not detections.blind else None
        )
        if stream_id != self._tracker.stream_id or self._is_late(frame, epoch):
            self._validator.note_dropped(frame, "late")
            return
        if found:
            if not self._validator.may_miss_people(frame):
                self.last_sight_ns = frame.stamp_ns
            tracks = await self._track_on_floor(frame, camera, found, epoch)
            views = self._add_evidence(frame, found, tracks)
            self._predictor.note_detections(projected, views)
        else:
            # As in the paper, each crop is then cut where the laser says that the person stands.
            seen = (track.number for track in tracks.tracks if track.seen and track.number in projected)
            views = {number: projected[number] for number in seen if projected[number].is_clear}
            await self._identifier.identify_tracks(frame, turns, views)
        self._alignment.note_described(views)
        self._keep_boxes(frame, self._predictor.from_views(projected, camera) | boxes_of(views))
        self._note_use(frame)

    async def track_without_laser(self, frame: Frame, clock_jumps: int) -> TrackUpdate | None:
        """Track people from this camera alone: in metres if it is calibrated, and otherwise in pixels."""
        as_mounted, turns = None, self._turns(frame)
        if not self._finder.subtracts_background:
            # The validator has already reported any fault in the calibration.
            with suppress(InvalidInputError):
                as_mounted = self._camera_model(frame)
        camera = as_mounted and as_mounted.turned(turns)
        frame_id, origin = (camera.frame_id, camera.origin) if camera else (IMAGE_FRAME, OdometryOrigin())
        epoch = Epoch(clock_jumps, frame_id, origin)
        has_scores = not self._finder.subtracts_background
        uses_flow = not camera and has_scores and frame.kind is SensorKind.COLOR
        # The optical flow and the crops share the pixels. Flow alone needs few, which are faster to decode.
        decoded = DecodedOnce.of(frame)
        if uses_flow:
            is_due = self._in_pixels.is_due(frame, epoch)
            may_crop = is_due or self._identifier.undecided(frame, self._in_pixels.seen_boxes)
            followed = await self._in_pixels.follow(decoded if may_crop else frame, turns, epoch)
            if followed and not is_due:
                return await self._use_followed(decoded, turns, followed, epoch)
        period_ns = self._in_pixels.period_ns if uses_flow else 0
        detections = await self._detect(frame, as_mounted, turns, period_ns, high_resolution=uses_flow)
        found = None
        if detections and not detections.blind:
            expected = self._expected_boxes(frame, camera, epoch) | (
                self._in_pixels.boxes if uses_flow else {}
            )
            found = await self._describe(decoded, detections, expected)
        # A laser may have started during the calls, and then it drives the tracks.
        if not self._validator.lasers_are_silent() or self._tracker.is_stale(epoch):
            return None
        if found is None:
            self._in_pixels.forget()
            if detections and self._finder.subtracts_background:
                self._tracker.restart_tracks()
            self._keep_boxes(frame, None)
            self._note_use(frame)
            return TrackUpdate.blind(frame.stamp_ns, frame_id)
        if camera:
            tracks = await self._track_on_floor(frame, camera, found, epoch)
        else:
            tracks = await self._in_pixels.track(
                frame,
                turns,
                found.people,
                found.signatures,
                epoch,
                has_scores=has_scores,
                was_followed=uses_flow,
            )
        views = self._add_evidence(frame, found, tracks)
        # A laser that starts later takes these tracks over, and may then show that the camera is misaligned.
        self._alignment.note_described(views)
        boxes = self._predictor.from_tracks(tracks, camera, frame.stamp_ns)
        return self._update_without_laser(frame, tracks, boxes | boxes_of(views) if camera else boxes, camera)

    def placement(self, frame: Frame) -> Placement:
        """Say where this camera can place the people in a frame. This raises if the frame is damaged."""
        # A damaged frame must not pass for a lost calibration, which would end every track.
        frame.image.size()
        if not self._finder.subtracts_background:
            with suppress(InvalidInputError):
                self._camera_model(frame)
                return (
                    Placement.ON_THE_FLOOR
                    if self._rig.calibration_of(frame).mount
                    else Placement.IN_OWN_FRAME
                )
        return Placement.IN_PIXELS

    def leave_out(self, frame: Frame) -> None:
        """Keep a frame only for watchers, because its people cannot be joined with the leading camera's."""
        self._keep_boxes(frame, None)
        self._validator.note_dropped(frame, "uncalibrated")

    def boxes_near(self, stamp_ns: int) -> tuple[int, Mapping[int, Box]] | None:
        """Return the last frame's stamp and each track's box in it, if that frame is near to this stamp."""
        kept = self._boxes
        if kept is None or kept.stream_id != self._tracker.stream_id:
            return None
        return (
            (kept.stamp_ns, kept.boxes) if abs(stamp_ns - kept.stamp_ns) <= FARTHEST_PREDICTION_NS else None
        )

    async def _use_followed(
        self, frame: Frame, turns: QuarterTurns, followed: Tracks, epoch: Epoch
    ) -> TrackUpdate | None:
        """Return the update for a frame that is not searched, because optical flow has moved the tracks."""
        metrics.DROPS.labels(frame.kind, "not_needed").inc()
        # Somebody who passes quickly would be gone before enough searched frames had given a verdict.
        await self._identifier.identify_undecided(frame, turns, self._in_pixels.seen_boxes)
        if not self._validator.lasers_are_silent() or not self._in_pixels.is_current(epoch):
            return None
        return self._update_without_laser(frame, followed, self._in_pixels.boxes, None)

    def _update_without_laser(
        self, frame: Frame, tracks: Tracks, boxes: Mapping[int, Box], camera: CameraModel | None
    ) -> TrackUpdate:
        """Keep the tracks' boxes, and return the update. It is blind if finding nobody proves nothing."""
        self._keep_boxes(frame, boxes, are_the_tracks=not camera)
        self._note_use(frame)
        may_miss_people = self._validator.may_miss_people(frame) or (camera and not camera.is_upright)
        if may_miss_people and not tracks.tracks:
            return TrackUpdate.blind(frame.stamp_ns, tracks.frame)
        return TrackUpdate(tracks)

    def _camera_model(self, frame: Frame) -> CameraModel:
        return self._rig.camera_model(self._rig.calibration_of(frame), frame.stamp_ns, *frame.image.size())

    def _turns(self, frame: Frame) -> QuarterTurns:
        return _turns_of(None if self._finder.subtracts_background else self._rig.calibration_of(frame).mount)

    async def _detect(
        self,
        frame: Frame,
        camera: CameraModel | None,
        turns: QuarterTurns,
        period_ns: int | None,
        *,
        high_resolution: bool = False,
    ) -> Detections | None:
        found = await self._finder.find(frame, camera, period_ns, high_resolution=high_resolution)
        return turns.detections(found, *frame.image.size()) if found and turns else found

    def _is_late(self, frame: Frame, epoch: Epoch) -> bool:
        """Say whether the lasers' tracks have moved on too far while the detector was working."""
        latest = self._tracker.latest
        return (
            not latest or epoch != self._tracker.epoch or abs(latest.stamp_ns - frame.stamp_ns) >= WINDOW_NS
        )

    def _skew_from_laser(self, frame: Frame) -> Finding | None:
        skew_ns = frame.stamp_ns - self._tracker.latest.stamp_ns if self._tracker.latest else 0
        is_skewed = abs(skew_ns) > FARTHEST_PREDICTION_NS and not self._validator.has_faulty_laser()
        leader = self._validator.lasers_are_silent() and self._validator.leading_camera
        return skew_finding(skew_ns, leader or "the laser's last scan") if is_skewed else None

    def _expected_boxes(self, frame: Frame, camera: CameraModel | None, epoch: Epoch) -> dict[int, Box]:
        """Return the boxes in which the tracks are expected in a frame, while this camera drives them."""
        tracks = self._tracker.tracks_near(frame.stamp_ns, epoch)
        return self._predictor.from_tracks(tracks, camera, frame.stamp_ns) if tracks else {}

    async def _describe(self, frame: Frame, detections: Detections, expected: Mapping[int, Box]) -> _Found:
        """Choose the detections that go to the tracker, and identify those that need it."""
        best = detections.people[:_MOST_DETECTIONS]
        if self._finder.subtracts_background:
            # Background subtraction has judged its boxes already, and its scores are not probabilities.
            people = [replace(each, score=LIKELY) for each in best]
        else:
            people = [each for each in best if each.score >= _LEAST_SCORE]
        return _Found(
            people, await self._identifier.identify_detections(frame, self._turns(frame), people, expected)
        )

    async def _track_on_floor(self, frame: Frame, camera: CameraModel, found: _Found, epoch: Epoch) -> Tracks:
        """Give the people to the tracker as positions in metres."""
        # Depth or heat alone misses too many people to show that a place is empty, and so does a dark image.
        proves_absence = frame.kind is SensorKind.COLOR and not self._validator.may_miss_people(frame)
        coverage = camera.coverage() if proves_absence else None
        observed = [
            replace(camera.observation(person), signature=signature)
            for person, signature in zip(found.people, found.signatures, strict=True)
        ]
        return await self._tracker.track(
            Observations(frame.stamp_ns, camera.frame_id, observed, frame.sensor, coverage, camera.map), epoch
        )

    def _add_evidence(self, frame: Frame, found: _Found, tracks: Tracks) -> Views:
        """Make each crop evidence about the track that took its detection. Returns those tracks' views."""
        matches = list(zip(tracks.matches, found.people, strict=True))
        matched = {number: each.box for number, each in matches if number}
        # People who have no track yet can still hide those who have.
        occluders = [each.box for number, each in matches if not number and each.score >= LIKELY]
        size = self._turns(frame).size(*frame.image.size())
        all_views = views_of_boxes([*matched.values(), *occluders], *size)
        views = {number: view for number, view in zip(matched, all_views, strict=False) if view}
        crops = {tracks.matches[index]: crop for index, crop in found.crops.items()}
        self._identifier.add_evidence(frame, crops, views)
        return views

    def _keep_boxes(
        self, frame: Frame, boxes: Mapping[int, Box] | None, *, are_the_tracks: bool = False
    ) -> None:
        """Keep a frame's boxes for the next results, or with None, note that the frame gave none.

        Results have boxes only in the colour image, unless the boxes are all that is known of the tracks.
        """
        if frame.kind is SensorKind.COLOR:
            self.last_color_frame = frame
        elif not are_the_tracks:
            return
        if boxes and (turns := self._turns(frame)):
            size = turns.size(*frame.image.size())
            boxes = {number: turns.back.box(box, *size) for number, box in boxes.items()}
        self._boxes = None if boxes is None else FrameBoxes(self._tracker.stream_id, frame.stamp_ns, boxes)

    def _note_use(self, frame: Frame) -> None:
        """Tell the validator whether a failure of another service kept this frame from full use."""
        finder = self._finder
        if finder.failure and not self._rig.lasers:
            finding = service_unavailable(f"there is no laser, and {finder.failure}")
            self._validator.note_dropped(frame, "unavailable", finding)
        elif self._identifier.failure:
            finding = service_unavailable(f"{self._identifier.failure}, so tracks get no new names")
            self._validator.note_dropped(frame, "unavailable", finding)
        elif finder.failure and finder.detector.is_configured:
            finding = service_unavailable(f"{finder.failure}, so only the laser finds people")
            self._validator.note_used(frame, finding)
        else:
            self._validator.note_used(frame)


@lru_cache(maxsize=256)
def _turns_of(mount: Transform | None) -> QuarterTurns:
    return QuarterTurns.of(None if mount and impossible_mount(mount) else mount)
