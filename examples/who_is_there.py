"""Finds the people in pictures and names them, several pictures at once.

Start the services with `whowhere up`, and run: python examples/who_is_there.py door.jpg hall.jpg
"""

import argparse
import asyncio
import sys
from pathlib import Path

import whowhere as ww

# A service takes 64 open calls from one caller, and a few at once are enough to keep it busy.
PICTURES_AT_ONCE = 4


async def who_is_in(path: Path, detector: ww.AsyncDetectorClient, identity: ww.AsyncIdentityClient) -> str:
    """Return the names of the people in one picture, from left to right."""
    image = ww.Image.from_file_bytes(await asyncio.to_thread(path.read_bytes))
    found = await detector.detect(image)
    if found.blind:
        return "cannot tell"
    # The detector also lists unlikely people, after the `count` likely ones.
    boxes = sorted(person.box for person in found.people[: found.count])
    pixels = image.rgb()
    answers = await identity.identify([ww.crop(pixels, box) for box in boxes])
    return ", ".join(answer.name or "a stranger" for answer in answers) or "nobody"


async def main(paths: list[Path], detector_address: str | None, identity_address: str | None) -> None:
    turns = asyncio.Semaphore(PICTURES_AT_ONCE)
    async with (
        ww.AsyncDetectorClient(detector_address) as detector,
        ww.AsyncIdentityClient(identity_address) as identity,
    ):

        async def describe(path: Path) -> None:
            async with turns:
                print(f"{path}: {await who_is_in(path, detector, identity)}")

        await asyncio.gather(*map(describe, paths))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pictures", nargs="+", type=Path)
    parser.add_argument("--detector", metavar="HOST:PORT")
    parser.add_argument("--identity", metavar="HOST:PORT")
    arguments = parser.parse_args()
    try:
        asyncio.run(main(arguments.pictures, arguments.detector, arguments.identity))
    except (ww.WhowhereError, OSError) as error:
        sys.exit(str(error))
