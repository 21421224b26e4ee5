"""Pictures in folders, as users keep them."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from whowhere import limits
from whowhere.errors import InvalidInputError
from whowhere.images import Image
from whowhere.readings import Frame, SensorKind

SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff")
_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information")
_BATCH_IMAGES = 200

Key = TypeVar("Key")


def _is_hidden(path: Path) -> bool:
    return any(part.startswith(".") or part in _SYSTEM_FOLDERS for part in path.parts)


def image_paths(path: Path) -> list[Path]:
    """The file itself, or the pictures in a folder and below it, in order of name."""
    if not path.exists():
        raise InvalidInputError(f"{path} does not exist")
    if not path.is_dir():
        return [path]
    found = [each for each in path.rglob("*") if each.suffix.lower() in SUFFIXES and each.is_file()]
    if shown := sorted(each for each in found if not _is_hidden(each.relative_to(path))):
        return shown
    raise InvalidInputError(f"{path} holds no pictures ({', '.join(SUFFIXES)})")


def paths_by_person(folder: Path) -> dict[str, list[Path]]:
    if not folder.exists():
        raise InvalidInputError(f"{folder} does not exist")
    subfolders = [each for each in folder.glob("*") if each.is_dir() and not _is_hidden(Path(each.name))]
    if not subfolders:
        raise InvalidInputError(f"{folder} has no subfolder for each name; for a recording, give --labels")
    return {each.name: image_paths(each) for each in sorted(subfolders)}


def read_image(path: Path, kind: SensorKind = SensorKind.COLOR) -> Image:
    """Decoded once here, so that an error names the file."""
    try:
        limits.at_most(limits.MESSAGE_BYTES // 2, path.stat().st_size, "bytes in a picture file")
        image = Image.from_file_bytes(path.read_bytes())
        Frame(0, image, kind, str(kind)).pixels()
    except InvalidInputError as error:
        raise InvalidInputError(f"{path}: {error}") from None
    return image


def batches(images: Iterable[tuple[Key, Image]]) -> Iterator[dict[Key, Image]]:
    """Groups that stay within the limits on one call."""
    batch: dict[Key, Image] = {}
    share = 0.0
    for key, image in images:
        cost = max(
            1 / _BATCH_IMAGES,
            2 * image.byte_count / limits.MESSAGE_BYTES,
            image.pixel_count() / limits.CALL_PIXELS,
        )
        if batch and share + cost > 1:
            yield batch
            batch, share = {}, 0.0
        batch[key] = image
        share += cost
    if batch:
        yield batch
