"""The command that fits the paper's multiclassifier."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from whowhere_cli.commands import AsJson, Running, SettingOverrides, Topic, train
from whowhere_cli.commands.streaming import Rig, Scans, by_kind


@train.command()
def multiclassifier(
    sources: Annotated[
        list[Path],
        Argument(
            metavar="FOLDER | BAG...",
            help="A folder with labels.csv and two or three of rgb/, depth/ and thermal/. "
            "Or unlabelled bags, which their laser's tracks label.",
        ),
    ],
    out: Annotated[Path, Option(metavar="MODEL", help="The model file to write.")],
    report: Annotated[
        Path | None, Option(metavar="F.html", help="The report.  [default: MODEL, ending in .html]")
    ] = None,
    thermal_view: Annotated[
        tuple[float, float, float, float] | None,
        Option(
            metavar="X0 Y0 X1 Y1",
            help="For a folder: the camera's pixels that the thermal sensor covers.  [default: all]",
        ),
    ] = None,
    default_score: Annotated[
        bool, Option("--default-score", help="Take the default detector's score as one more cue.")
    ] = False,
    jobs: Annotated[int | None, Option(min=1, help="Processes.  [default: one a core, up to 8]")] = None,
    scan: Scans = None,
    color: Topic = None,
    depth: Topic = None,
    thermal: Topic = None,
    odom: Topic = None,
    rig: Rig = None,
    gateway: Running = None,
    detector: Running = None,
    changes: SettingOverrides = None,
    as_json: AsJson = False,
) -> None:
    """Fit Susperregi et al.'s presence classifier to one site, and write a report.

    Example: whowhere train multiclassifier shop-floor --out shop-floor.safetensors
    """
    from whowhere_training.multiclassifier import train as work

    topics = by_kind(scan, color, depth, thermal, odom)
    options = work.Options(topics, rig, thermal_view, default_score, gateway, detector, changes or [])
    work.train(sources, options, out, report, jobs, as_json)
