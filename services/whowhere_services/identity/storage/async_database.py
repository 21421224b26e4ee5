"""Gives the service asynchronous access to its database, and makes calls fail quickly during an outage."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from typing import Any, Concatenate, ParamSpec, TypeVar

import sqlalchemy as sa
import structlog
from prometheus_client import Gauge

from whowhere.errors import RefusedError, UnavailableError
from whowhere_services.identity.storage import scrubbing
from whowhere_services.identity.storage.database import Database, LockedError

POLL_PERIOD_S = 0.2
_POLL_TIMEOUT_S = 5

_UP = Gauge("whowhere_database_up", "1 while the gallery's database answers, else 0.")
_log = structlog.get_logger()

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class AsyncDatabase:
    """Runs each job in a transaction on a worker thread, and polls whether the database is up.

    A job is a function whose first argument is the connection. `changes` and `last_cursor` hold the
    database's change counter and its newest event's cursor, as of the last poll.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self.changes = self.last_cursor = 0
        # These threads are separate, so that a database that hangs cannot block those that name crops.
        self._poller, self._readers = ThreadPoolExecutor(1), ThreadPoolExecutor(4)
        # Writers queue here, in order, and not on the database's lock, which times out.
        self._writer = ThreadPoolExecutor(1)
        # During an outage this future is done, and its result is the cause.
        self._outage: asyncio.Future[str] = asyncio.Future()
        _UP.set(1)

    def check(self) -> None:
        """Raise UnavailableError if the database is down."""
        if self._outage.done():
            raise UnavailableError(self._outage.result())

    def check_file(self) -> None:
        """Raise UnavailableError if the gallery is a SQLite file that cannot be read.

        A PostgreSQL server comes back by itself, so naming goes on during its outage. A broken file does not.
        """
        if self._database.is_file:
            self.check()

    async def read(
        self,
        job: Callable[Concatenate[sa.Connection, Arguments], Result],
        *args: Arguments.args,
        **options: Arguments.kwargs,
    ) -> Result:
        """Run a job in a transaction that only reads."""
        return await self._run(self._readers, partial(self._transact, False, job, *args, **options))

    async def write(
        self,
        job: Callable[Concatenate[sa.Connection, Arguments], Result],
        *args: Arguments.args,
        **options: Arguments.kwargs,
    ) -> Result:
        """Run a job as the only writer among all replicas."""
        if self._database.access != "write":
            raise RefusedError("this service has opened the gallery for reading only")
        return await self._run(self._writer, partial(self._transact, True, job, *args, **options))

    async def audit_export(self, job: Callable[[sa.Connection], None]) -> None:
        """Store the audit records of an export, unless no byte of the gallery may change."""
        if self._database.access != "read":
            await self._run(self._writer, partial(self._transact, True, job))

    async def scrub(self) -> None:
        """Rewrite the files if they may still hold a forgotten person. Otherwise return at once."""
        if self._database.access == "write":
            await self._run(self._writer, partial(scrubbing.scrub, self._database))

    async def poll_forever(self) -> None:
        """Keep reading the database's counters, and note when an outage begins and ends."""
        # A SQLite file fails to answer only while it is locked, as in a scrub. That is no outage.
        timeout_s = None if self._database.is_file else _POLL_TIMEOUT_S
        while True:
            poll = asyncio.wrap_future(self._poller.submit(self._transact, False, _read_counters))
            await asyncio.wait([poll], timeout=timeout_s)
            if not poll.done():
                self._mark_down(self._database.unavailable(f"no answer in {_POLL_TIMEOUT_S} s"))
            try:
                self.changes, self.last_cursor = await poll
            except LockedError:
                # Forgetting a person rewrites the file, which can take minutes. Naming goes on meanwhile.
                pass
            except UnavailableError as error:
                self._mark_down(error)
            else:
                self._mark_up()
            await asyncio.sleep(POLL_PERIOD_S)

    def _mark_down(self, error: UnavailableError) -> None:
        if not self._outage.done():
            _log.warning("the database is down", cause=str(error))
            self._outage.set_result(str(error))
            _UP.set(0)

    def _mark_up(self) -> None:
        if self._outage.done():
            _log.info("the database is back")
            self._outage = asyncio.Future()
            _UP.set(1)

    def _transact(self, writes: bool, job: Callable[..., Result], *args: object, **options: object) -> Result:
        with self._database.transaction(writes=writes) as connection:
            return job(connection, *args, **options)

    async def _run(self, threads: Executor, job: Callable[[], Result]) -> Result:
        """Wait for a job, but give up as soon as an outage begins."""
        self.check()
        work, outage = asyncio.wrap_future(threads.submit(job)), self._outage
        either: list[asyncio.Future[Any]] = [work, outage]
        try:
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if not work.done():
                raise UnavailableError(outage.result())
            return work.result()
        finally:
            work.cancel()


def _read_counters(connection: sa.Connection) -> tuple[int, int]:
    # This runs several times a second, and the engine caches no compiled statement. Plain SQL needs none.
    row = connection.exec_driver_sql("SELECT changes, last_cursor FROM state").one()
    return row.changes, row.last_cursor
