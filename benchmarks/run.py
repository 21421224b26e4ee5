"""Runs the benchmark, or some of its sections. docs/speed.md explains each table."""

import importlib
import os
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path
from typing import Annotated, TextIO

# These must be set before any library loads. They give whowhere and each peer one thread for its arithmetic.
os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1"))
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# The benchmark uses the tests' helpers, such as their writer of bags and their PostgreSQL server.
sys.path.append(str(Path(__file__).parents[1] / "tests"))

import typer

from inputs import OUT
from support.helpers import ROOT
from tables import SkippedError, put_into

MANUAL = ROOT / "docs" / "speed.md"
# Each section is a module in `sections/`. These run by default, the most important first.
SECTIONS = (
    *("video", "replay", "load", "startup", "single_steps", "without_avx512", "database"),
    *("calls", "commands", "streams", "detector", "tracker", "lidar", "robot", "cameras"),
    *("faces", "gallery", "history", "areas", "alerts", "page"),
)
# These take long or need much disk, so they run only if they are named.
SLOW_SECTIONS = "large_gallery", "tracker_memory"
# A section that takes longer than this has hung, and is stopped so that the others can run.
_LONGEST_SECTION_S = 600


def _time_out(*_: object) -> None:
    raise TimeoutError(f"the section took over {_LONGEST_SECTION_S} s")


def _run_section(name: str, report: TextIO, update_manual: bool) -> bool:
    """Print and store each of a section's tables as soon as it is measured. Return False if it fails."""
    start, outcome = time.monotonic(), "done"
    signal.alarm(_LONGEST_SECTION_S)
    try:
        with tempfile.TemporaryDirectory() as folder:
            for table in importlib.import_module(f"sections.{name}").measure(Path(folder)):
                for file in (sys.stdout, report):
                    print(f"## {table.name}\n\n{table.markdown()}", file=file, flush=True)
                if update_manual:
                    put_into(MANUAL, table)
    except SkippedError as reason:
        outcome = f"skipped, because {reason}"
    except Exception:
        traceback.print_exc()
        outcome = "failed"
    finally:
        signal.alarm(0)
    for file in (sys.stdout, report):
        print(
            f"Section `{name}`, after {time.monotonic() - start:.0f} s: {outcome}.\n", file=file, flush=True
        )
    return outcome != "failed"


def main(
    sections: Annotated[
        list[str] | None, typer.Argument(help=f"Run only these, of: {', '.join(SECTIONS + SLOW_SECTIONS)}.")
    ] = None,
    update_manual: Annotated[
        bool, typer.Option("--update-manual", help="Also rewrite the tables in docs/speed.md.")
    ] = False,
) -> None:
    """Measure whowhere's speed. Print the tables, and write them to out/bench.md."""
    if unknown := set(sections or ()) - {*SECTIONS, *SLOW_SECTIONS}:
        raise typer.BadParameter(f"there is no section {min(unknown)!r}; --help lists them")
    signal.signal(signal.SIGALRM, _time_out)
    OUT.mkdir(exist_ok=True)
    with (OUT / "bench.md").open("w") as report:
        failed = [name for name in sections or SECTIONS if not _run_section(name, report, update_manual)]
    if failed:
        raise SystemExit(f"These sections failed: {', '.join(failed)}")


if __name__ == "__main__":
    typer.run(main)
