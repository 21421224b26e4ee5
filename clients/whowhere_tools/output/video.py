"""The video of a replay."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from whowhere.errors import InvalidInputError, UnavailableError
from whowhere.geometry import Floats, Transform
from whowhere.images import Rgb
from whowhere.readings import Frame, Reading, Scan, SensorKind
from whowhere.results import People
from whowhere_tools.output import drawing
from whowhere_tools.output.file_kinds import VIDEO_MARK
from whowhere_tools.sources.playback import Moment, Playback
from whowhere_tools.sources.recording import Recording

_NO_RETURNS = np.empty((0, 2))
_DISK_FULL = "the video could not be written in full; is the disk full?"


class _Shot(NamedTuple):
    """What the sensors showed when a result was due."""

    stamp_ns: int
    color: Frame | None
    returns: Floats
    robot: Transform


class VideoRenderer:
    """It notes the readings on their way to the gateway, and holds them only until their results are back."""

    def __init__(self, recording: Recording) -> None:
        self._rate = min(max(recording.result_count / max(recording.seconds, 1e-3), 1), 60)
        self._lead = min(recording.kinds, key=list(SensorKind).index)
        # The gateway reports the same problems.
        self._playback = Playback((), report=lambda _: None)
        self._painter = drawing.Painter()
        self._shots: deque[_Shot] = deque()
        self._color: Frame | None = None
        self._returns: dict[str, Floats] = {}
        self._shown = _Shot(0, None, _NO_RETURNS, Transform())
        self._pixels: Rgb | None = None
        self._frames_written = 0

    def observe(self, readings: Iterable[Reading]) -> Iterator[Reading]:
        for reading in readings:
            for moment in self._playback.push(reading):
                self._note(moment)
            yield reading
        for moment in self._playback.drain():
            self._note(moment)

    @contextmanager
    def writing(self, path: Path) -> Iterator[Callable[[People], None]]:
        fourcc = cv2.VideoWriter.fourcc(*"mp4v")
        writer = cv2.VideoWriter(
            str(path.absolute()), cv2.CAP_FFMPEG, fourcc, round(self._rate, 1), drawing.SIZE
        )
        if not writer.isOpened():
            raise InvalidInputError("the video cannot be started; its name must end in .mp4")
        try:
            yield partial(self._add, writer)
        finally:
            writer.release()
        # OpenCV reports no failure to write the index, without which the video does not play.
        if _frame_count(path) < self._frames_written:
            raise UnavailableError(_DISK_FULL)
        with path.open("ab") as file:
            file.write(VIDEO_MARK)

    def _note(self, moment: Moment) -> None:
        for reading in moment:
            if isinstance(reading, Scan):
                self._returns[reading.sensor] = self._playback.returns(reading)[:, :2]
            elif reading.kind is SensorKind.COLOR:
                self._color = reading
        if any(reading.kind is self._lead for reading in moment):
            placement = self._playback.rig.placement(stamp_ns := moment[0].stamp_ns)
            returns = np.concatenate([_NO_RETURNS, *self._returns.values()])
            self._shots.append(_Shot(stamp_ns, self._color, returns, placement.base or placement.laser))

    def _add(self, writer: cv2.VideoWriter, result: People) -> None:
        # A copy, since the readings' thread adds to it.
        stamps = [shot.stamp_ns for shot in self._shots.copy()]
        before = self._shown.color
        for _ in range(stamps.index(result.stamp_ns) + 1 if result.stamp_ns in stamps else 0):
            self._shown = self._shots.popleft()
        if self._shown.color and self._shown.color is not before:
            with suppress(InvalidInputError):
                self._pixels = self._shown.color.pixels()
        picture = self._painter.paint(result, self._pixels, self._shown.returns, self._shown.robot)
        if not writer.write(cv2.cvtColor(picture, cv2.COLOR_RGB2BGR)):
            raise UnavailableError(_DISK_FULL)
        self._frames_written += 1


def _frame_count(path: Path) -> int:
    capture = cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG)
    try:
        return round(capture.get(cv2.CAP_PROP_FRAME_COUNT))
    finally:
        capture.release()
