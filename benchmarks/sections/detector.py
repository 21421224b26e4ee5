"""Measures the detector's CPU time on one core, from encoded images to the answer."""

import statistics
import time
from collections.abc import Callable
from functools import partial

import cv2

from whowhere import Image, SensorKind
from whowhere.detector import request
from whowhere_services.detector.models import PEOPLE
from whowhere_services.detector.service import Settings, answer, detector_for
from whowhere_services.runtime.models.fetch import fetch
from whowhere_training.detector.drives import drives


def row(what: str, work: Callable[[], object]) -> None:
    """Print one row of a Markdown table, with the median CPU time of the work."""
    spent = []
    for _ in range(21):
        start = time.process_time()
        work()
        spent.append(time.process_time() - start)
    print(f"| {what} | {1000 * statistics.median(spent):.1f} ms |")


def main() -> None:
    cv2.setNumThreads(1)
    fetch(PEOPLE)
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
    for what, call in calls.items():
        row(what, partial(answer, detector, call))


if __name__ == "__main__":
    main()
