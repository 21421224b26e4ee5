"""People's names and numbers."""

import sqlalchemy as sa

from whowhere import limits
from whowhere.errors import NotFoundError
from whowhere_services.identity.schema import people

_USUAL_PAGE, _LARGEST_PAGE = 100, 1000


def checked(name: str) -> str:
    return limits.checked_name(name, "the person's name")


def find(connection: sa.Connection, name: str) -> int | None:
    person: int | None = connection.scalar(sa.select(people.c.id).where(people.c.name == checked(name)))
    return person


def number_of(connection: sa.Connection, name: str) -> int:
    if (person := find(connection, name)) is None:
        raise not_found(name)
    return person


def not_found(name: str) -> NotFoundError:
    return NotFoundError(f"nobody in the gallery is called {name!r}")


def find_or_add(connection: sa.Connection, name: str) -> int:
    adding = people.insert().values(name=checked(name)).returning(people.c.id)
    return find(connection, name) or int(connection.execute(adding).scalar_one())


def page_size(asked: int) -> int:
    limits.at_most(_LARGEST_PAGE, asked, "entries on a page")
    return asked or _USUAL_PAGE
