"""Finds and reads the image files in a user's folders."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from whowhere import limits
from whowhere.errors import InvalidInputError
from whowhere.images import Image
from whowhere.readings import Frame, SensorKind

SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff")
_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information")
_MAX_BATCH_IMAGES = 200

Key = TypeVar("Key")


def _is_hidden(path: Path) -> bool:
    return any(part.startswith(".") or part in _SYSTEM_FOLDERS for part in path.parts)


def image_paths(path: Path) -> list[Path]:
    """Return the file itself, or the images in a folder and below it by name, without the hidden ones."""
    if not path.exists():
        raise InvalidInputError(f"{path} does not exist")
    if not path.is_dir():
        return [path]
    found = [each for each in path.rglob("*") if each.suffix.lower() in SUFFIXES and each.is_file()]
    if visible := sorted(each for each in found if not _is_hidden(each.relative_to(path))):
        return visible
    raise InvalidInputError(f"{path} holds no pictures ({', '.join(SUFFIXES)})")


def paths_by_person(folder: Path) -> dict[str, list[Path]]:
    """Return each person's image files, from a folder that has a subfolder for each name."""
    if not folder.exists():
        raise InvalidInputError(f"{folder} does not exist")
    subfolders = [each for each in folder.glob("*") if each.is_dir() and not _is_hidden(Path(each.name))]
    if not subfolders:
        raise InvalidInputError(f"{folder} has no subfolder for each name; for a recording, give --labels")
    return {each.name: image_paths(each) for each in sorted(subfolders)}


def read_image(path: Path, kind: SensorKind = SensorKind.COLOR) -> Image:
    """Read an image file. It is decoded once here as a check, so that any error can name the file."""
    try:
        limits.at_most(limits.MESSAGE_BYTES // 2, path.stat().st_size, "bytes in a picture file")
        image = Image.from_file_bytes(path.read_bytes())
        Frame(0, image, kind, str(kind)).pixels()
    except InvalidInputError as error:
        raise InvalidInputError(f"{path}: {error}") from None
    return image


def batches(images: Iterable[tuple[Key, Image]]) -> Iterator[dict[Key, Image]]:
    """Yield the images in batches that each stay within the limits on one call."""
    batch: dict[Key, Image] = {}
    batch_cost = 0.0
    for key, image in images:
        # An image costs the largest fraction that it takes of any limit: on images, on bytes or on pixels.
        cost = max(
            1 / _MAX_BATCH_IMAGES,
            2 * image.byte_count / limits.MESSAGE_BYTES,
            image.pixel_count() / limits.CALL_PIXELS,
        )
        if batch and batch_cost + cost > 1:
            yield batch
            batch, batch_cost = {}, 0.0
        batch[key] = image
        batch_cost += cost
    if batch:
        yield batch
