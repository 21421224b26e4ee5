"""Commands of the detector."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from whowhere_cli.commands import AsJson, Running, SettingOverrides, app, evaluate, train


@app.command()
def detect(
    path: Annotated[Path | None, Argument(help="A colour picture, or a folder of them.")] = None,
    depth: Annotated[
        Path | None, Option(help="16-bit millimetres or float metres. Folders pair by file stem.")
    ] = None,
    thermal: Annotated[Path | None, Option(help="Grey counts or float degrees, paired likewise.")] = None,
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
    detector: Running = None,
    changes: SettingOverrides = None,
    as_json: AsJson = False,
) -> None:
    """Find the people in colour, depth or thermal pictures.

    Example: whowhere detect hall.jpg --depth hall.png --draw drawn
    """
    from whowhere.readings import CAMERAS
    from whowhere_cli import detection as work

    paths = {kind: given for kind, given in zip(CAMERAS, (path, depth, thermal), strict=True) if given}
    work.detect(paths, rig, background, work.Output(min_score, as_json, draw), detector, changes)


@train.command("detector")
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
    from whowhere_training.detector import train as work

    work.train(sets, without or (), out, rounds, slim, scenes, seed)


@evaluate.command("detector")
def evaluate_detector(
    folder: Annotated[Path | None, Argument(help="A labelled set. Without one, the simulator.")] = None,
    split: Annotated[str, Option(help="The rows of labels.csv to score.")] = "test",
    detector: Running = None,
    changes: SettingOverrides = None,
    as_json: AsJson = False,
) -> None:
    """Score the detector with each subset of a set's sensors.

    Example: whowhere evaluate detector office
    """
    from whowhere_training.evaluation import detection as work

    work.evaluate(folder, split, detector, changes, as_json)
