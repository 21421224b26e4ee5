"""Times the commands that end by themselves, including their start-up."""

import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import cv2
import numpy as np
import psutil

from inputs import Row, looped
from support.bags import writing
from support.helpers import WHOWHERE
from whowhere import Frame, Image, Reading, SensorKind

_BAG_SIZES = "10, 100 s of four sensors"
# Each row has a title, the two sizes of input, and the arguments.
_COMMANDS = (
    ("`enroll`", "50, 500 crops", "enroll crops"),
    ("`identify`", "50, 500 crops", "identify crops"),
    ("`people list`", "5, 50 people", "people list"),
    ("`people export`", "5, 50 people", "people export outfits.jsonl"),
    ("`people import`", "5, 50 people", "people import outfits.jsonl --gallery other.db"),
    ("`detect`", "10, 100 frames", "detect frames"),
    ("`doctor`", _BAG_SIZES, "doctor bag --seconds 100"),
    ("`replay`, with a gallery", _BAG_SIZES, "replay bag --gallery gallery.db"),
    ("`replay --video`", _BAG_SIZES, "replay bag --video people.mp4"),
)


@contextmanager
def running(*words: object, folder: Path | None = None) -> Iterator[psutil.Popen]:
    """Run `whowhere` with these arguments during the block, and then terminate it."""
    line = [WHOWHERE, *map(str, words)]
    with psutil.Popen(line, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.terminate()


def _time_and_memory(line: str, folder: Path) -> str:
    """Run a command. Return its wall time, and the most memory that its processes held together."""
    start, peak = time.perf_counter(), 0
    with (log := folder / "log").open("w") as file:
        process = psutil.Popen([WHOWHERE, *line.split()], cwd=folder, stdout=file, stderr=file)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, sum(each.memory_info().rss for each in (process, *process.children())))
        time.sleep(0.05)
    if process.returncode:
        raise SystemExit(f"whowhere {line} failed: {log.read_text()[-2000:]}")
    return f"{time.perf_counter() - start:.1f} s, {peak / 1e6:.0f} MB"


def _time_to_first_result(folder: Path) -> str:
    start = time.perf_counter()
    with running("replay", "bag", "--gallery", "gallery.db", folder=folder) as process:
        if not process.stdout.readline():
            raise SystemExit("whowhere replay failed")
        return f"{time.perf_counter() - start:.1f} s"


def measure(readings: list[Reading], crops: list[Image], folder: Path) -> Iterator[Row]:
    """Yield a row for each command, measured on a small input and on one that is ten times as large."""
    frame = next(each for each in readings if each.kind is SensorKind.COLOR and isinstance(each, Frame))
    folders = [folder / str(times) for times in (1, 10)]
    for times, subfolder in zip((1, 10), folders, strict=True):
        (subfolder / "frames").mkdir(parents=True)
        for number in range(10 * times):
            (subfolder / "frames" / f"{number}.jpg").write_bytes(frame.image.message.file)
        for number in range(50 * times):
            person = subfolder / "crops" / str(number // 10)
            person.mkdir(parents=True, exist_ok=True)
            cv2.imwrite(str(person / f"{number}.png"), np.flip(crops[number].rgb(), axis=2))
        with writing(subfolder / "bag") as bag:
            bag.robot(list(looped(readings, times)))

    for work, sizes, line in _COMMANDS:
        yield Row(work, sizes, [_time_and_memory(line, subfolder) for subfolder in folders])
    yield Row("`replay`, until its first result", _BAG_SIZES, map(_time_to_first_result, folders))
