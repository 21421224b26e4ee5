"""How a command reaches a service."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from whowhere.errors import InvalidInputError
from whowhere_tools.operations.local_services import local_services

Place = TypeVar("Place", bound=str | Path | None)


@contextmanager
def address_of(
    name: str,
    given: str | None,
    gallery: str | Path | None = None,
    needs: Collection[str] = (),
    changes: Sequence[str] | None = None,
    *,
    fetches: bool = True,
) -> Iterator[str]:
    """The address that the user gave, or that of a service started for the occasion."""
    if given and gallery:
        raise InvalidInputError(
            f"--gallery and --{name} exclude each other: a running service has its own gallery"
        )
    if given and changes:
        raise InvalidInputError(
            f"--set and --{name} exclude each other: a running service has its own settings"
        )
    if given:
        yield given
    else:
        with local_services([name, *needs], gallery, changes=changes, fetches=fetches) as services:
            yield services[name].address


def existing_gallery(gallery: Place) -> Place:
    if gallery and ":/" not in str(gallery) and not Path(str(gallery)).exists():
        raise InvalidInputError(f"the gallery {gallery} does not exist; `whowhere enroll` makes one")
    return gallery
