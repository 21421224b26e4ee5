"""Tracks people in the pixels of an uncalibrated camera.

The detector is costly, so it searches only some of a colour camera's frames. In the frames between, optical
flow moves the boxes, and the tracker is not asked.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

import cv2

from whowhere.geometry import Box
from whowhere.images import Pixels
from whowhere.readings import Frame
from whowhere.results import Detection, Track, Tracks
from whowhere.results.detections import LIKELY
from whowhere.results.identifications import Signature
from whowhere.tracker import ImageBoxes
from whowhere_services.common.orientation import QuarterTurns
from whowhere_services.common.person_view import cut_edges
from whowhere_services.gateway.backends.tracker import TrackerSession
from whowhere_services.gateway.cameras.box_flow import follow_boxes
from whowhere_services.gateway.cameras.camera_motion import CameraMotionEstimator
from whowhere_services.gateway.track_continuity import Epoch
from whowhere_services.runtime.decoding import in_thread

# The flow is found in a grey image whose longer side has at most this many pixels.
_GREY_SIDE_PX = 480


class PixelTracking:
    """Keeps one uncalibrated camera's tracks. All boxes are in the pixels of the frame turned upright.

    A colour frame is first given to `follow`. Then, if the detector has searched it, it is given to `track`.
    """

    def __init__(self, tracker: TrackerSession, period_s: float) -> None:
        self.period_ns = round(period_s * 1e9)
        """The least time between two searched frames."""
        self._tracker = tracker
        self._camera_motion = CameraMotionEstimator()
        self._grey: Pixels | None = None
        self._size = 0, 0
        self._answer: Tracks | None = None
        """The tracker's answer to the last searched frame."""
        self._shown: Sequence[Track] = ()
        """The tracks of that answer that results show. Each has its box in the newest frame."""

    @property
    def boxes(self) -> dict[int, Box]:
        """The box of each track that results show, in the newest frame."""
        return {track.number: track.box for track in self._shown if track.box}

    @property
    def seen_boxes(self) -> dict[int, Box]:
        """Those of `boxes` that were found in the last searched frame, and have been followed ever since."""
        return {track.number: track.box for track in self._shown if track.seen and track.box}

    def is_due(self, frame: Frame, epoch: Epoch) -> bool:
        """Say whether the detector must search a frame, whatever the optical flow finds."""
        return not (
            self._answer
            and self.is_current(epoch)
            and 0 < frame.stamp_ns - self._answer.stamp_ns < self.period_ns
        )

    async def follow(self, frame: Frame, turns: QuarterTurns, epoch: Epoch) -> Tracks | None:
        """Move the tracks to a colour frame. Returns them, or None if the frame has to be searched.

        That is so if the frame cannot be compared with the last one, or if every person in it is lost.
        """
        size = turns.size(*frame.image.size())
        before = self._grey if size == self._size and self.is_current(epoch) else None
        seen = self.seen_boxes
        work = partial(_grey_and_followed_boxes, frame, turns, before, seen)
        self._grey, followed = await in_thread(frame.image.pixel_count(), work)
        self._size = size
        if before is None or not self.is_current(epoch):
            self.forget()
        moved = (
            replace(each, seen=each.number in followed, box=followed.get(each.number, each.box))
            for each in self._shown
        )
        self._shown = _cut_to_image(moved, *size)
        if not self._answer or (seen and not followed):
            return None
        return Tracks(frame.stamp_ns, self._answer.frame, tuple(self._shown), faults=self._answer.faults)

    async def track(
        self,
        frame: Frame,
        turns: QuarterTurns,
        people: Sequence[Detection],
        signatures: Sequence[Signature | None],
        epoch: Epoch,
        *,
        has_scores: bool,
        was_followed: bool,
    ) -> Tracks:
        """Give a searched frame's people to the tracker, and return the tracks that results should show."""
        size = turns.size(*frame.image.size())
        scores = [each.score for each in people] if has_scores else []
        reading = ImageBoxes(frame.stamp_ns, [each.box for each in people], frame.sensor, scores, signatures)
        if was_followed and self._grey is not None:
            likely = [each.box for each in people if each.score >= LIKELY]
            estimate = partial(self._camera_motion.update, self._grey, size, likely)
            reading = replace(
                reading,
                camera_motion=await in_thread(self._grey.size, estimate),
                followed=self.seen_boxes,
            )
        self._answer = await self._tracker.track(reading, epoch)
        self._shown = [each for each in _cut_to_image(self._answer.tracks, *size) if _is_shown(each, *size)]
        return replace(self._answer, tracks=tuple(self._shown))

    def forget(self) -> None:
        """Have the next frame searched, because this one has shown nothing."""
        self._answer, self._shown = None, ()

    def is_current(self, epoch: Epoch) -> bool:
        """Say whether the tracks have neither restarted nor been updated by another sensor since."""
        return self._answer is self._tracker.latest and epoch == self._tracker.epoch


def _grey_and_followed_boxes(
    frame: Frame, turns: QuarterTurns, before: Pixels | None, boxes: dict[int, Box]
) -> tuple[Pixels, dict[int, Box]]:
    """Decode a frame to a small grey image, and follow the boxes of the grey image `before` into it."""
    width, height = frame.image.size()
    scale = min(_GREY_SIDE_PX / max(width, height), 1)
    size = max(round(width * scale), 1), max(round(height * scale), 1)
    grey = cv2.cvtColor(frame.pixels(size[0] * size[1]), cv2.COLOR_RGB2GRAY)
    grey = turns.pixels(cv2.resize(grey, size, interpolation=cv2.INTER_AREA))
    return grey, {} if before is None else follow_boxes(before, grey, boxes, scale)


def _cut_to_image(tracks: Iterable[Track], width: int, height: int) -> list[Track]:
    """Return the tracks that have at least a pixel in the image, with their boxes cut to it."""
    image = Box(0, 0, width, height)
    cut = (replace(track, box=track.box.intersection(image)) for track in tracks if track.box)
    return [track for track in cut if track.box and min(track.box.width, track.box.height) >= 1]


def _is_shown(track: Track, width: int, height: int) -> bool:
    """Say whether results should list a track that the tracker has given.

    The tracker keeps a hidden person's track for seconds, so as to find them again. Its box is soon wrong,
    though, and one that was lost at the side of the image belongs to somebody who has walked out of it.
    """
    assert track.box, "a track in pixels has a box"
    _, _, is_at_side = cut_edges(track.box, width, height)
    return track.probability >= LIKELY and (track.seen or not is_at_side)
