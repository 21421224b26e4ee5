import http.server
import socketserver
import struct
import threading
import time
from contextlib import contextmanager, suppress
from itertools import islice

import cv2
import numpy as np
import pytest

from support.helpers import TENTH, json_lines, refusal, succeed
from whowhere import Calibration, Frame, Image, InvalidInputError, Problem
from whowhere_tools.sources.rig_file import RigFile, SensorConfig
from whowhere_tools.sources.webcam import open_camera

# With a white stripe, since a blank picture counts as a covered lens.
RED = np.full((120, 160, 3), (200, 30, 30), "u1")
RED[90:] = 255


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.delenv("http_proxy", raising=False)


@contextmanager
def network_camera(frames):
    """Motion JPEG over HTTP. It drops each connection after so many frames."""
    jpeg = Image.jpeg(RED).message.file
    part = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n" % (len(jpeg), jpeg)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if frames else 403)
            self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
            self.end_headers()
            with suppress(OSError):
                for _ in range(frames):
                    self.wfile.write(part)
                    time.sleep(0.02)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://admin:se@cret@127.0.0.1:{server.server_port}/video?token=secret"
        server.shutdown()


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


@contextmanager
def rtsp_camera(movie):
    """RFC 2326: an MPEG transport stream in RTP, interleaved on the one connection."""
    sdp = "v=0\r\nm=video 0 RTP/AVP 33\r\na=control:track\r\n"
    answers = {
        "DESCRIBE": f"Content-Type: application/sdp\r\nContent-Length: {len(sdp)}\r\n\r\n{sdp}",
        "SETUP": "Session: 1\r\nTransport: RTP/AVP/TCP;unicast;interleaved=0-1\r\n\r\n",
    }

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            while lines := list(iter(lambda: self.rfile.readline().decode().strip(), "")):
                method, number = lines[0].split()[0], next(line for line in lines if line.startswith("CSeq"))
                self.wfile.write(
                    f"RTSP/1.0 200 OK\r\n{number}\r\n".encode() + answers.get(method, "\r\n").encode()
                )
                if method == "PLAY":
                    for k in range(len(movie) // 188):
                        header = struct.pack(">cBHBBHII", b"$", 0, 200, 0x80, 33, k, k * 900, 1)
                        self.wfile.write(header + movie[188 * k : 188 * (k + 1)])
                    return

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"rtsp://127.0.0.1:{server.server_address[1]}/door"
        server.shutdown()


def filmed(path, codec):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), 20, (160, 120))
    for _ in range(80):
        writer.write(RED[..., ::-1].copy())
    writer.release()
    return path


def test_an_rtsp_camera_gives_its_pictures(tmp_path):
    with rtsp_camera(filmed(tmp_path / "door.ts", "mp4v").read_bytes()) as address:
        frame = next(open_camera(address, RigFile(), fps=10).readings(threading.Event()))
    assert frame.pixels()[60, 80].tolist() == pytest.approx(RED[0, 0].tolist(), abs=12)


def test_a_camera_that_refuses_is_named_without_its_password():
    with network_camera(frames=0) as address:
        line = refusal("camera", address)
    assert ("http://127.0.0.1:" in line, "cannot be opened" in line, "cret" in line) == (True, True, False)


@pytest.mark.parametrize(
    ("source", "cause"), [("missing.mp4", "no video file"), ("ftp://x", "starts with rtsp")]
)
def test_what_is_no_camera_is_refused(source, cause):
    with pytest.raises(InvalidInputError, match=cause):
        open_camera(source, RigFile(), 10)


@pytest.fixture
def video(tmp_path):
    return filmed(tmp_path / "door.avi", "MJPG")


def test_a_video_plays_no_faster_than_it_was_filmed(video):
    start = time.monotonic()
    frames = list(islice(open_camera(str(video), RigFile(), fps=5).readings(threading.Event()), 4))
    assert [each.stamp_ns // TENTH for each in frames] == [0, 2, 4, 6]
    assert time.monotonic() - start >= 0.6


def test_the_command_streams_live_and_ends_with_its_video(video, services):
    results = json_lines(
        succeed("camera", video, "--fps", 2, "--robot", "laptop", "--gateway", services["gateway"].address)
    )
    assert {(each["frame"], each["sensors"][0]["kind"]) for each in results if not each["blind"]} == {
        ("image", "color")
    }
