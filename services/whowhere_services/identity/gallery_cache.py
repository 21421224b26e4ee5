"""Keeps the gallery in memory, ready for matching, so that naming a crop needs no database."""

import asyncio
import gc
import math
import time
import zlib
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import sqlalchemy as sa
from prometheus_client import Gauge

from whowhere.errors import UnavailableError
from whowhere_services.identity.recognition import Outfit, PersonMatcher, Recogniser
from whowhere_services.identity.storage import audit, outfit_rows
from whowhere_services.identity.storage.async_database import POLL_PERIOD_S, AsyncDatabase
from whowhere_services.identity.storage.people import stored_spelling
from whowhere_services.identity.storage.schema import outfits, people, state

# The cache counts as in use for this long after a call.
_IN_USE_S = 5
# A call waits at most this long for a refresh that may bring a person whom it asks about.
_MAX_LOOKUP_WAIT_S = 1
_REST_AFTER_REBUILD_S = 0.5
# At most this many outfits of each network keep their views in memory. The metric is estimated from them.
_MAX_WHOLE_OUTFITS = 256

_PEOPLE = Gauge("whowhere_enrolled_people", "People whom this replica can name.")


@dataclass(frozen=True)
class Roster:
    """Lists who is in the gallery at one moment, and what became of the people who have left it."""

    names: dict[int, str] = field(default_factory=dict)
    """This maps each id to its name."""
    removed: dict[int, int | None] = field(default_factory=dict)
    """This maps a removed id to the id that it was merged into, or to None if the person was forgotten."""
    with_clothes: int = 0
    """This counts the people who have an outfit that a user enrolled."""

    @cached_property
    def ids(self) -> dict[str, int]:
        return {name: person for person, name in self.names.items()}

    @cached_property
    def newest_person(self) -> int:
        """Return the highest id that is known here, or 0. Ids only rise, so a higher one is newer."""
        return max([0, *self.names, *self.removed])

    @cached_property
    def newest_forgotten(self) -> int:
        """Return the highest id of a forgotten person, or 0."""
        return max([0, *(person for person, into in self.removed.items() if into is None)])

    def current_name(self, person: int) -> str | None:
        """Return the name that an id has after any merges, or None if the person was forgotten."""
        while into := self.removed.get(person):
            person = into
        return self.names.get(person)


@dataclass(frozen=True)
class _Snapshot:
    """Holds what was read from the database at one value of its change counter."""

    changes: int = -1
    stored_outfits: outfit_rows.OutfitsById = field(default_factory=dict)
    people: dict[str, list[Outfit]] = field(default_factory=dict)
    roster: Roster = field(default_factory=Roster)
    last_audit_record: int = 0
    expires_ns: float = math.inf
    """At this Unix time one of the outfits expires, even if nobody may write to the database."""


_NOT_READ = _Snapshot()


def _ids_to_summarise(rows: Sequence[Any], recogniser: Recogniser) -> set[int]:
    """Choose the outfits that need no views in memory. Every replica makes the same choice."""
    by_descriptor = defaultdict(list)
    for row in rows:
        by_descriptor[row.descriptor, row.descriptor_version, row.weights_hash].append(row.id)
    # Ordering by a checksum spreads the sample over the gallery, and a change to the gallery hardly moves it.
    return {
        each
        for made_by, ids in by_descriptor.items()
        if recogniser.can_match_summaries(made_by)
        for each in sorted(ids, key=lambda each: zlib.crc32(b"%d" % each))[_MAX_WHOLE_OUTFITS:]
    }


def _read_snapshot(connection: sa.Connection, old: _Snapshot, recogniser: Recogniser) -> _Snapshot:
    """Return `old` itself if nothing has changed. Otherwise read only the outfits that it lacks."""
    changes = connection.execute(sa.select(state.c.changes)).scalar_one()
    now_ns = time.time_ns()
    if changes == old.changes and now_ns < old.expires_ns:
        return old
    rows = connection.execute(
        sa.select(
            outfits.c.id,
            outfits.c.person_id,
            people.c.name,
            outfits.c.descriptor,
            outfits.c.descriptor_version,
            outfits.c.weights_hash,
        )
        .join(people)
        .where(outfits.c.id.not_in(outfit_rows.expired_ids(now_ns)))
        .order_by(outfits.c.id)
    ).all()
    stored_outfits = outfit_rows.load(
        connection, [row.id for row in rows], old.stored_outfits, _ids_to_summarise(rows, recogniser)
    )
    by_name = defaultdict(list)
    for row in rows:
        by_name[row.name].append(stored_outfits[row.id])
    removed, last_record = audit.removals(connection, old.last_audit_record)
    names = {row.person_id: row.name for row in rows}
    roster = Roster(names, old.roster.removed | removed, outfit_rows.count_with_clothes(connection))
    expires_ns = outfit_rows.next_expiry_ns(connection, now_ns)
    return _Snapshot(changes, stored_outfits, dict(by_name), roster, last_record, expires_ns)


