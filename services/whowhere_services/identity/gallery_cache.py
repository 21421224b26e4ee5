"""The gallery in memory, ready to match. Naming a crop needs no database."""

import asyncio
import gc
import math
import time
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

import sqlalchemy as sa
from prometheus_client import Gauge

from whowhere.errors import UnavailableError
from whowhere_services.identity.recognition import Matcher, Outfit, Recogniser
from whowhere_services.identity.storage import audit, outfit_rows
from whowhere_services.identity.storage.async_database import PERIOD_S, AsyncDatabase
from whowhere_services.identity.storage.people import among
from whowhere_services.identity.storage.schema import outfits, people, state

_IN_USE_S = 5
_LONGEST_CHECK_S = 1
_REST_AFTER_REBUILD_S = 0.5

_PEOPLE = Gauge("whowhere_enrolled_people", "People whom this replica can name.")


@dataclass(frozen=True)
class Roster:
    """Who is in the gallery at one moment, and what became of those who have left it."""

    names: dict[int, str] = field(default_factory=dict)
    """The name for each id."""
    removed: dict[int, int | None] = field(default_factory=dict)
    """For the id of somebody who has left: that of the person they were merged into, or None."""

    @cached_property
    def ids(self) -> dict[str, int]:
        return {name: person for person, name in self.names.items()}

    @cached_property
    def newest_person(self) -> int:
        return max([0, *self.names, *self.removed])

    @cached_property
    def newest_forgotten(self) -> int:
        return max([0, *(person for person, into in self.removed.items() if into is None)])

    def present_name(self, person: int) -> str | None:
        """Follow an id through merges. Returns None for somebody who was forgotten."""
        while into := self.removed.get(person):
            person = into
        return self.names.get(person)


@dataclass(frozen=True)
class _Contents:
    changes: int = -1
    held: outfit_rows.Held = field(default_factory=dict)
    people: dict[str, list[Outfit]] = field(default_factory=dict)
    roster: Roster = field(default_factory=Roster)
    last_audit_record: int = 0


def _read(connection: sa.Connection, old: _Contents) -> _Contents:
    changes = connection.execute(sa.select(state.c.changes)).scalar_one()
    if changes == old.changes:
        return old
    rows = connection.execute(
        sa.select(outfits.c.id, outfits.c.person_id, people.c.name).join(people).order_by(outfits.c.id)
    ).all()
    held = outfit_rows.load(connection, [row.id for row in rows], old.held)
    by_name = defaultdict(list)
    for row in rows:
        by_name[row.name].append(held[row.id])
    removed, last_record = audit.removals(connection, old.last_audit_record)
    roster = Roster({row.person_id: row.name for row in rows}, old.roster.removed | removed)
    return _Contents(changes, held, dict(by_name), roster, last_record)


class GalleryCache:
    def __init__(self, link: AsyncDatabase, recogniser: Recogniser) -> None:
        self._link, self._recogniser = link, recogniser
        self._contents, self._matcher = _Contents(), recogniser.matcher({})
        # One at a time, or an older reading could replace a newer one, and bring back a forgotten person.
        self._lock = asyncio.Lock()
        self._used_at = -math.inf
        self._own_changes = self._own_changes_read = 0
        self._look: asyncio.Task[None] | None = None
        self._look_ends_at = 0.0

    async def catch_up(self) -> None:
        async with self._lock:
            own_changes = self._own_changes
            contents = await self._link.read(_read, self._contents)
            if contents is not self._contents:
                self._matcher = await asyncio.to_thread(self._recogniser.matcher, contents.people)
                has_lost = not contents.people.keys() >= self._contents.people.keys()
                self._contents = contents
                _PEOPLE.set(len(contents.people))
                if has_lost:
                    # Garbage in cycles, such as an old query's, may still hold the name.
                    gc.collect()
            self._own_changes_read = own_changes

    async def _try_catching_up(self) -> None:
        with suppress(UnavailableError):
            await self.catch_up()

    async def changed(self) -> None:
        """After a write here, so that the writer's next call sees it.

        A rebuild takes a while. If robots are asking, the writer waits for it and they do not. If not, the
        next one to ask waits, and enrolling a thousand people does not rebuild a thousand times.
        """
        if time.monotonic() - self._used_at < _IN_USE_S:
            await self._try_catching_up()
        else:
            self._own_changes += 1

    async def current(
        self, expected: Collection[str], persons: Collection[int] = ()
    ) -> tuple[Matcher, Roster]:
        """Return the matcher and the roster, after a look for any of these people who are new to it."""
        self._link.check_file()
        self._used_at = time.monotonic()
        roster = self._contents.roster
        if self._own_changes != self._own_changes_read:
            await self._try_catching_up()
        elif max(persons, default=0) > roster.newest_person or not all(
            among(roster.ids, name) for name in expected
        ):
            # Another replica may just have enrolled them. A locked file must not hold naming up for long.
            if self._look is None or self._look.done():
                self._look = asyncio.create_task(self._try_catching_up())
                self._look_ends_at = time.monotonic() + _LONGEST_CHECK_S
            await asyncio.wait([self._look], timeout=max(self._look_ends_at - time.monotonic(), 0))
        return self._matcher, self._contents.roster

    async def keep_up(self) -> None:
        while True:
            await asyncio.sleep(PERIOD_S / 2)
            if self._link.changes != self._contents.changes:
                await self._try_catching_up()
                await asyncio.sleep(_REST_AFTER_REBUILD_S)
