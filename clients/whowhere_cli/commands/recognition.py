"""Commands that fetch models, and train and score recognition."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from whowhere_cli.commands import AsJson, app, evaluate, train

models = typer.Typer(
    help="The networks that the services load. WHOWHERE_MODELS sets their folder.", no_args_is_help=True
)
app.add_typer(models, name="models")


@models.command()
def fetch(
    services: Annotated[
        list[str] | None, Argument(metavar="[SERVICE]...", help="Only for these. By default, for all.")
    ] = None,
) -> None:
    """Download the pretrained weights, check them, and build the networks that are missing.

    Example: whowhere models fetch identity
    """
    from whowhere_cli import models as work

    work.fetch(services)


@models.command(name="list")
def list_models(as_json: AsJson = False) -> None:
    """Say what each network is made from, and whether it is built."""
    from whowhere_cli import models as work

    work.show(as_json)


Crops = Annotated[
    Path,
    Argument(
        metavar="FOLDER",
        help="A subfolder of crops for each name; or index.csv, with file, person, camera and frame.",
    ),
]
Split = Annotated[str | None, Option(help="Only the rows of index.csv with this in their column `split`.")]


@evaluate.command(name="identity")
def evaluate_identity(
    folder: Crops,
    split: Split = None,
    methods: Annotated[
        list[str] | None, Option("--method", help="It may be repeated.  [default: all six]")
    ] = None,
    repeats: Annotated[int, Option(min=2, max=1000, help="Random splits, in the paper's protocol.")] = 10,
    pictures: Annotated[
        Path | None, Option(metavar="FOLDER", help="Draw confusion.png and open-set.png there.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Score each method by the paper's protocol, and on later frames, other cameras and strangers.

    Example: whowhere evaluate identity crops/ --pictures report/
    """
    from whowhere_training.evaluation import reid as work

    work.evaluate(folder, split, methods, repeats, pictures, as_json)


@train.command(name="identity")
def train_identity(
    folder: Crops,
    out: Annotated[Path, Option(metavar="FOLDER", help="For network.npz and metric.npz.")],
    split: Split = None,
    steps: Annotated[int, Option(min=20, help="Each shows the network 64 crops.")] = 500,
) -> None:
    """Rebuild the default descriptor's weights. Enrolling people needs no training.

    Example: whowhere train identity ward --split train --out weights
    """
    from whowhere_training.reid import train as work

    work.train(folder, split, steps, out)
