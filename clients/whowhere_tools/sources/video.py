"""A video file, as a fixed colour camera. Its stamps are presentation times, from 0."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2

from whowhere.errors import InvalidInputError
from whowhere.readings import Calibration, Frame, Reading, SensorKind
from whowhere.results import Problem
from whowhere_tools.sources.rig_file import RigFile


def calibrations(rig: RigFile, width: int, height: int) -> list[Calibration]:
    """Of a lone colour camera, if the rig file describes it."""
    kind = SensorKind.COLOR
    setup = rig.setups({"color": kind})["color"]
    lens = setup.pinhole(width, height) if setup.field_of_view_deg else setup.intrinsics
    return (
        [Calibration("color", kind, setup.mount(kind), lens, setup.frame or "")] if lens or setup.body else []
    )


class Video:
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
            while (grabbed := capture.read())[0]:
                if not count:
                    yield from calibrations(self._rig, *grabbed[1].shape[1::-1])
                milliseconds = capture.get(cv2.CAP_PROP_POS_MSEC)
                first_ms = milliseconds if first_ms is None else first_ms
                presented_ns = round((milliseconds - first_ms) * 1e6)
                # A bare H.264 stream has no presentation times, so its frames are spaced at its frame rate.
                stamp_ns = (
                    presented_ns if presented_ns > stamp_ns or not count else stamp_ns + self._period_ns
                )
                yield Frame.color(stamp_ns, cv2.cvtColor(grabbed[1], cv2.COLOR_BGR2RGB))
                count += 1
        # OpenCV ends a damaged file just as it ends a whole one, and its frame count is an estimate.
        if count < 0.9 * self.result_count - 1:
            yield Problem(
                "color", stamp_ns, f"the video ends after {count} of its {self.result_count} frames"
            )

    @contextmanager
    def _opened(self) -> Iterator[cv2.VideoCapture]:
        # Absolute, so that FFmpeg never takes a name with a colon for an address.
        capture = cv2.VideoCapture(str(self._path.absolute()), cv2.CAP_FFMPEG)
        try:
            yield capture
        finally:
            capture.release()
