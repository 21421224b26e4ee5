"""Draws the lasers' returns over a frame with people in it, before and after calibration."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from whowhere.geometry import Floats, Transform
from whowhere.images import Rgb
from whowhere.readings import Frame
from whowhere_tools.calibration.collector import CameraData, PeopleInImage, PeopleInScan, base_at
from whowhere_tools.output.scan_overlay import ScanOverlay, draw_overlay, with_caption
from whowhere_tools.sources.scan_points import points_in_space


def busiest_frame(camera: CameraData, scans: Sequence[PeopleInScan]) -> tuple[Frame, PeopleInImage]:
    """Return the kept frame in which both the camera and the laser find the most people."""

    def counts(sample: tuple[Frame, PeopleInImage]) -> tuple[int, int]:
        image = sample[1]
        tracks = min(scans, key=lambda each: abs(each.placed.stamp_ns - image.stamp_ns)).tracks
        return min(len(image.people), sum(track.seen for track in tracks.tracks)), len(image.people)

    return max(camera.samples.values(), key=counts)


def returns_at(stamp_ns: int, scans: Sequence[PeopleInScan]) -> Floats:
    """Return each laser's returns from its scan nearest to a stamp: (n, 3), in metres in the base frame."""
    farthest_first = sorted((each.placed for each in scans), key=lambda each: -abs(each.stamp_ns - stamp_ns))
    nearest = {placed.scan.sensor: placed for placed in farthest_first}
    points = np.concatenate([placed.laser.apply(points_in_space(placed.scan)) for placed in nearest.values()])
    return base_at(stamp_ns, scans).inverse().apply(points)


def before_and_after(
    camera: CameraData, scans: Sequence[PeopleInScan], mount: Transform, later_ns: int
) -> Rgb:
    """Draw one colour camera's frame twice, side by side. `later_ns` corrects its stamps."""
    frame, _ = busiest_frame(camera, scans)
    given = camera.calibration
    halves = []
    for title, calibration, stamp_ns in (
        ("before" if given.mount else "before, with no mount", given, frame.stamp_ns),
        ("after", replace(given, mount=mount), frame.stamp_ns + later_ns),
    ):
        returns = returns_at(stamp_ns, scans) if calibration.mount else np.empty((0, 3))
        overlay = ScanOverlay(frame, replace(calibration, mount=calibration.mount or mount), returns)
        halves.append(with_caption(draw_overlay(overlay)[0], f"{given.sensor}: {title}"))
    return np.hstack(halves)
