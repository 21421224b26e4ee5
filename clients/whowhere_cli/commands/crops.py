"""Defines `whowhere crops`, which sorts a recording's people into folders for `whowhere enroll`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from whowhere_cli import options


def crops(
    recording: Annotated[Path, Argument(help="A ROS 1 bag, a ROS 2 bag or a video file.")],
    out: Annotated[Path, Option(metavar="FOLDER", help="A new or empty folder.")],
    scan: options.ScanTopics = None,
    color: options.CameraTopics = None,
    depth: options.CameraTopics = None,
    thermal: options.CameraTopics = None,
    odom: options.Topic = None,
    rig: options.RigFile = None,
    overrides: options.SettingOverrides = None,
) -> None:
    """Write a folder of crops for each person seen, to rename and enrol.

    Example: whowhere crops hall.bag --out seen/
    """
    from whowhere_tools.gallery.crop_folders import write_crop_folders
    from whowhere_tools.output.files import OutputFolder
    from whowhere_tools.sources.recording import open_recording

    source = open_recording(recording, options.topics_by_kind(scan, color, depth, thermal, odom), rig)
    write_crop_folders(source, OutputFolder(out), overrides or ())
