"""Normalises people's names, and finds a person's id from their name."""

from collections.abc import Container
from contextlib import suppress

import sqlalchemy as sa

from whowhere import limits
from whowhere.errors import InvalidInputError, LimitError, NotFoundError
from whowhere_services.identity.storage.schema import people

MAX_ID = 2**31 - 1
_DEFAULT_PAGE_SIZE, _MAX_PAGE_SIZE = 100, 1000


def normalised_name(name: str) -> str:
    """Return the form in which a new name is stored."""
    return limits.checked_name(name, "the person's name")


def possible_spellings(name: str) -> list[str]:
    """Return the forms in which a gallery may hold a name: first as it is given, and then normalised.

    A gallery of format 0001 or 0002 can hold names with invisible characters, and users must still be able to
    find those people.
    """
    forms = [limits.exact_name(name, "the person's name")]
    with suppress(InvalidInputError):
        forms.append(normalised_name(name))
    return forms


def importable_name(name: str) -> str:
    """Return a name from an export in a form that can be stored, so that no export is refused for a name."""
    try:
        return normalised_name(name)
    except LimitError:
        return normalised_name(name[: limits.NAME_CHARACTERS])
    except InvalidInputError:
        # Nothing in it is visible, so its characters are spelled out.
        return ascii(name)[: limits.NAME_CHARACTERS]


def stored_spelling(names: Container[str], name: str) -> str | None:
    """Return the form in which `names` holds this name, or None."""
    return next((form for form in possible_spellings(name) if form in names), None)


def find(connection: sa.Connection, name: str) -> int | None:
    """Return the id of the person with this name, or None."""
    rows = connection.execute(people.select().where(people.c.name.in_(possible_spellings(name))))
    ids: dict[str, int] = {row.name: row.id for row in rows}
    return ids.get(stored_spelling(ids, name) or "")


def require_id(connection: sa.Connection, name: str, person: int = 0) -> int:
    """Return the id of somebody who must be in the gallery. If `person` is given, the name is not used."""
    if person:
        if person > MAX_ID or not connection.scalar(sa.select(people.c.id).where(people.c.id == person)):
            raise NotFoundError("that person is no longer in the gallery")
        return person
    if (found := find(connection, name)) is None:
        raise not_found(name)
    return found


def not_found(name: str) -> NotFoundError:
    return NotFoundError(f"nobody in the gallery is called {name!r}")


def find_or_add(connection: sa.Connection, name: str) -> int:
    if person := find(connection, name):
        return person
    return int(
        connection.execute(
            people.insert().values(name=normalised_name(name)).returning(people.c.id)
        ).scalar_one()
    )


def page_size(asked: int) -> int:
    """Return the size of a page. A request of 0 gives the default, and one that is too large is refused."""
    limits.at_most(_MAX_PAGE_SIZE, asked, "entries on a page")
    return asked or _DEFAULT_PAGE_SIZE
