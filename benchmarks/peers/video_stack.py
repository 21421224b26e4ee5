"""Tracks and describes the people in a video with YOLOX-nano, BoT-SORT and OSNet, each on one thread.

It runs in the peers' environment, as `video_stack.py VIDEO YOLOX.onnx OSNET.onnx SETTINGS`. SETTINGS is JSON
with arguments for BoT-SORT. The program prints JSON with the tracks of each frame, and the CPU seconds of
each stage. Loading the libraries and the networks is not timed.
"""

import json
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

import cv2
import numpy as np
import supervision
from networks import OsNet, YoloX
from trackers import BoTSORTTracker


def track_video(path: str, detector: YoloX, descriptor: OsNet, settings: dict) -> dict[str, object]:
    cpu_s: Counter[str] = Counter()

    @contextmanager
    def stage(name: str) -> Iterator[None]:
        start = time.process_time()
        yield
        cpu_s[name] += time.process_time() - start

    with stage("decoding"):
        video = cv2.VideoCapture(path, cv2.CAP_FFMPEG)
    # It compensates for the camera's motion by default, with sparse optical flow at half the image's size.
    tracker = BoTSORTTracker(frame_rate=video.get(cv2.CAP_PROP_FPS), **settings)
    frames = []
    while True:
        with stage("decoding"):
            has_image, bgr = video.read()
        if not has_image:
            return {"frames": frames, "cpu_s": cpu_s}
        with stage("detection"):
            boxes, scores = detector.find_people(bgr)
        with stage("tracking"):
            tracks = tracker.update(supervision.Detections(boxes, confidence=scores), bgr)
            tracks = tracks[tracks.tracker_id >= 0]
        with stage("descriptors"):
            corners = np.column_stack([np.floor(tracks.xyxy[:, :2]), np.ceil(tracks.xyxy[:, 2:])]).astype(int)
            if len(corners):
                descriptor.describe([bgr[y0:y1, x0:x1] for x0, y0, x1, y1 in corners])
        pairs = zip(tracks.tracker_id.tolist(), tracks.xyxy.tolist(), strict=True)
        frames.append([{"track": number, "box": box} for number, box in pairs])


if __name__ == "__main__":
    cv2.setNumThreads(1)
    video_path, yolox_path, osnet_path, given = sys.argv[1:]
    print(json.dumps(track_video(video_path, YoloX(yolox_path), OsNet(osnet_path), json.loads(given))))
