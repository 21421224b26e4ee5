"""Reads samples from an unlabelled recording, and labels them with the laser's confirmed tracks."""

import bisect
import uuid
from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter

import numpy as np

from whowhere.errors import InvalidInputError
from whowhere.gateway import GatewayClient
from whowhere.geometry import Box
from whowhere.images import Pixels
from whowhere.readings import CAMERAS, Frame, SensorKind
from whowhere.results import Mode, People, Problem, Track
from whowhere_services.common.camera_model import CameraModel
from whowhere_services.common.rig import Rig
from whowhere_services.detector.baselines.multiclassifier.framing import WHOLE_VIEW, checked_view
from whowhere_tools.output.terminal import say, with_progress
from whowhere_tools.sources.playback import Playback
from whowhere_tools.sources.recording import Recording, without_problems
from whowhere_training.multiclassifier.datasets import DetectorScore
from whowhere_training.multiclassifier.samples import Sample

# Images make one sample only if their stamps are closer together than this.
_MAX_STAMP_SPREAD_NS = 100_000_000
# An image gets no label if the nearest scan is further from it in time.
_MAX_SCAN_GAP_NS = 200_000_000
# A track is confirmed some time after its person appears, so the tracks of this much later are checked too.
_LOOK_AHEAD_NS = 1_000_000_000
# An image shows somebody if at least this share of a tracked body is in it.
_MIN_VISIBLE_SHARE = 0.3
# The views of cameras that are mounted apart agree at only one distance. They are aligned at this one.
_REGISTERED_AT_M = 3.0

Report = Callable[[Problem], None]


def laser_tracks(gateway: GatewayClient, recording: Recording, report: Report) -> list[People]:
    """Replay the recording through the gateway, and return its results in the order of their stamps.

    No images are sent, so the labels are independent of the cameras.
    """
    # Problems are ignored here, because `recording_samples` reads the recording again and reports them.
    readings = (
        each for each in without_problems(recording.readings(), lambda _: None) if each.kind not in CAMERAS
    )
    outcomes = gateway.stream(f"train-{uuid.uuid4().hex[:8]}", readings, Mode.REPLAY)
    results = with_progress(without_problems(outcomes, report), "tracking", recording.result_count)
    return sorted((result for result in results if not result.blind), key=attrgetter("stamp_ns"))


def recording_samples(
    name: str,
    recording: Recording,
    tracks: Sequence[People],
    kinds: Sequence[SensorKind],
    period_s: float,
    score: DetectorScore | None,
    report: Report,
) -> Iterator[Sample]:
    """Yield up to one sample in each `period_s`, leaving out those whose label is in doubt.

    A sample shows somebody if a person is in the view of the first camera in `kinds`.
    """
    playback, counts = Playback(recording.readings(), report), dict.fromkeys((True, False, None), 0)
    moments = _moments(playback, kinds, period_s)
    for stamp_ns, pixels in with_progress(moments, "reading", round(recording.seconds / period_s)):
        camera = _camera_model(playback.rig, kinds[0], stamp_ns, pixels)
        present = _label(camera, stamp_ns, tracks)
        counts[present] += 1
        if present is not None:
            view = WHOLE_VIEW
            if SensorKind.THERMAL in kinds[1:]:
                view = _view_of(_camera_model(playback.rig, SensorKind.THERMAL, stamp_ns, pixels), camera)
            found = score(pixels, playback.rig.cameras.values()) if score else None
            yield Sample(f"{name} at {stamp_ns} ns", name, present, pixels, view, found)
    if not any(counts.values()):
        raise InvalidInputError(
            f"{name} has no {' and '.join(map(str, kinds))} frames within 0.1 s of each other"
        )
    say(
        f"{name}: the laser saw somebody in {counts[True]} frames and nobody in {counts[False]}; "
        f"{counts[None]} were in doubt."
    )


def _camera_model(rig: Rig, kind: SensorKind, stamp_ns: int, pixels: dict[SensorKind, Pixels]) -> CameraModel:
    calibration, (height, width) = rig.camera_of_kind(kind), pixels[kind].shape[:2]
    assert calibration, "a camera that has sent a frame is in the rig"
    return rig.camera_model(calibration, stamp_ns, width, height)


def _moments(
    playback: Playback, kinds: Sequence[SensorKind], period_s: float
) -> Iterator[tuple[int, dict[SensorKind, Pixels]]]:
    """Yield, once in each period, a stamp and the images of all the cameras that were taken together."""
    latest: dict[SensorKind, Frame] = {}
    last_slot = None
    for moment in playback.moments:
        latest |= {each.kind: each for each in moment if isinstance(each, Frame) and each.kind in kinds}
        stamps = [latest[kind].stamp_ns for kind in kinds if kind in latest]
        if len(stamps) < len(kinds) or max(stamps) - min(stamps) >= _MAX_STAMP_SPREAD_NS:
            continue
        if (slot := stamps[0] // round(period_s * 1e9)) != last_slot:
            last_slot = slot
            pixels = {kind: own for kind in kinds if (own := playback.pixels(latest[kind])) is not None}
            if len(pixels) == len(kinds):
                yield stamps[0], pixels


def _label(camera: CameraModel, stamp_ns: int, results: Sequence[People]) -> bool | None:
    """Return whether somebody is in the camera's view, or None if the laser cannot tell.

    It cannot tell if there is no scan near that time, if only a little of a body is in view, or if a track in
    view is not seen at present or is confirmed only later.
    """
    now, soon = _nearest(results, stamp_ns), _nearest(results, stamp_ns + _LOOK_AHEAD_NS)
    if (
        not now
        or not soon
        or abs(now.stamp_ns - stamp_ns) > _MAX_SCAN_GAP_NS
        or {now.frame, soon.frame} != {camera.frame_id}
    ):
        return None

    def visible(result: People, wanted: Callable[[Track], bool]) -> list[float]:
        motions = [person.track.motion for person in result.people if wanted(person.track)]
        positions = [
            motion.position_after((stamp_ns - result.stamp_ns) / 1e9) for motion in motions if motion
        ]
        return [view.visible for view in camera.views(positions) if view]

    if any(share >= _MIN_VISIBLE_SHARE for share in visible(now, attrgetter("seen"))):
        return True
    numbers = {person.track.number for person in now.people}
    in_doubt = visible(now, lambda _: True) or visible(soon, lambda track: track.number not in numbers)
    return None if in_doubt else False


def _nearest(results: Sequence[People], stamp_ns: int) -> People | None:
    after = bisect.bisect(results, stamp_ns, key=attrgetter("stamp_ns"))
    return min(
        results[max(after - 1, 0) : after + 1], key=lambda each: abs(each.stamp_ns - stamp_ns), default=None
    )


def _view_of(thermal: CameraModel, camera: CameraModel) -> Box:
    """Return the box that the thermal sensor's view covers, in shares of the camera's width and height."""
    corners = thermal.intrinsics.rays(
        np.array([(0.0, 0.0), (thermal.intrinsics.width, thermal.intrinsics.height)])
    )
    optical = (camera.mount.inverse() @ thermal.mount).apply(_REGISTERED_AT_M * corners)
    if optical[:, 2].min() <= 0:
        raise InvalidInputError(
            "the thermal sensor looks away from the camera; leave it out with --thermal none"
        )
    shares = camera.intrinsics.project(optical) / (camera.intrinsics.width, camera.intrinsics.height)
    return checked_view(Box(*shares.min(axis=0).tolist(), *shares.max(axis=0).tolist()))
