"""Times the commands that end by themselves, with their start-up, on simulated inputs."""

import itertools
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import PIL.Image

from inputs import SEED, TIMES, color_frames, looped, simulated_crops, simulated_drive, with_one_camera
from support.bags import writing
from tables import Growth, Table, growth_table
from timing import Cost, cost_of_command
from whowhere import Reading, Scan, SensorKind
from whowhere_tools.simulator.simulation import Simulation, Truth

_BAG_S, _LABELLED_S, _CALIBRATION_S = 4, 60, 10
_CROPS, _PEOPLE, _BAG = "50, 500 crops", "5, 50 people", f"{_BAG_S}, {10 * _BAG_S} s of four sensors"
# Each row has a title, the two sizes of input, and the command's arguments.
_COMMANDS = (
    ("`enroll`", _CROPS, "enroll crops"),
    ("`identify`", _CROPS, "identify crops"),
    ("`people export`", _PEOPLE, "people export outfits.jsonl"),
    ("`people import`", _PEOPLE, "people import outfits.jsonl --gallery other.db"),
    ("`detect`", "10, 100 frames", "detect frames"),
    ("`doctor`", _BAG, "doctor bag"),
    ("`replay`, with a gallery", _BAG, "replay bag --gallery gallery.db"),
    ("`replay --video`", _BAG, "replay bag --video people.mp4"),
    ("`crops`", _BAG, "crops bag --out seen"),
)


def _write_inputs(folder: Path, times: int) -> None:
    drive = with_one_camera(simulated_drive())
    (folder / "frames").mkdir(parents=True)
    for number, frame in enumerate(color_frames(drive)[: 10 * times]):
        (folder / "frames" / f"{number}.jpg").write_bytes(frame.image.message.file)
    for person, crops in zip(range(5 * times), itertools.cycle(simulated_crops().values())):
        (own := folder / "crops" / f"person {person}").mkdir(parents=True)
        for number, crop in enumerate(crops[:10]):
            PIL.Image.fromarray(crop.rgb()).save(own / f"{number}.jpg", quality=90)
    for name, seconds in (("bag", _BAG_S), ("walk", _CALIBRATION_S)):
        with writing(folder / name) as bag:
            bag.robot(list(looped(drive, seconds, times)))


def _calibrating(folder: Path) -> Cost:
    # In a drive that repeats itself, several mounts fit about equally well. The command does all its work and
    # writes its file, and then reports that doubt with the exit status 1.
    cost = cost_of_command("calibrate", "walk", "--out", "rig.yaml", folder=folder, check=False)
    if not (folder / "rig.yaml").is_file():
        raise RuntimeError("whowhere calibrate wrote no rig file")
    return cost


@cache
def _labelled_scans() -> list[tuple[Reading, list[Truth]]]:
    kinds = SensorKind.LASER, SensorKind.ODOMETRY
    return list(Simulation(SEED, _LABELLED_S, kinds=kinds, parked=True).with_truth())


def _evaluating(folder: Path, lap_s: int, laps: int) -> Cost:
    """Time `evaluate tracks` on a parked robot among six people. Each lap has six new people."""
    folder.mkdir()
    with writing(folder / "bag") as bag:
        bag.robot(list(looped([reading for reading, _ in _labelled_scans()], lap_s, laps)))
    scans = [truths for reading, truths in _labelled_scans() if isinstance(reading, Scan)][: 10 * lap_s]
    rows = [
        f"{label.stamp_ns + lap * lap_s * 10**9},{label.person} {lap},{label.x},{label.y}"
        for lap in range(laps)
        for label in (truth.label for truths in scans for truth in truths)
    ]
    (folder / "truth.csv").write_text("\n".join(["stamp_ns,person,x,y", *rows]))
    return cost_of_command("evaluate", "tracks", "bag", "--truth", "truth.csv", folder=folder)


def _evaluation(folder: Path) -> Iterator[Growth]:
    # Start-up would hide how the work grows, so the cost of a recording of one second is subtracted too.
    start_up = _evaluating(folder / "one second", 1, 1)
    costs = [_evaluating(folder / f"{laps} laps", _LABELLED_S, laps) for laps in TIMES]
    sizes = ", ".join(f"{6 * 10 * _LABELLED_S * laps:,}" for laps in TIMES) + " rows"
    yield Growth("`evaluate tracks`", sizes, costs)
    rest = [
        Cost(cpu_s - start_up.cpu_s, elapsed_s - start_up.elapsed_s, mb) for cpu_s, elapsed_s, mb in costs
    ]
    yield Growth("the same, without start-up", sizes, rest)


def measure(folder: Path) -> Iterator[Table]:
    for times in TIMES:
        _write_inputs(folder / str(times), times)
    growths = [
        Growth(work, sizes, [cost_of_command(*line.split(), folder=folder / str(times)) for times in TIMES])
        for work, sizes, line in _COMMANDS
    ]
    sizes = f"{_CALIBRATION_S}, {10 * _CALIBRATION_S} s of four sensors"
    growths.append(Growth("`calibrate`", sizes, [_calibrating(folder / str(times)) for times in TIMES]))
    yield growth_table("commands", [*growths, *_evaluation(folder)])
