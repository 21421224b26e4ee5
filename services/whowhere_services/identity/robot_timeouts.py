"""Notices the robots whose gateway was killed, and so could not report that they are offline."""

import asyncio
import time

from whowhere.errors import UnavailableError
from whowhere_services.identity.metrics import count_stored_events
from whowhere_services.identity.storage import robots, sightings
from whowhere_services.identity.storage.async_database import AsyncDatabase

_CHECK_PERIOD_S = 1.0


async def time_robots_out_forever(database: AsyncDatabase) -> None:
    """Record that the robots of a gateway that has fallen silent are offline."""
    listening_since_s = time.monotonic()
    while True:
        await asyncio.sleep(_CHECK_PERIOD_S)
        asked_s = time.monotonic()
        try:
            silent = await database.read(robots.timed_out)
            # While the database was down or locked, or this service had not started, no gateway could report.
            if time.monotonic() - asked_s > _CHECK_PERIOD_S:
                listening_since_s = time.monotonic()
            if silent and asked_s - listening_since_s > robots.TIMEOUT_S:
                count_stored_events(await database.write(sightings.time_robots_out))
        except UnavailableError:
            listening_since_s = time.monotonic()