class GalleryCache:
    """Holds one replica's matcher and roster, and rebuilds them when the database changes."""

    def __init__(self, database: AsyncDatabase, recogniser: Recogniser) -> None:
        self._database, self._recogniser = database, recogniser
        self._snapshot, self._matcher = _NOT_READ, recogniser.matcher({})
        # Refreshes take turns. Otherwise an older snapshot could replace a newer one, and so bring back a
        # forgotten person.
        self._lock = asyncio.Lock()
        self._is_wanted, self._used_at = False, -math.inf
        self._own_changes = self._own_changes_read = 0
        self._lookup: asyncio.Task[None] | None = None
        self._lookup_deadline = 0.0

    async def load(self) -> None:
        """Read the gallery, and keep it in memory from now on. Until then the cache costs nothing."""
        self._is_wanted = True
        await self.refresh()

    async def refresh(self) -> None:
        """Read any changes from the database, and rebuild the matcher if there are some."""
        if not self._is_wanted:
            return
        async with self._lock:
            own_changes = self._own_changes
            snapshot = await self._database.read(_read_snapshot, self._snapshot, self._recogniser)
            if snapshot is not self._snapshot:
                self._matcher = await asyncio.to_thread(self._recogniser.matcher, snapshot.people)
                has_lost_a_name = not snapshot.people.keys() >= self._snapshot.people.keys()
                self._snapshot = snapshot
                _PEOPLE.set(len(snapshot.people))
                if has_lost_a_name:
                    # A forgotten name must leave memory, but reference cycles, such as those of an old
                    # query, may still hold it.
                    gc.collect()
            self._own_changes_read = own_changes

    async def _try_refreshing(self) -> None:
        with suppress(UnavailableError):
            await self.refresh()

    async def after_write(self) -> None:
        """Make sure that the next call sees a write that this replica has just made.

        A rebuild takes a while. If robots are identifying crops, the writer waits for it, so that they do
        not. Otherwise the rebuild is put off until the next call that needs it, so that enrolling a thousand
        people does not rebuild a thousand times.
        """
        if time.monotonic() - self._used_at < _IN_USE_S:
            await self._try_refreshing()
        else:
            self._own_changes += 1

    async def current(
        self, expected: Collection[str], person_ids: Collection[int] = ()
    ) -> tuple[PersonMatcher, Roster]:
        """Return the matcher and the roster. If any of these names or ids is unknown, refresh them first."""
        self._database.check_file()
        self._used_at = time.monotonic()
        if self._snapshot is _NOT_READ:
            await self.load()
        roster = self._snapshot.roster
        if self._own_changes != self._own_changes_read:
            await self._try_refreshing()
        elif max(person_ids, default=0) > roster.newest_person or not all(
            stored_spelling(roster.ids, name) for name in expected
        ):
            # Another replica may just have enrolled them. A locked file must not hold naming up for long.
            if self._lookup is None or self._lookup.done():
                self._lookup = asyncio.create_task(self._try_refreshing())
                self._lookup_deadline = time.monotonic() + _MAX_LOOKUP_WAIT_S
            await asyncio.wait([self._lookup], timeout=max(self._lookup_deadline - time.monotonic(), 0))
        return self._matcher, self._snapshot.roster

    async def refresh_forever(self) -> None:
        """Follow the changes that other replicas make, and drop outfits as they expire."""
        while True:
            await asyncio.sleep(POLL_PERIOD_S / 2)
            if (
                self._database.changes != self._snapshot.changes
                or time.time_ns() >= self._snapshot.expires_ns
            ):
                await self._try_refreshing()
                await asyncio.sleep(_REST_AFTER_REBUILD_S)
