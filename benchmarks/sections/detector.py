"""Measures the detector's CPU time without gRPC, from encoded images to the answer."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2

from tables import Table, duration
from timing import cost_of
from whowhere import Image, SensorKind
from whowhere.detector import request
from whowhere_services.detector.service import Settings, answer, detector_for
from whowhere_training.detector.drives import drives


def measure(folder: Path) -> Iterator[Table]:
    # This is a simulated frame with at least three people, in a room that is not dark.
    frame = next(
        each for each in drives() if len(each.boxes) > 2 and each.images[SensorKind.COLOR].max() > 99
    )
    rgb, depth, heat = frame.images.values()
    small, color = cv2.resize(rgb, (320, 240)), Image.jpeg(rgb)
    calls = {
        "colour, 320x240": request(Image.jpeg(small)),
        "colour, 640x480": request(color),
        "colour, 2048x1536": request(Image.jpeg(cv2.resize(rgb, (2048, 1536)))),
        "depth, 320x240": request(depth=depth, calibrations=frame.calibrations),
        "depth, 1024x768": request(depth=cv2.resize(depth, (1024, 768), interpolation=cv2.INTER_NEAREST)),
        "thermopile, 32x31": request(thermal=heat),
        "thermal camera, 640x480": request(thermal=cv2.resize(heat, (640, 480))),
        "colour, depth and thermopile": request(color, depth, heat, frame.calibrations),
    }
    detector = detector_for(Settings())
    costs = {what: cost_of(partial(answer, detector, call), 10, warm_up=True) for what, call in calls.items()}
    yield Table("detector", ("images", "CPU"), [(what, duration(cost.cpu_s)) for what, cost in costs.items()])
