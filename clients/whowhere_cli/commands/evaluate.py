"""Defines `whowhere evaluate`, which scores each of the methods against labels."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from whowhere_cli import options

group = typer.Typer(help="Score a method against the truth.", no_args_is_help=True)


@group.command("detector")
def evaluate_detector(
    folder: Annotated[Path | None, Argument(help="A labelled set. Without one, the simulator.")] = None,
    split: Annotated[str, Option(help="The rows of labels.csv to score.")] = "test",
    detector: options.RunningService = None,
    overrides: options.SettingOverrides = None,
    as_json: options.AsJson = False,
    credentials: options.Credentials = None,
) -> None:
    """Score the detector with each subset of a set's sensors.

    Example: whowhere evaluate detector office
    """
    from whowhere_tools.operations.connect import Endpoint
    from whowhere_training.evaluation.detection import evaluate

    evaluate(folder, split, Endpoint.given(detector, credentials), overrides, as_json)


@group.command("tracks")
def evaluate_tracks(
    recording: Annotated[Path, Argument(help="A ROS bag, or a labelled laser recording as a .npz file.")],
    truth: Annotated[
        Path | None, Option(metavar="F.csv", help="For a bag: rows of stamp_ns, person, x, y.")
    ] = None,
    every_moment: Annotated[
        bool, Option("--every-moment", help="Score the moments with no row too: nobody was there.")
    ] = False,
    scan: options.ScanTopics = None,
    color: options.CameraTopics = None,
    depth: options.CameraTopics = None,
    thermal: options.CameraTopics = None,
    odom: options.Topic = None,
    rig: options.RigFile = None,
    overrides: options.SettingOverrides = None,
    as_json: options.AsJson = False,
) -> None:
    """Score the tracks of a recording: MOTA, IDF1, misses, false tracks a minute and recall by range.

    Example: whowhere evaluate tracks hall.bag --truth hall.csv --set tracker.method=minima
    """
    from whowhere_training.evaluation.tracking import evaluate

    topics = options.topics_by_kind(scan, color, depth, thermal, odom)
    evaluate(recording, truth, every_moment, topics, rig, overrides, as_json)


@group.command("identity")
def evaluate_identity(
    folder: options.CropFolder,
    split: options.CropSplit = None,
    methods: Annotated[
        list[str] | None, Option("--method", help="It may be repeated.  [default: all six]")
    ] = None,
    network: Annotated[
        Path | None,
        Option(
            metavar="F.onnx",
            dir_okay=False,
            help="Also score your own re-identification network.",
        ),
    ] = None,
    repeats: Annotated[int, Option(min=2, max=1000, help="Random splits, in the paper's protocol.")] = 10,
    pictures: Annotated[
        Path | None, Option(metavar="FOLDER", help="Draw confusion.png and open-set.png there.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Score each method by the paper's protocol, and on later frames, other cameras and strangers.

    Example: whowhere evaluate identity crops/ --pictures report/
    """
    from whowhere_training.evaluation.reid import evaluate

    evaluate(folder, split, methods, repeats, pictures, as_json, network)
