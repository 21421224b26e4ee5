"""Reads a webcam, a network camera or a video file as a live colour camera."""

import re
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import cv2

from whowhere.errors import InvalidInputError, UnavailableError
from whowhere.readings import Frame, Reading
from whowhere.results import Problem
from whowhere_tools.sources.rig_file import RigFile
from whowhere_tools.sources.video import Video, calibrations

_TIMEOUTS = (cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, 10_000, cv2.CAP_PROP_READ_TIMEOUT_MSEC, 5000)
_RETRY_S = 1.0


class Webcam:
    """Reads a webcam or a network camera. If it is lost, it is opened again until it is back."""

    def __init__(self, source: str, rig: RigFile, fps: float) -> None:
        self._source, self._rig, self._period_ns = source, rig, 1e9 / fps
        # The name shows only the host, because a URL may hold a password before its host or in its path.
        self.name = (
            re.sub(r"(?<=://)(.*@)?([^/?]*).*", r"\2", source) if "://" in source else f"camera {source}"
        )
        self._capture = self._opened()
        if not self._capture.isOpened():
            advice = "check the address and password" if "://" in source else "is it there, free and allowed?"
            raise UnavailableError(f"{self.name} cannot be opened: {advice}")

    def readings(self, stop: threading.Event) -> Iterator[Reading | Problem]:
        """Yield at most `fps` images a second until `stop` is set, and a calibration for each new size."""
        # Stamps start at the wall clock's time and then follow the monotonic clock, so that they never jump.
        epoch_ns = time.time_ns() - time.monotonic_ns()
        due_ns, size = 0.0, None
        while not stop.is_set():
            # Every image is grabbed, even one that is skipped. Otherwise the buffer would fill with old ones.
            if not self._capture.grab():
                yield Problem("color", 0, f"{self.name} gives no picture; trying again")
                self._capture.release()
                if not stop.wait(_RETRY_S):
                    self._capture = self._opened()
            elif (stamp_ns := epoch_ns + time.monotonic_ns()) >= due_ns:
                is_decoded, bgr = self._capture.retrieve()
                if is_decoded:
                    due_ns = _next_due(due_ns, stamp_ns, self._period_ns)
                    height, width = bgr.shape[:2]
                    if size != (width, height):
                        size = width, height
                        yield from calibrations(self._rig, width, height)
                    yield Frame.color(stamp_ns, cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB))
        self._capture.release()

    def _opened(self) -> cv2.VideoCapture:
        if "://" in self._source:
            return cv2.VideoCapture(self._source, cv2.CAP_FFMPEG, _TIMEOUTS)
        return cv2.VideoCapture(int(self._source) if self._source.isdecimal() else self._source)


class PlayedVideo:
    """Plays a video file in real time, at most `fps` images a second, stamped with its presentation times."""

    def __init__(self, path: Path, rig: RigFile, fps: float) -> None:
        self.name, self._video, self._period_ns = str(path), Video(path, rig), 1e9 / fps

    def readings(self, stop: threading.Event) -> Iterator[Reading | Problem]:
        started_s, due_ns = time.monotonic(), 0.0
        for item in self._video.readings():
            if stop.wait(started_s + item.stamp_ns / 1e9 - time.monotonic()):
                return
            if not isinstance(item, Frame):
                yield item
            elif item.stamp_ns >= due_ns:
                due_ns = _next_due(due_ns, item.stamp_ns, self._period_ns)
                yield item


def _next_due(due_ns: float, stamp_ns: int, period_ns: float) -> float:
    """Return when the next image is due. This keeps the average rate, but accepts a slightly early image."""
    return max(due_ns + period_ns, stamp_ns + period_ns / 2)


def open_camera(source: str, rig: RigFile, fps: float) -> Webcam | PlayedVideo:
    """Open a camera by its number, its device or its URL, or a video file by its path."""
    if re.fullmatch(r"[0-9]{1,3}|/dev/.+|(?i:rtsps?|https?)://.+", source):
        return Webcam(source, rig, fps)
    if "://" in source:
        raise InvalidInputError("a camera's address starts with rtsp://, rtsps://, http:// or https://")
    if not Path(source).is_file():
        raise InvalidInputError(
            f"{source} is not a camera's number or address, and no video file has that name"
        )
    return PlayedVideo(Path(source), rig, fps)
