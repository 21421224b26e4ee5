"""Answers the page's calls about the gallery. Each blocks, and so runs on a thread."""

import base64
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict

from pydantic import NonNegativeInt

from whowhere import limits
from whowhere.errors import InvalidInputError
from whowhere.identity import IdentityClient
from whowhere.images import Image
from whowhere_tools.web_view.name_search import NameSearch
from whowhere_tools.web_view.services import Services

_PAGE_SIZE = 50


class GalleryCalls:
    """Lists and changes the gallery.

    A person is given by their id, because their name may pass to somebody else while a dialog is open.
    """

    def __init__(self, services: Services, names: NameSearch) -> None:
        self._services, self._names = services, names

    def people(self, search: str = "", page: NonNegativeInt = 0) -> dict[str, object]:
        """Return one page of those whose name matches. Past the end, it is the last page."""
        found = self._names.find(search)
        page = min(page, max(len(found) - 1, 0) // _PAGE_SIZE)
        first = page * _PAGE_SIZE
        return {
            "people": [asdict(each) for each in found[first : first + _PAGE_SIZE]],
            "page": page,
            "first": first,
            "found": len(found),
            "enrolled": len(self._names.find("")),
        }

    def person_id(self, name: str) -> int | None:
        """Return the id of the person who has exactly this name now, or None."""
        self._names.invalidate()
        return next((each.person for each in self._names.find(name) if each.name == name), None)

    def enroll(self, name: str, portrait: str) -> None:
        """Enrol a face. `portrait` is a picture file in base64."""
        image = Image.from_file_bytes(base64.b64decode(portrait, validate=True))
        try:
            with self._changing() as identity:
                identity.enroll_faces(name, [image])
        except InvalidInputError as error:
            # The service numbers the portraits, but the user has chosen only one.
            raise InvalidInputError(str(error).removeprefix("portrait 1: ")) from None

    def rename(self, person: int, new_name: str) -> None:
        with self._changing() as identity:
            identity.rename(person, new_name)

    def correct_name(self, person: int, new_name: str) -> None:
        """Rename a person or, if somebody else has that name, merge the two."""
        owner = self.person_id(limits.checked_name(new_name, "the person's name"))
        with self._changing() as identity:
            if owner is None:
                identity.rename(person, new_name)
            elif owner != person:
                identity.merge(person, owner)

    def merge(self, person: int, into: str) -> None:
        with self._changing() as identity:
            identity.merge(person, into)

    def forget(self, person: int) -> None:
        with self._changing() as identity:
            identity.forget(person)

    @contextmanager
    def _changing(self) -> Iterator[IdentityClient]:
        try:
            yield self._services.identity
        finally:
            self._names.invalidate()
