"""Reads a folder of people's crops, and sends crops to the identity service for enrolment."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from whowhere import limits
from whowhere.identity import IdentityClient
from whowhere.images import Image
from whowhere_tools.output.terminal import say, with_progress
from whowhere_tools.sources.image_files import batches, paths_by_person, read_image

CropsByPerson = Mapping[str, Iterable[Image]]


def read_crop_folder(folder: Path) -> CropsByPerson:
    """Return the crops in each of a folder's subfolders, under the subfolder's name.

    Every name and file is checked now, so that a bad one leaves the gallery as it was. The crops are
    read again as they are used, so they need not all fit in memory.
    """
    paths_by_name = paths_by_person(folder)
    for name, paths in with_progress(paths_by_name.items(), "checking", len(paths_by_name)):
        limits.checked_name(name, f"the folder name {name!r}")
        for path in paths:
            read_image(path)
    return {
        name: (Image.from_file_bytes(path.read_bytes()) for path in paths)
        for name, paths in paths_by_name.items()
    }


def enroll_crops(client: IdentityClient, crops_by_person: CropsByPerson) -> None:
    """Enrol each person, and tell the user how many views the gallery then has."""
    for name, crops in with_progress(crops_by_person.items(), "enrolling", len(crops_by_person)):
        views = [client.enroll(name, batch.values()) for batch in batches(enumerate(crops))]
        say(f"{name}: {views[-1]} views" if views else f"{name}: not enrolled; never seen clearly")
