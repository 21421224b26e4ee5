"""Commands that train and score the tracker."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from whowhere_cli.commands import AsJson, SettingOverrides, Topic, evaluate, train
from whowhere_cli.commands.streaming import Rig, Scans, by_kind


@train.command()
def laser(
    folder: Annotated[Path, Argument(help="Labelled laser recordings, as .npz files.")],
    out: Annotated[Path, Option(metavar="F.npz", help="The weights, for the tracker's --weights.")],
    hold_out: Annotated[
        list[str] | None, Option(metavar="NAME", help="A recording not to learn from. It may be repeated.")
    ] = None,
    clips: Annotated[int, Option(min=10, max=100_000, help="How many short scenes to make.")] = 20_000,
    epochs: Annotated[int, Option(min=1, help="How often to go through them.")] = 13,
    seed: Annotated[int, Option(min=0, help="Sets the scenes and the first weights.")] = 0,
) -> None:
    """Fit the laser detector to real recordings and simulated scenes. It needs the [train] extra.

    Example: whowhere train laser recordings --out laser.npz
    """
    from whowhere_training.laser import train as work

    work.train(folder, out, hold_out or [], clips, epochs, seed)


@evaluate.command()
def tracks(
    recording: Annotated[Path, Argument(help="A ROS bag, or a labelled laser recording as a .npz file.")],
    truth: Annotated[
        Path | None, Option(metavar="F.csv", help="For a bag: rows of stamp_ns, person, x, y.")
    ] = None,
    every_moment: Annotated[
        bool, Option("--every-moment", help="Score the moments with no row too: nobody was there.")
    ] = False,
    scan: Scans = None,
    color: Topic = None,
    depth: Topic = None,
    thermal: Topic = None,
    odom: Topic = None,
    rig: Rig = None,
    changes: SettingOverrides = None,
    as_json: AsJson = False,
) -> None:
    """Score the tracks of a recording: MOTA, IDF1, misses, false tracks a minute and recall by range.

    Example: whowhere evaluate tracks hall.bag --truth hall.csv --set tracker.method=minima
    """
    from whowhere_training.evaluation import tracking

    topics = by_kind(scan, color, depth, thermal, odom)
    tracking.evaluate(recording, truth, every_moment, topics, rig, changes, as_json)
