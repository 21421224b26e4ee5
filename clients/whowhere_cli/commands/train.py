"""Defines `whowhere train`, which fits each of the models."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from whowhere_cli import options

group = typer.Typer(help="Fit a model.", no_args_is_help=True)


@group.command("detector")
def train_detector(
    sets: Annotated[list[Path], Argument(help="Labelled sets, of which the split `train` is used.")],
    out: Annotated[Path, Option(metavar="F.onnx", help="The network. Its weights go to F.safetensors.")],
    without: Annotated[
        list[str] | None, Option(metavar="RECORDING", help="Leave it out. It may be repeated.")
    ] = None,
    rounds: Annotated[int, Option(min=1, help="Each takes about half a second on one core.")] = 1800,
    slim: Annotated[
        int, Option(min=0, metavar="ROUNDS", help="Then prune it to run faster. Each takes about a second.")
    ] = 0,
    scenes: Annotated[int, Option(min=1, max=20_000, help="Simulated scenes to add.")] = 1500,
    seed: Annotated[int, Option(min=0)] = 0,
) -> None:
    """Train the detector's network. It needs the `train` extra, and no GPU.

    Example: whowhere train detector office --out office.onnx
    """
    from whowhere_training.detector.train import train

    train(sets, without or (), out, rounds, slim, scenes, seed)


@group.command("laser")
def train_laser(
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
    from whowhere_training.laser.train import train

    train(folder, out, hold_out or [], clips, epochs, seed)


@group.command("multiclassifier")
def train_multiclassifier(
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
    scan: options.ScanTopics = None,
    color: options.Topic = None,
    depth: options.Topic = None,
    thermal: options.Topic = None,
    odom: options.Topic = None,
    rig: options.RigFile = None,
    gateway: options.RunningService = None,
    detector: options.RunningService = None,
    overrides: options.SettingOverrides = None,
    as_json: options.AsJson = False,
    credentials: options.Credentials = None,
) -> None:
    """Fit Susperregi et al.'s presence classifier to one site, and write a report.

    Example: whowhere train multiclassifier shop-floor --out shop-floor.safetensors
    """
    from whowhere_tools.operations.connect import Endpoint
    from whowhere_training.multiclassifier.train import Options, train

    topics = options.topics_by_kind(scan, color, depth, thermal, odom)
    reading = Options(
        topics,
        rig,
        thermal_view,
        default_score,
        gateway=Endpoint.given(gateway, credentials),
        detector=Endpoint.given(detector, credentials),
        changes=overrides or [],
    )
    train(sources, reading, out, report, jobs, as_json)


@group.command("identity")
def train_identity(
    folder: options.CropFolder,
    out: Annotated[Path, Option(metavar="FOLDER", help="For network.npz and metric.npz.")],
    split: options.CropSplit = None,
    steps: Annotated[int, Option(min=20, help="Each shows the network 64 crops.")] = 500,
) -> None:
    """Rebuild the default descriptor's weights. Enrolling people needs no training.

    Example: whowhere train identity ward --split train --out weights
    """
    from whowhere_training.reid.train import train

    train(folder, split, steps, out)
