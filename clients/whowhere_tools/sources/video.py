"""Reads a video file as a fixed colour camera."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2

from whowhere.errors import InvalidInputError
from whowhere.readings import Calibration, Frame, Reading, SensorKind
from whowhere.results import Problem
from whowhere_tools.sources.rig_file import RigFile


def calibrations(rig: RigFile, width: int, height: int) -> list[Calibration]:
    """Return the calibration of a lone colour camera, if the rig file describes it."""
    kind = SensorKind.COLOR
    config = rig.sensor_configs({"color": kind})["color"]
    intrinsics = config.pinhole(width, height) if config.field_of_view_deg else config.intrinsics
    if not (intrinsics or config.body):
        return []
    return [Calibration("color", kind, config.mount(kind), intrinsics, config.frame_id or "")]


class Video:
    """Is the `Recording` of a video file. Its stamps are presentation times, which start at 0."""

    kinds = (SensorKind.COLOR,)
    summary = "color from the video"

    def __init__(self, path: Path, rig: RigFile) -> None:
        self._path, self._rig = path, rig
        with self._opened() as capture:
            if not capture.grab():
                raise InvalidInputError(
                    f"{path} is neither a video nor a bag (.bag, .mcap, .db3 or a folder)"
                )
            self.result_count = max(int(capture.get(cv2.CAP_PROP_FRAME_COUNT)), 1)
            rate = capture.get(cv2.CAP_PROP_FPS) or 10
            self.seconds, self._period_ns = self.result_count / rate, round(1e9 / rate)

    def readings(self) -> Iterator[Reading | Problem]:
        with self._opened() as capture:
            first_ms, stamp_ns, count = None, 0, 0
            while True:
                has_image, bgr = capture.read()
                if not has_image:
                    break
                if not count:
                    height, width = bgr.shape[:2]
                    yield from calibrations(self._rig, width, height)
                milliseconds = capture.get(cv2.CAP_PROP_POS_MSEC)
                first_ms = milliseconds if first_ms is None else first_ms
                presented_ns = round((milliseconds - first_ms) * 1e6)
                # A bare H.264 stream has no presentation times, so its images are spaced at its frame rate.
                if presented_ns > stamp_ns or not count:
                    stamp_ns = presented_ns
                else:
                    stamp_ns += self._period_ns
                yield Frame.color(stamp_ns, cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB))
                count += 1
        # OpenCV reports no error at the end of a damaged file, so only the count shows the damage. The margin
        # is there because the expected count is an estimate.
        if count < 0.9 * self.result_count - 1:
            yield Problem(
                "color", stamp_ns, f"the video ends after {count} of its {self.result_count} frames"
            )

    @contextmanager
    def _opened(self) -> Iterator[cv2.VideoCapture]:
        # The path is made absolute, so that FFmpeg never mistakes a name with a colon for a URL.
        # One thread decodes faster than a replay needs, and two take nearly twice the CPU time.
        capture = cv2.VideoCapture(str(self._path.absolute()), cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
        try:
            yield capture
        finally:
            capture.release()
