"""`doctor`."""

import json
import math
import threading
from collections.abc import Mapping
from pathlib import Path

import PIL.Image

from whowhere.errors import InvalidInputError
from whowhere.readings import Pose, Reading
from whowhere.transport import default_address
from whowhere_tools.doctor.picture import overlay
from whowhere_tools.doctor.report import Level, Report
from whowhere_tools.doctor.sensors import Examination
from whowhere_tools.doctor.system import check_models, check_services
from whowhere_tools.output.file_kinds import PICTURE, marked_picture
from whowhere_tools.output.files import OutputFile
from whowhere_tools.output.terminal import say, show
from whowhere_tools.ros.bag.reader import Bag
from whowhere_tools.ros.convert.shared_topics import topic_of
from whowhere_tools.ros.convert.translator import Translator
from whowhere_tools.sources.recording import Choices, open_recording
from whowhere_tools.sources.rig_file import read_rig

# Discovery, and the wait for each topic's fellows.
_ROS_START_S = 3


def check_options(
    recording: Path | None, live_ros: bool, choices: Choices, rig: Path | None, picture: Path | None
) -> None:
    if not (recording or live_ros) and (rig or any(choices.values())):
        raise InvalidInputError("topics and --rig need a recording or --ros")
    if recording and live_ros:
        raise InvalidInputError("a recording and --ros exclude each other")
    if picture and picture.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise InvalidInputError(f"--picture {picture} must end in .png or .jpg")
    if picture:
        OutputFile(picture, PICTURE).check()


def of_recording(path: Path, choices: Choices, rig: Path | None, seconds: float) -> Report:
    recording, report = open_recording(path, choices, rig), Report()
    report.ok("recording", f"{recording.seconds:.1f} s: {recording.summary}")

    def translator() -> Translator | None:
        return recording.translator if isinstance(recording, Bag) else None

    _topics(report, translator())
    Examination(report).read(recording.readings(), lambda reading: _skew_ns(translator(), reading), seconds)
    check_models(report)
    return report


def of_ros(choices: Choices, rig: Path | None, domain: int, loopback: bool, seconds: float) -> Report:
    from whowhere_tools.ros.dds.listener import Listener
    from whowhere_tools.ros.dds.node import Node

    rig_file, report, stop = read_rig(rig), Report(), threading.Event()
    listener = Listener(
        Node(domain, loopback=loopback), choices, rig_file, lambda text: report.ok("ROS", text)
    )
    say(f"Listening in ROS domain {domain} for {seconds + _ROS_START_S:g} s.")
    timer = threading.Timer(seconds + _ROS_START_S, stop.set)
    timer.daemon = True
    timer.start()
    Examination(report).read(
        listener.readings(stop), lambda each: _skew_ns(listener.translator, each), math.inf
    )
    if not listener.translator and all(each.level is not Level.FAULT for each in report.findings):
        report.fault("ROS", "no laser or camera was heard", "raise --seconds")
    _topics(report, listener.translator)
    check_models(report)
    return report


def of_services(addresses: Mapping[str, str | None], robot: str, seconds: float) -> Report:
    """Those that are named or, if none is, all four where `up` puts them."""
    named, report = {name: address for name, address in addresses.items() if address}, Report()
    check_services(report, named or {name: default_address(name) for name in addresses}, robot, seconds)
    check_models(report)
    return report


def tell(report: Report, picture: Path | None, as_json: bool) -> int:
    """Returns the exit status."""
    if picture:
        _draw(report, picture)
    elif report.sight:
        report.note(
            "picture", "only an eye can tell whether laser and camera agree", "add --picture check.png"
        )
    for subject in dict.fromkeys(each.subject for each in report.findings):
        if not as_json:
            show(subject)
        for level, _, text, fix, code in (each for each in report.findings if each.subject == subject):
            if as_json:
                fields = {"level": level.value, "subject": subject, "text": text, "fix": fix or None}
                show(json.dumps(fields | {"code": code or None}))
                continue
            show(f"  {level.value:6} {text}" + f" [{code}]" * bool(code))
            if fix:
                show(f"         fix: {fix}")
    faults = sum(each.level is Level.FAULT for each in report.findings)
    say(f"{faults or 'No'} fault{'s' * (faults != 1)}.")
    return int(faults > 0)


def _topics(report: Report, translator: Translator | None) -> None:
    if translator and translator.mounts.base:
        report.ok("frames", f"the base, on the floor, is {translator.mounts.base}")
    if translator and translator.unused:
        report.ok("topics", f"not used: {', '.join(translator.unused)}")


def _skew_ns(translator: Translator | None, reading: Reading) -> int:
    if not translator:
        return 0
    return translator.clocks.skew_ns(
        translator.odometry or "" if isinstance(reading, Pose) else topic_of(reading.sensor)
    )


def _draw(report: Report, path: Path) -> None:
    try:
        picture, count = overlay(report.sight)
    except InvalidInputError as error:
        report.fault(
            "picture", f"it cannot be drawn: {error}", "mend the faults above, or leave out --picture"
        )
        return
    OutputFile(path, PICTURE).write(marked_picture(PIL.Image.fromarray(picture), path))
    report.ok("picture", f"wrote {path}, with {count} of the scan's returns in view")
    if not count:
        report.fault("picture", "the camera sees nothing that the laser sees", "check both mounts' angles")
