"""`make bench`: whowhere beside its peers, under load, and through each interface."""

import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

# Before any library loads: one thread for whowhere and for each peer.
os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1"))
# For the tests' writers of bags and topics.
sys.path.append(str(Path(__file__).parents[1] / "tests"))

import typer
from matplotlib.figure import Figure

import interfaces
import load
import rivals


def _plot(comparisons: Sequence[rivals.Comparison], path: Path) -> None:
    figure = Figure(figsize=(11, 1 + 0.6 * len(comparisons)), layout="constrained")
    axes, rows = figure.subplots(), range(len(comparisons))
    for shift, label, colour, seconds in (
        (-0.19, "whowhere", "#1f77b4", [each.ours_s for each in comparisons]),
        (0.19, "beside it", "#b0b0b0", [each.theirs_s for each in comparisons]),
    ):
        bars = axes.barh(
            [row + shift for row in rows], [1000 * each for each in seconds], 0.38, color=colour, label=label
        )
        axes.bar_label(bars, fmt="{:.3g}", padding=3)
    axes.set_yticks(rows, [f"{each.work.replace('`', '')}\nbeside {each.peer}" for each in comparisons])
    axes.set(xscale="log", xlabel="milliseconds of CPU on one thread; less is better")
    axes.margins(x=0.08)
    axes.invert_yaxis()
    axes.legend()
    figure.savefig(path)


def _beside_peers(python: Path, folder: Path, out: Path) -> Iterator[str]:
    yield from ("| work | whowhere | beside | its time | its time over ours |", "| --- " * 5 + "|")
    comparisons = []
    for each in rivals.measure(python, folder):
        comparisons.append(each)
        ours, theirs, ratio = 1000 * each.ours_s, 1000 * each.theirs_s, each.theirs_s / each.ours_s
        yield f"| {each.work} | {ours:.3g} ms | {each.peer} | {theirs:.3g} ms | {ratio:.3g} |"
    _plot(comparisons, out / "bench.png")


def main(
    peers_python: Annotated[Path, typer.Argument(help="Of an environment with peers/requirements.txt.")],
    only: Annotated[str, typer.Option(help="peers, load or interfaces.")] = "",
    out: Path = Path("out"),
) -> None:
    """Print the tables, and write bench.md and bench.png."""
    out.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as name, (out / "bench.md").open("w") as file:
        tables = {
            "peers": _beside_peers(peers_python, Path(name), out),
            "load": load.measure(Path(name)),
            "interfaces": interfaces.measure(Path(name)),
        }
        for title in [only] if only else tables:
            for line in tables[title]:
                print(line, flush=True)
                print(line, file=file)
            print(file=file)


if __name__ == "__main__":
    typer.run(main)
