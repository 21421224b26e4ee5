"""Times enrolling and naming faces, through the SDK and the commands, on real portraits and crops."""

import csv
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import cv2

from galleries import add_made_up_faces
from inputs import TIMES, real_data
from support.gallery import serving
from tables import Growth, SkippedError, Table, growth_table
from timing import cost_of, cost_of_command
from whowhere import IdentityClient, Image
from whowhere_services.identity.models import YUNET

_PORTRAITS = "5, 50 people with 4 portraits"


def _test_pictures(name: str) -> list[list[bytes]]:
    """Return the JPEG files of each person in the test split of a real set."""
    folder, files = real_data(f"identity/{name}"), defaultdict(list)
    with zipfile.ZipFile(folder / "crops.zip") as archive:
        for row in csv.DictReader((folder / "index.csv").read_text().splitlines()):
            if row["split"] == "test":
                files[row["person"]].append(archive.read(row["file"]))
    return list(files.values())


def _commands(people: Sequence[Sequence[bytes]], folder: Path) -> Iterator[Growth]:
    for times in TIMES:
        for person, files in enumerate(people[: 5 * times]):
            (own := folder / str(times) / "badges" / f"person {person}").mkdir(parents=True)
            for number, file in enumerate(files):
                (own / f"{number}.jpg").write_bytes(file)
    for command in ("enroll", "identify"):
        costs = [cost_of_command(command, "badges", "--faces", folder=folder / str(times)) for times in TIMES]
        yield Growth(f"`{command} --faces`", _PORTRAITS, costs)


def _portrait_calls(client: IdentityClient, people: Sequence[Sequence[Image]]) -> Iterator[Growth]:
    def enrol(numbers: range) -> None:
        for number in numbers:
            client.enroll_faces(f"badge {number}", people[number])

    # The first call loads the networks.
    enrol(range(1))
    yield Growth(
        "`Enroll`, a call for each person", _PORTRAITS, [cost_of(partial(enrol, range(5 * n))) for n in TIMES]
    )
    portraits = [portrait for own in people for portrait in own]
    costs = [
        cost_of(partial(client.identify_faces, portraits[: 10 * times]), warm_up=True) for times in TIMES
    ]
    yield Growth("`Identify`", "10, 100 portraits", costs)
    enlarged = (Image.jpeg(cv2.resize(portraits[0].rgb(), (side, side))) for side in (1095, 3464))
    costs = [cost_of(partial(client.identify_faces, [each]), 3) for each in enlarged]
    yield Growth("`Identify`, one portrait", "1.2, 12 megapixels", costs)


def _calls_among_many(client: IdentityClient, portrait: Image, crops: Sequence[Image]) -> Iterator[Growth]:
    calls = {
        "`Identify`, one portrait": partial(client.identify_faces, [portrait]),
        "`Verify`, one portrait": partial(client.verify_faces, "badge 0", [portrait]),
        f"`Identify`, {len(crops)} crops, heads ignored": partial(client.identify, crops, with_faces=False),
        f"`Identify`, {len(crops)} crops, heads searched": partial(client.identify, crops),
    }
    costs = defaultdict(list)
    for numbers in (range(1000), range(1000, 10_000)):
        add_made_up_faces(client, numbers)
        for work, call in calls.items():
            costs[work].append(cost_of(call, 5, warm_up=True))
    yield from (Growth(work, "1,000, 10,000 faces", own) for work, own in costs.items())


def measure(folder: Path) -> Iterator[Table]:
    if not YUNET.path.is_file():
        raise SkippedError("the face models are not in the models' folder")
    files = _test_pictures("lfw")
    people = [[Image.from_file_bytes(file) for file in own] for own in files]
    crops = [Image.from_file_bytes(file) for file in _test_pictures("pku")[0][:10]]
    with serving(folder / "gallery.db") as client:
        client.enroll("walker", crops)
        growths = [*_portrait_calls(client, people), *_calls_among_many(client, people[0][0], crops)]
    yield growth_table("faces", [*growths, *_commands(files, folder)])
