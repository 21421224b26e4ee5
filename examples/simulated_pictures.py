"""Saves pictures of simulated people, so that you can try detection and identification without a camera.

The folder `ada` gets 20 pictures of the person in the orange top, and `door.jpg` shows that person among
others. Run: python examples/simulated_pictures.py
"""

import sys
from collections.abc import Iterable
from pathlib import Path

import whowhere as ww
from whowhere_tools.simulator.figures import CAST
from whowhere_tools.simulator.simulation import Simulation, introductions


def jpeg_files(readings: Iterable[ww.Reading]) -> list[bytes]:
    return [each.image.message.file for each in readings if isinstance(each, ww.Frame)]


def main() -> None:
    folder, group = Path("ada"), Path("door.jpg")
    if folder.exists() or group.exists():
        sys.exit(f"{folder} or {group} exists already; delete them, or run this in another folder")
    folder.mkdir()
    alone, _ = introductions(CAST[:1], seed=0, views=20)
    for number, file in enumerate(jpeg_files(alone)):
        (folder / f"{number}.jpg").write_bytes(file)
    group.write_bytes(jpeg_files(Simulation(seconds=1, kinds=[ww.SensorKind.COLOR]).readings())[-1])
    print(f"Wrote {folder}/ and {group}.")


if __name__ == "__main__":
    main()
