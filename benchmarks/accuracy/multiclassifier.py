"""Makes the folders behind the figures in docs/methods/multiclassifier.md, and times a model's answer."""

import csv
import io
import time
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import PIL.Image
import typer

from whowhere.images import Pixels
from whowhere.readings import CAMERAS
from whowhere_services.detector.baselines.multiclassifier.model import Multiclassifier
from whowhere_tools.simulator import sensors
from whowhere_tools.simulator.figures import CAST
from whowhere_tools.simulator.world import World

app = typer.Typer()
Row = tuple[str, str, bool, dict[str, Pixels]]


def _write(folder: Path, rows: Iterable[Row]) -> None:
    lines = ["frame,recording,present"]
    for frame, recording, present, images in rows:
        lines.append(f"{frame},{recording},{present:d}")
        for name, pixels in images.items():
            (folder / name).mkdir(parents=True, exist_ok=True)
            suffix = "jpg" if name == "rgb" else "tif"
            PIL.Image.fromarray(pixels).save(folder / name / f"{frame}.{suffix}", quality=90)
    (folder / "labels.csv").write_text("\n".join(lines) + "\n")


def _drive(seed: int, count: int) -> Iterator[Row]:
    """Yield one frame a second, as in the paper. Those whose people fill under 0.3 % of it are left out."""
    world, rng, kept = World(seed, CAST[:3]), np.random.default_rng(seed), 0
    while kept < count:
        for _ in range(20):
            world.step(0.05)
        solids = world.solids()
        view = sensors.render(solids, world.robot.pose, sensors.COLOR)
        shown = np.isin(view.solid, [index for index, solid in enumerate(solids) if solid.person >= 0]).mean()
        if not 0 < shown < 0.003:
            kept += 1
            images = {
                "rgb": sensors.color(solids, view, rng),
                "depth": sensors.depth(view, rng),
                "thermal": sensors.thermal(solids, view, rng),
            }
            yield f"{seed}-{kept:03}", f"seed {seed}", bool(shown), images


@app.command()
def simulated(folder: Path) -> None:
    """Write 1,000 samples of all three cameras, from five drives with different furniture."""
    _write(folder, (row for seed in range(5) for row in _drive(seed, 200)))


@app.command()
def tiles(mfnet_rgbt: Path, folder: Path) -> None:
    """Write the windows that the data set lists in tiles.csv, as a labelled folder."""
    frames = zipfile.Path(mfnet_rgbt / "frames.zip")

    def row(tile: dict[str, str]) -> Row:
        x0, y0, x1, y1 = (int(tile[edge]) for edge in ("x0", "y0", "x1", "y1"))
        files = {name: (frames / name / f"{tile['frame']}.jpg").read_bytes() for name in ("rgb", "thermal")}
        cut = {
            name: np.asarray(PIL.Image.open(io.BytesIO(file)))[y0:y1, x0:x1] for name, file in files.items()
        }
        return f"{tile['frame']}-{x0}-{y0}", tile["recording"], tile["present"] == "1", cut

    _write(folder, map(row, csv.DictReader((mfnet_rgbt / "tiles.csv").read_text().splitlines())))


@app.command()
def answer(model: Path) -> None:
    """Print a model's CPU time on decoded simulated images, with colour and depth at 640x480."""
    loaded, times = Multiclassifier.load(model), []
    for *_, images in _drive(9, 50):
        images["depth"] = images["depth"].repeat(2, axis=0).repeat(2, axis=1)
        started = time.process_time()
        loaded.present(dict(zip(CAMERAS, images.values(), strict=True)))
        times.append(1e3 * (time.process_time() - started))
    print(f"median {np.median(times):.2f} ms, slowest {max(times):.2f} ms")


if __name__ == "__main__":
    app()
