"""Fetches pictures of the people in alerts from the gateway. They are held in memory only."""

import asyncio
import threading
from collections.abc import Container
from concurrent.futures import Future
from contextlib import aclosing
from functools import cached_property

from whowhere.errors import WhowhereError
from whowhere.gateway import AsyncGatewayClient
from whowhere.results import People
from whowhere.results.sightings import Sighting
from whowhere_tools.alerts.rules import Alert
from whowhere_tools.operations.connect import Endpoint
from whowhere_tools.output.person_picture import best_view
from whowhere_tools.output.terminal import say

# An alert waits this many seconds for a camera to show its person, and still arrives within two.
_PATIENCE_S = 0.8
# A picture takes about 20 kB. Past this many, the oldest alert that waits loses its picture.
_MAX_HELD = 500
# Each fetch is a stream of frames from the gateway. Past this many at once, an alert goes without a picture.
_MAX_FETCHES = 32


def is_still_on_track(seen: Sighting, result: People) -> bool:
    """Say whether a sighting's track is in a result, and does not seem to have passed to somebody else."""
    person = next((each for each in result.people if each.track.number == seen.track), None)
    if result.stream_id != seen.stream_id or person is None:
        return False
    if seen.name or seen.is_stranger:
        has_other_label = bool(seen.label and person.label) and seen.label != person.label
        return person.name == seen.name and not has_other_label
    return True


class Pictures:
    """Holds a picture for each alert that asked for one, until the alert has been sent."""

    def __init__(self, gateway: Endpoint) -> None:
        self._gateway = gateway
        self._held: dict[str, Future[bytes | None]] = {}

    def take(self, alert: Alert) -> None:
        """Begin to fetch a picture of the alert's person."""
        if sum(not each.done() for each in self._held.values()) >= _MAX_FETCHES:
            say(f"Alert {alert.id} goes without a picture: {_MAX_FETCHES} others are being fetched")
            return
        self._held[alert.id] = asyncio.run_coroutine_threadsafe(self._fetch(alert), self._loop)
        if len(self._held) > _MAX_HELD:
            del self._held[next(iter(self._held))]

    def of(self, alert: Alert) -> bytes | None:
        """Wait for the alert's picture, and return it as a JPEG file if there is one."""
        return picture.result() if (picture := self._held.get(alert.id)) else None

    def keep_only(self, alert_ids: Container[str]) -> None:
        self._held = {key: picture for key, picture in self._held.items() if key in alert_ids}

    @cached_property
    def _loop(self) -> asyncio.AbstractEventLoop:
        loop = asyncio.new_event_loop()
        threading.Thread(target=loop.run_forever, daemon=True).start()
        return loop

    async def _fetch(self, alert: Alert) -> bytes | None:
        try:
            if picture := await asyncio.wait_for(self._watch(alert.event.sighting), _PATIENCE_S):
                return picture
            cause = "the person's track has ended"
        except asyncio.TimeoutError:
            cause = "no camera showed the person in time"
        except WhowhereError as error:
            cause = str(error)
        say(f"Alert {alert.id} goes without a picture: {cause}")
        return None

    async def _watch(self, seen: Sighting) -> bytes | None:
        async with (
            AsyncGatewayClient(self._gateway.address, credentials=self._gateway.credentials) as gateway,
            aclosing(gateway.watch_scenes(seen.robot)) as scenes,
        ):
            async for result, scene in scenes:
                if not is_still_on_track(seen, result):
                    break
                if scene and (view := best_view(result, scene, seen.track)):
                    return view.picture()
        return None
