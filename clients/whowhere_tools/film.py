"""The video of a replay."""

from pathlib import Path

import cv2

from whowhere.errors import InvalidInputError
from whowhere.images import Pixels
from whowhere.readings import Scan, SensorKind
from whowhere.results import People
from whowhere_tools import drawing
from whowhere_tools.playback import Playback
from whowhere_tools.recordings import Recording


class Film:
    """It reads the recording again, in step with the results, so that no frames pile up."""

    def __init__(self, path: Path, recording: Recording) -> None:
        rate = min(max(recording.result_count / max(recording.seconds, 1e-3), 1), 60)
        fourcc = cv2.VideoWriter.fourcc(*"mp4v")
        self._writer = cv2.VideoWriter(
            str(path.absolute()), cv2.CAP_FFMPEG, fourcc, round(rate, 1), drawing.SIZE
        )
        if not self._writer.isOpened():
            raise InvalidInputError(
                f"cannot write the video {path}; its folder must exist, and its name end in .mp4"
            )
        # The gateway reports the same problems.
        self._playback = Playback(recording.readings(), report=lambda _: None)
        self._painter = drawing.Painter()
        self._stamp_ns: int | None = None
        self._scan: Scan | None = None
        self._pixels: Pixels | None = None

    def add(self, result: People) -> None:
        new_frame = None
        while self._stamp_ns != result.stamp_ns and (moment := next(self._playback.moments, None)):
            self._stamp_ns = moment[0].stamp_ns
            for reading in moment:
                if isinstance(reading, Scan):
                    self._scan = reading
                elif reading.kind is SensorKind.COLOR:
                    new_frame = reading
        placement = self._playback.rig.placement(result.stamp_ns)
        returns = placement.laser.apply(self._scan.points())[:, :2] if self._scan else None
        if new_frame:
            self._pixels = self._playback.pixels(new_frame)
        picture = self._painter.paint(result, self._pixels, returns, placement.base or placement.laser)
        self._writer.write(cv2.cvtColor(picture, cv2.COLOR_RGB2BGR))

    def close(self) -> None:
        self._writer.release()
