"""Checks that laser and cameras agree, by the gateway's own check, and chooses a frame with people in it."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from whowhere.errors import WhowhereError
from whowhere.readings import Reading, SensorKind
from whowhere.results import Problem
from whowhere_services.common.camera_model import CameraModel
from whowhere_services.common.checks import Finding
from whowhere_services.common.checks.alignment import NEAREST_SCAN_NS, AlignmentCheck
from whowhere_tools.calibration.collector import CameraData, Collector, PeopleInScan, in_base_frame
from whowhere_tools.calibration.picture import busiest_frame, returns_at
from whowhere_tools.calibration.services import Services
from whowhere_tools.doctor.report import Report
from whowhere_tools.output.scan_overlay import ScanOverlay

Items = Iterable[Reading | Problem]


@contextmanager
def comparing(report: Report, items: Items, services: Services | None) -> Iterator[Items]:
    """Yield the items. After the block, report on those that were read. With no services, report nothing."""
    if not services:
        yield items
        return
    # The examination reports the problems of the readings, so the collector need not.
    collector = Collector(lambda: services.detector, lambda _: None)
    failures: list[WhowhereError] = []

    @contextmanager
    def unless_a_service_fails() -> Iterator[None]:
        try:
            yield
        except WhowhereError as error:
            failures.append(error)

    def collected() -> Iterator[Reading | Problem]:
        for item in items:
            if not failures and not isinstance(item, Problem):
                with unless_a_service_fails():
                    collector.push(item)
            yield item

    yield collected()
    if not failures:
        with unless_a_service_fails():
            collector.finish()
            _compare(report, collector, services)
    for error in failures:
        text = f"laser and cameras were not compared: {error}"
        report.note("calibration", text, "run `whowhere models fetch`, or look at a --picture")


def _compare(report: Report, collector: Collector, services: Services) -> None:
    cameras = {name: each for name, each in collector.cameras.items() if each.calibration.mount and each.lens}
    scans = collector.track(services.tracker) if any(each.has_people for each in cameras.values()) else []
    for name, camera in cameras.items():
        fault, is_confirmed = _check(camera, scans)
        if fault:
            report.problem(name, fault.text, fault.code)
        elif is_confirmed:
            report.ok(name, "it places people where the laser finds them")
        else:
            text = "it and the laser saw too few people walk to show that they agree"
            report.note(name, text, "have people walk about in view of both, or look at a --picture")
        if camera.calibration.kind is SensorKind.COLOR and camera.has_people and scans:
            frame, image = busiest_frame(camera, scans)
            calibration = replace(camera.calibration, mount=image.mount)
            report.overlays[name] = ScanOverlay(frame, calibration, returns_at(frame.stamp_ns, scans))


def _check(camera: CameraData, scans: Sequence[PeopleInScan]) -> tuple[Finding | None, bool]:
    """Return the last fault that the gateway would have found, and whether it would end up sure of none."""
    check, fault, tracks = AlignmentCheck(), None, [each.tracks for each in scans]
    stamps_ns = [each.stamp_ns for each in tracks]
    for stamp_ns, pose, given, people, _ in camera.images:
        if given and pose.base and camera.lens:
            mount = camera.turns.mount(given)
            first, last = (bisect_left(stamps_ns, stamp_ns + side * NEAREST_SCAN_NS) for side in (-1, 1))
            model = CameraModel(pose.frame_id, pose.base, mount, camera.lens)
            check.add(stamp_ns, model, [in_base_frame(each, mount) for each in people], tracks[first:last])
            fault = check.finding or fault
    return fault, check.is_confirmed
