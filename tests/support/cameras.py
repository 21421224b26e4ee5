"""Provides network cameras on loopback, and video files, that all show the same red picture."""

import http.server
import socketserver
import struct
import threading
import time
from contextlib import contextmanager, suppress

import cv2
import numpy as np

from whowhere import Image

# It has a white stripe, since a blank picture counts as a covered lens.
RED = np.full((120, 160, 3), (200, 30, 30), "u1")
RED[90:] = 255


@contextmanager
def network_camera(frames):
    """Yield the URL of a Motion JPEG server. It drops each connection after this many frames."""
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


@contextmanager
def rtsp_camera(movie):
    """Yield the URL of an RTSP server (RFC 2326) that sends an MPEG transport stream as interleaved RTP."""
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


def red_video(path, codec):
    """Write a video of four seconds, and return its path."""
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), 20, (160, 120))
    for _ in range(80):
        writer.write(RED[..., ::-1].copy())
    writer.release()
    return path
