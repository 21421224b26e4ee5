"""Defines `whowhere calibrate`, which finds the cameras' mounts and clock offsets."""

import math
from contextlib import closing
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from whowhere_cli import options

_RECORDING_S = 120
_LIVE_S = 30


def calibrate(
    out: Annotated[Path, Option(metavar="F.yaml", help="The rig file to write.")],
    recording: Annotated[
        Path | None, Argument(help="A bag of people walking about in view of the laser and the cameras.")
    ] = None,
    rig: options.RigFile = None,
    picture: Annotated[
        Path | None, Option(metavar="F.png", help="Draw the scan over a frame, before and after.")
    ] = None,
    seconds: Annotated[
        float | None,
        Option(min=1, help=f"How much to use.  [default: {_RECORDING_S} of a recording, {_LIVE_S} live]"),
    ] = None,
    as_json: options.AsJson = False,
    scan: options.ScanTopics = None,
    color: options.CameraTopics = None,
    depth: options.CameraTopics = None,
    thermal: options.CameraTopics = None,
    odom: options.Topic = None,
    live_ros: Annotated[bool, Option("--ros", help="Listen to a live ROS 2 robot's topics.")] = False,
    domain: options.RosDomain = 0,
    loopback: options.RosLoopback = False,
    tracker: options.RunningService = None,
    detector: options.RunningService = None,
    overrides: options.SettingOverrides = None,
    credentials: options.Credentials = None,
) -> None:
    """Find each camera's mount and clock offset from people walking about, and write a rig file.

    Example: whowhere calibrate hall.bag --out rig.yaml --picture rig.png
    """
    from whowhere.errors import InvalidInputError
    from whowhere_tools.calibration import calibrate as calibration
    from whowhere_tools.calibration.rig_output import RIG_FILE
    from whowhere_tools.calibration.services import Services
    from whowhere_tools.doctor.picture import check_picture_path
    from whowhere_tools.operations.connect import Endpoint
    from whowhere_tools.output.files import OutputFile

    if bool(recording) == live_ros:
        raise InvalidInputError("give either a recording or --ros")
    OutputFile(out, RIG_FILE).check()
    if picture:
        check_picture_path(picture)
        if picture.resolve() == out.resolve():
            raise InvalidInputError("--out and --picture must be different files")
    topics = options.topics_by_kind(scan, color, depth, thermal, odom)
    running = Endpoint.given(tracker, credentials), Endpoint.given(detector, credentials)
    with closing(Services(*running, overrides)) as services:
        if recording:
            source = calibration.Source.of_recording(recording, topics, rig)
        else:
            source = calibration.Source.of_ros(topics, rig, domain, loopback, seconds or _LIVE_S)
        most_s = (seconds or _RECORDING_S) if recording else math.inf
        files = calibration.Files(rig, out, picture)
        is_settled = calibration.calibrate(source, most_s, files, services, as_json)
    raise Exit(0 if is_settled else 1)
