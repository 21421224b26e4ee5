"""Tests reading frames from network cameras and from a video that plays as a live camera."""

import threading
import time
from itertools import islice

import pytest

from support.cameras import RED, network_camera, red_video, rtsp_camera
from support.helpers import TENTH
from whowhere import Calibration, Frame, InvalidInputError, Problem
from whowhere_tools.sources.rig_file import RigFile, SensorConfig
from whowhere_tools.sources.webcam import open_camera


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.delenv("http_proxy", raising=False)


def test_a_network_camera_is_thinned_and_outlives_a_lost_connection():
    with network_camera(frames=60) as address:
        camera = open_camera(address, RigFile({"color": SensorConfig(field_of_view_deg=(90,))}), fps=10)
        items = camera.readings(threading.Event())
        calibration, frames = next(items), []
        while isinstance(item := next(items), Frame):
            frames.append(item)
        assert (type(item), type(next(items))) == (Problem, Frame)
    assert isinstance(calibration, Calibration)
    assert calibration.intrinsics.fx == pytest.approx(80)
    assert frames[0].pixels()[0, 0].tolist() == pytest.approx(RED[0, 0].tolist(), abs=12)
    assert len(frames) <= (frames[-1].stamp_ns - frames[0].stamp_ns) / TENTH + 2
    assert "cret" not in item.cause


def test_an_rtsp_camera_gives_its_pictures(tmp_path):
    with rtsp_camera(red_video(tmp_path / "door.ts", "mp4v").read_bytes()) as address:
        frame = next(open_camera(address, RigFile(), fps=10).readings(threading.Event()))
    assert frame.pixels()[60, 80].tolist() == pytest.approx(RED[0, 0].tolist(), abs=12)


@pytest.mark.parametrize(
    ("source", "cause"), [("missing.mp4", "no video file"), ("ftp://x", "starts with rtsp")]
)
def test_what_is_no_camera_is_refused(source, cause):
    with pytest.raises(InvalidInputError, match=cause):
        open_camera(source, RigFile(), 10)


def test_a_video_plays_no_faster_than_it_was_filmed(tmp_path):
    video = red_video(tmp_path / "door.avi", "MJPG")
    start = time.monotonic()
    frames = list(islice(open_camera(str(video), RigFile(), fps=5).readings(threading.Event()), 4))
    assert [each.stamp_ns // TENTH for each in frames] == [0, 2, 4, 6]
    assert time.monotonic() - start >= 0.6
