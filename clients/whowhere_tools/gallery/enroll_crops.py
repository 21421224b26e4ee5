"""Sends people's crops to the identity service for enrolment, and tells the user what became of them."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from whowhere import limits
from whowhere.identity import IdentityClient
from whowhere.images import Image
from whowhere.results.gallery import Enrolled
from whowhere_tools.output.gallery_text import counted
from whowhere_tools.output.terminal import say, with_progress
from whowhere_tools.sources.image_files import batches, paths_by_person, read_image

CropsByPerson = Mapping[str, Sequence[Image] | Sequence[Path]]
"""Files are read only as they are used, so they need not all fit in memory."""


def check_files(paths_by_name: Mapping[str, Sequence[Path]]) -> None:
    """Check every name and file before any is enrolled, so that a bad one leaves the gallery as it was."""
    for name, paths in with_progress(paths_by_name.items(), "checking", len(paths_by_name)):
        limits.checked_name(name, f"the name {name!r}")
        for path in paths:
            read_image(path)


def read_crop_folder(folder: Path) -> CropsByPerson:
    """Return the crops in each of a folder's subfolders, under the subfolder's name."""
    paths_by_name = paths_by_person(folder)
    check_files(paths_by_name)
    return paths_by_name


def batches_of(pictures: Sequence[Image | Path]) -> Iterable[dict[int, Image]]:
    """Return the pictures by their index, in batches that each fit in one call."""
    return batches(
        (index, Image.from_file_bytes(each.read_bytes()) if isinstance(each, Path) else each)
        for index, each in enumerate(pictures)
    )


def say_corrections(name: str, enrolled: Enrolled) -> None:
    for other in enrolled.taken_from:
        outcome = f"is now merged into {name}" if other in enrolled.merged else "has now lost them"
        say(f"{name}: the same pictures were enrolled as {other}, who {outcome}")


def enroll_crops(client: IdentityClient, crops_by_person: CropsByPerson) -> None:
    """Enrol each person, and tell the user how many views the gallery then has, and what was left out."""
    for name, crops in with_progress(crops_by_person.items(), "enrolling", len(crops_by_person)):
        enrolled, left_out = None, []
        for batch in batches_of(crops):
            enrolled = client.enroll_crops(name, batch.values())
            left_out += [crops[list(batch)[place]] for place in enrolled.left_out]
            say_corrections(name, enrolled)
        say(f"{name}: {enrolled.views} views" if enrolled else f"{name}: not enrolled; never seen clearly")
        if left_out:
            say(
                f"{name}: left out {counted(len(left_out), 'crop')} unlike the others; "
                "if they show this person in other clothes, enrol them by themselves"
            )
        for crop in left_out:
            if isinstance(crop, Path):
                say(f"  {crop}")
