"""Defines `whowhere detect`, which finds the people in image files."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from whowhere_cli import options


def detect(
    path: Annotated[Path | None, Argument(help="A colour picture, or a folder of them.")] = None,
    depth: Annotated[
        Path | None, Option(help="Depth, in 16-bit millimetres or float metres. Folders pair by file stem.")
    ] = None,
    thermal: Annotated[
        Path | None, Option(help="Heat, in grey counts or float degrees. Folders pair by file stem.")
    ] = None,
    rig: Annotated[
        Path | None, Option(metavar="F.yaml", help="The cameras' lenses and mounts. Positions need a lens.")
    ] = None,
    background: Annotated[
        Path | None,
        Option(help="Find what differs from this view with nobody in it: a picture, or a folder of them."),
    ] = None,
    min_score: Annotated[
        float | None,
        Option(
            min=0,
            max=1,
            help="Leave out weaker boxes. `present` is unchanged.  [default: 0.5, or 0 with --background]",
        ),
    ] = None,
    draw: Annotated[Path | None, Option(metavar="FOLDER", help="Save each answer as a picture here.")] = None,
    detector: options.RunningService = None,
    overrides: options.SettingOverrides = None,
    as_json: options.AsJson = False,
    credentials: options.Credentials = None,
) -> None:
    """Find the people in colour, depth or thermal pictures.

    Example: whowhere detect hall.jpg --depth hall.png --draw drawn
    """
    from whowhere.readings import CAMERAS
    from whowhere_tools.detection.detect_files import DetectionOutput, detect_files
    from whowhere_tools.operations.connect import Endpoint

    paths = {kind: given for kind, given in zip(CAMERAS, (path, depth, thermal), strict=True) if given}
    output = DetectionOutput(min_score, as_json, draw)
    detect_files(paths, rig, background, output, Endpoint.given(detector, credentials), overrides)
