"""Renders a stream's readings and results as an MP4 video that browsers play."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Final, NamedTuple

import av
import numpy as np
from av.container import OutputContainer

from whowhere.errors import InvalidInputError, UnavailableError
from whowhere.geometry import Floats, Transform
from whowhere.images import Rgb
from whowhere.maps import Area
from whowhere.readings import Frame, Reading, Scan, SensorKind
from whowhere.results import People
from whowhere_tools.output import drawing
from whowhere_tools.output.file_kinds import VIDEO_MARK
from whowhere_tools.sources.playback import Moment, Playback
from whowhere_tools.sources.recording import Recording

_NO_RETURNS = np.empty((0, 2))
# Browsers play H.264, for which OpenCV's wheels have no encoder. Their VP9 encoder takes 35 times as long.
_CODEC: Final = "libx264"
_CODEC_OPTIONS = {"preset": "ultrafast", "crf": "23", "threads": "1"}


class _Snapshot(NamedTuple):
    """Holds what the sensors showed at the stamp of one expected result."""

    stamp_ns: int
    colors: dict[str, Frame]
    """Each camera's latest colour frame, by its name."""
    returns: Floats
    """(N, 2): the x and y of the lasers' returns, in metres in the results' coordinate frame."""
    robot: Transform
    """The robot's pose in the same frame."""


class VideoRenderer:
    """Draws one video frame for each result.

    Results carry no images or scans. So `observe` sees the readings on their way to the gateway, and
    keeps a snapshot of them until the result with the same stamp comes back.
    """

    def __init__(self, recording: Recording, areas: Sequence[Area] = ()) -> None:
        results_per_second = recording.result_count / max(recording.seconds, 1e-3)
        self._fps = min(max(results_per_second, 1), 60)
        # The gateway gives one result for each reading of this kind: scans, or else one camera's images.
        self._primary_kind = min(recording.kinds, key=list(SensorKind).index)
        # Problems are not reported here, because the gateway reports the same ones.
        self._playback = Playback((), report=lambda _: None)
        self._painter = drawing.Painter(areas)
        self._snapshots: deque[_Snapshot] = deque()
        self._latest_colors: dict[str, Frame] = {}
        self._returns: dict[str, Floats] = {}
        self._shown = _Snapshot(0, {}, _NO_RETURNS, Transform())
        self._shown_pixels: dict[str, Rgb] = {}

    def announce(self, text: str, stamp_ns: int) -> None:
        """Show a line across the top of the video, for a few seconds from this stamp."""
        self._painter.banner = text, stamp_ns

    def observe(self, readings: Iterable[Reading]) -> Iterator[Reading]:
        """Yield the readings unchanged, and keep the snapshots that the video will need."""
        for reading in readings:
            for moment in self._playback.push(reading):
                self._take_snapshot(moment)
            yield reading
        for moment in self._playback.drain():
            self._take_snapshot(moment)

    @contextmanager
    def writing(self, path: Path) -> Iterator[Callable[[People], None]]:
        """Open the video file, and yield the function that adds a frame for a result."""
        (width, height), rate = drawing.SIZE, Fraction(round(10 * self._fps), 10)
        try:
            container = av.open(str(path.absolute()), "w")
            stream = container.add_stream(
                _CODEC, rate, _CODEC_OPTIONS, width=width, height=height, pix_fmt="yuv420p"
            )
        except ValueError:
            raise InvalidInputError("the video cannot be started; its name must end in .mp4") from None
        try:
            # Closing the container writes the index, so the video of an interrupted run plays too.
            with container:
                try:
                    yield partial(self._write_frame, container, stream)
                finally:
                    container.mux(stream.encode())
        except av.FFmpegError as error:
            raise UnavailableError(f"the video could not be written in full: {error.strerror}") from None
        with path.open("ab") as file:
            file.write(VIDEO_MARK)

    def _take_snapshot(self, moment: Moment) -> None:
        for reading in moment:
            if isinstance(reading, Scan):
                self._returns[reading.sensor] = self._playback.returns(reading)[:, :2]
            elif reading.kind is SensorKind.COLOR:
                self._latest_colors = {**self._latest_colors, reading.sensor: reading}
        if any(reading.kind is self._primary_kind for reading in moment):
            pose = self._playback.rig.sensor_pose(stamp_ns := moment[0].stamp_ns)
            returns = np.concatenate([_NO_RETURNS, *self._returns.values()])
            self._snapshots.append(_Snapshot(stamp_ns, self._latest_colors, returns, pose.base or pose.laser))

    def _write_frame(self, container: OutputContainer, stream: av.VideoStream, result: People) -> None:
        # The queue is copied, because the thread that sends the readings appends to it meanwhile.
        stamps = [snapshot.stamp_ns for snapshot in self._snapshots.copy()]
        previous_colors = self._shown.colors
        if result.stamp_ns in stamps:
            # Snapshots before this result's own got no result, and are dropped.
            for _ in range(stamps.index(result.stamp_ns) + 1):
                self._shown = self._snapshots.popleft()
        for camera, frame in self._shown.colors.items():
            if frame is not previous_colors.get(camera):
                with suppress(InvalidInputError):
                    self._shown_pixels[camera] = frame.pixels()
        image = self._painter.paint(result, self._shown_pixels, self._shown.returns, self._shown.robot)
        container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
