"""Commands of the detector."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from whowhere_tools.cli.commands import AsJson, Running, app


@app.command()
def detect(
    path: Annotated[Path, Argument(help="A colour picture, or a folder of them.")],
    background: Annotated[
        Path, Option(help="The same view with nobody in it: a picture, or a folder of them.")
    ],
    min_score: Annotated[
        float, Option(min=0, max=1, help="Leave out weaker boxes. `present` is unchanged.")
    ] = 0,
    detector: Running = None,
    as_json: AsJson = False,
) -> None:
    """Find the people in a fixed camera's pictures.

    Example: whowhere detect door.jpg --background empty.jpg --json
    """
    from whowhere_tools.cli import detection as work

    work.detect(path, background, min_score, detector, as_json)
