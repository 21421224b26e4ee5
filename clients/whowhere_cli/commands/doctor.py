"""Defines `whowhere doctor`, which checks a recording, a live robot or the running services."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from whowhere_cli import options

_RECORDING_S = 60
_LIVE_S = 5


def doctor(
    recording: Annotated[
        Path | None, Argument(help="A bag or a video. Without it or --ros, the running services are asked.")
    ] = None,
    picture: Annotated[
        Path | None, Option(metavar="F.png", help="Draw the scan over a camera frame, to check calibration.")
    ] = None,
    seconds: Annotated[
        float | None,
        Option(
            min=0.1, help=f"How much to examine.  [default: {_RECORDING_S} of a recording, {_LIVE_S} live]"
        ),
    ] = None,
    as_json: options.AsJson = False,
    scan: options.ScanTopics = None,
    color: options.CameraTopics = None,
    depth: options.CameraTopics = None,
    thermal: options.CameraTopics = None,
    odom: options.Topic = None,
    rig: options.RigFile = None,
    live_ros: Annotated[bool, Option("--ros", help="Examine a live ROS 2 robot's topics.")] = False,
    domain: options.RosDomain = 0,
    loopback: options.RosLoopback = False,
    gateway: options.RunningService = None,
    tracker: options.RunningService = None,
    detector: options.RunningService = None,
    identity: options.RunningService = None,
    robot: Annotated[str, Option(metavar="NAME", help="Examine only this robot of a running gateway.")] = "",
    credentials: options.Credentials = None,
) -> None:
    """Check a recording, a live robot or the running services, and say how to fix each fault.

    Example: whowhere doctor hall.bag --picture check.png
    """
    from whowhere.errors import InvalidInputError
    from whowhere_tools.calibration.services import Services
    from whowhere_tools.doctor import examine
    from whowhere_tools.doctor.picture import check_picture_path, write_picture
    from whowhere_tools.doctor.printing import print_report
    from whowhere_tools.operations.connect import Endpoint

    topics = options.topics_by_kind(scan, color, depth, thermal, odom)
    if not (recording or live_ros) and (rig or any(topics.values())):
        raise InvalidInputError("topics and --rig need a recording or --ros")
    if recording and live_ros:
        raise InvalidInputError("a recording and --ros exclude each other")
    if picture:
        check_picture_path(picture)

    running = Endpoint.given(tracker, credentials), Endpoint.given(detector, credentials)
    if recording or live_ros:
        # The doctor says which models are here, and so must not download any.
        with closing(Services(*running, fetches=False)) as services:
            if recording:
                report = examine.of_recording(recording, topics, rig, seconds or _RECORDING_S, services)
            else:
                report = examine.of_ros(topics, rig, domain, loopback, seconds or _LIVE_S, services)
    else:
        addresses = {"gateway": gateway, "tracker": tracker, "detector": detector, "identity": identity}
        report = examine.of_services(addresses, credentials, robot, seconds or _LIVE_S)

    if picture:
        write_picture(report, picture)
    print_report(report, as_json)
    raise Exit(1 if report.fault_count else 0)
