"""Examines a recording, a live ROS robot or the running services, and returns a report."""

import math
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from whowhere.credentials import CredentialsFile
from whowhere.readings import Pose, Reading
from whowhere.transport import default_address
from whowhere_tools.calibration.services import Services
from whowhere_tools.doctor.alignment import comparing
from whowhere_tools.doctor.report import Report
from whowhere_tools.doctor.sensors import Examination
from whowhere_tools.doctor.system import check_models, check_services
from whowhere_tools.ros.bag.recording import BagRecording
from whowhere_tools.ros.convert.shared_topics import topic_of
from whowhere_tools.ros.convert.translator import Translator
from whowhere_tools.sources.live_ros import listen
from whowhere_tools.sources.recording import Choices, open_recording
from whowhere_tools.sources.rig_file import read_rig


def of_recording(
    path: Path, topics: Choices, rig: Path | None, seconds: float, services: Services | None = None
) -> Report:
    """Examine the first `seconds` of a bag or a video. With `services`, compare laser and cameras too."""
    recording, report = open_recording(path, topics, rig), Report()
    report.ok("recording", f"{recording.seconds:.1f} s: {recording.summary}")

    def translator() -> Translator | None:
        return recording.translator if isinstance(recording, BagRecording) else None

    _describe_topics(report, translator())
    with comparing(report, recording.readings(), services) as readings:
        Examination(report).read(readings, lambda reading: _skew_ns(translator(), reading), seconds)
    check_models(report)
    return report


def of_ros(
    topics: Choices, rig: Path | None, domain: int, loopback: bool, seconds: float, services: Services
) -> Report:
    """Listen to a live ROS 2 robot's topics for `seconds`, and examine what arrives."""
    report = Report()
    listener, heard = listen(topics, read_rig(rig), domain, loopback, seconds, partial(report.ok, "ROS"))
    with comparing(report, heard, services) as readings:
        Examination(report).read(readings, lambda each: _skew_ns(listener.translator, each), math.inf)
    if not listener.translator and not report.fault_count:
        report.fault("ROS", "no laser or camera was heard", "raise --seconds")
    _describe_topics(report, listener.translator)
    check_models(report)
    return report


def of_services(
    addresses: Mapping[str, str | None], credentials: CredentialsFile, robot: str, seconds: float
) -> Report:
    """Examine the services that have an address. If none has, examine all at their default addresses."""
    report = Report()
    given = {name: address for name, address in addresses.items() if address}
    chosen = given or {name: default_address(name, credentials) for name in addresses}
    check_services(report, chosen, credentials, robot, seconds)
    check_models(report)
    return report


def _describe_topics(report: Report, translator: Translator | None) -> None:
    if translator and translator.mounts.base:
        report.ok("frames", f"the base, on the floor, is {translator.mounts.base}")
    if translator and translator.unused:
        report.ok("topics", f"not used: {', '.join(translator.unused)}")


def _skew_ns(translator: Translator | None, reading: Reading) -> int:
    """Return the clock skew that the translator has measured for a reading's topic. A video has none."""
    if not translator:
        return 0
    topic = (translator.odometry or "") if isinstance(reading, Pose) else topic_of(reading.sensor)
    return translator.clocks.skew_ns(topic)
