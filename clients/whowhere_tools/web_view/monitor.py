"""Watches all robots, once for all open pages, and gathers the strangers that they meet."""

import asyncio
import time
from collections import deque
from collections.abc import Sequence
from contextlib import aclosing, suppress

from whowhere import limits
from whowhere.errors import WhowhereError
from whowhere.results import Identity, People, SensorState
from whowhere.results.history import EventFilter, RobotStatus
from whowhere.results.sightings import EventKind
from whowhere.scenes import Scene
from whowhere_services.runtime.rights import NEEDS
from whowhere_services.runtime.tasks import BackgroundTasks
from whowhere_tools.output.person_picture import best_view
from whowhere_tools.web_view.floors import Floor
from whowhere_tools.web_view.recent_strangers import RecentStrangers
from whowhere_tools.web_view.services import Services, plain_words
from whowhere_tools.web_view.watching import GatewayWatcher, Heard

# A replay stays in the list of robots for this long after its end. A live robot stays until it is removed.
_REPLAY_LISTED_S = 30.0
# Strangers are looked for this often. Nobody crosses a camera's view in less time.
_REVIEW_PERIOD_S = 0.25
# A robot that sees a stranger is asked for one scene this often, which costs a tenth of watching it.
_PICTURE_PERIOD_S = 1.0
# So many robots are asked at once, which stays well under a caller's limit of open calls.
_PICTURES_AT_ONCE = 8
_SITE_PERIOD_S = 1.0
_IDENTIFIED = EventFilter(kinds=[EventKind.IDENTIFIED])


class Monitor:
    """Keeps the newest result of every robot. It must be made, used and closed on the server's loop."""

    def __init__(self, services: Services, always_listed: Sequence[str]) -> None:
        self.watcher = GatewayWatcher(services.gateway.address, services.credentials)
        self.strangers = RecentStrangers()
        self.open_pages = 0
        self._unenrolled: deque[tuple[str, str]] = deque(maxlen=limits.TRACKS)
        self._services, self._always_listed = services, always_listed
        self._heard: dict[str, Heard] = {}
        self._stored: dict[str, RobotStatus] = {}
        self._unlisted: set[str] = set()
        self._site_error = ""
        self._picture_turns = asyncio.Semaphore(_PICTURES_AT_ONCE)
        self._tasks = BackgroundTasks(
            self.watcher.keep_watching("", self._hear),
            self._keep_reviewing(),
            self._keep_taking_pictures(),
            self._keep_removing_identified(),
            self._keep_asking_the_site(),
        )

    async def aclose(self) -> None:
        self._tasks.cancel()
        await self.watcher.aclose()

    def newest(self) -> list[Heard]:
        """Return the last result of each robot that was heard, however old it is."""
        return list(self._heard.values())

    def note_naming(self, stream_id: str, name: str, is_enrolled: bool) -> None:
        """Remember whether a name that the user gave to a track has reached the gallery."""
        others = [each for each in self._unenrolled if each[1] != name or not is_enrolled]
        self._unenrolled = deque(others if is_enrolled else [*others, (stream_id, name)], limits.TRACKS)

    def unlist(self, robot: str) -> None:
        """Leave an offline robot out of the list, until it is heard again."""
        self._heard.pop(robot, None)
        self._unlisted.add(limits.checked_name(robot, "the robot's name"))

    def overview(self, chosen: str) -> dict[str, object]:
        """Return what the top bar shows. The robot `chosen` is listed even if it is unknown."""
        names = {*self._heard, *self._stored, chosen} - self._unlisted - {""} | {*self._always_listed}
        degraded = {name for each in self._heard.values() if each.is_fresh for name in each.result.degraded}
        if self._site_error:
            degraded.discard("identity")
        outages = [f"The {service} service does not answer." for service in sorted(degraded)]
        failure = "The page's server has failed. Its log has the cause." if self._tasks.have_failed else ""
        return {
            "error": self.watcher.error or failure,
            "outages": [*filter(None, [self._site_error]), *outages],
            "robots": [self._summary(name) for name in sorted(names)],
            "track_only": self._track_only(),
            "to_review": len(self.strangers.to_review()),
            "allowed": {"name": self._may("Gateway/Confirm"), "change": self._may("Identity/ForgetPerson")},
        }

    def _track_only(self) -> list[tuple[str, str]]:
        """Return the stream and the name of each track whose name is not in the gallery."""
        results = [each.result for each in self._heard.values() if each.is_fresh] if self._unenrolled else []
        named = (
            (result.stream_id, person.name) for result in results for person in result.people if person.name
        )
        return [each for each in named if each in self._unenrolled]

    def _may(self, method: str) -> bool:
        rights = self.watcher.rights
        return rights is None or any(right.value in rights for right in NEEDS[method])

    def _summary(self, robot: str) -> dict[str, object]:
        summary: dict[str, object] = {
            "name": robot,
            "age_s": None,
            "can_be_unlisted": robot not in self._always_listed,
        }
        if heard := self._heard.get(robot):
            result, floor = heard.result, Floor.of(heard.result)
            return summary | {
                "age_s": heard.age_s,
                "is_replay": heard.is_replay,
                "is_on_map": bool(floor and floor.is_map),
                "people": None if result.blind else len(result.people),
                "strangers": sum(person.identity is Identity.STRANGER for person in result.people),
                "troubles": _troubles(result),
            }
        if stored := self._stored.get(robot):
            # The age is given apart, so that a robot that was not heard here never passes for a running one.
            return summary | {"offline_s": max(time.time() - stored.unix_ns / 1e9, 0)}
        return summary

    def _hear(self, heard: Heard) -> None:
        robot = heard.response.people.robot
        if heard.replaces(self._heard.get(robot)):
            self._heard[robot] = heard
            self._unlisted.discard(robot)
        if len(self._heard) > limits.ROBOTS:
            del self._heard[min(self._heard, key=lambda each: self._heard[each].received_s)]

    async def _keep_reviewing(self) -> None:
        while True:
            since_s = time.monotonic()
            await asyncio.sleep(_REVIEW_PERIOD_S)
            for robot, heard in list(self._heard.items()):
                if heard.received_s >= since_s:
                    self.strangers.update(heard.result)
                elif heard.is_replay and heard.age_s > _REPLAY_LISTED_S:
                    del self._heard[robot]
            self.strangers.expire()

    async def _keep_taking_pictures(self) -> None:
        while True:
            robots = self.strangers.robots_with_one_in_view()
            await asyncio.gather(*map(self._take_pictures, robots))
            await asyncio.sleep(_PICTURE_PERIOD_S if robots else _REVIEW_PERIOD_S)

    async def _take_pictures(self, robot: str) -> None:
        # A broken link or a damaged frame is reported elsewhere, and the next round tries again.
        with suppress(WhowhereError, asyncio.TimeoutError):
            async with self._picture_turns:
                heard = await asyncio.wait_for(self._next_scene(robot), _PICTURE_PERIOD_S)
                if heard is None:
                    return
                result, scene = heard.result, Scene.from_proto(heard.response.scene)
                for track, stranger in self.strangers.in_result(result).items():
                    if (view := best_view(result, scene, track)) and stranger.wants_picture(view.quality):
                        stranger.keep_picture(await asyncio.to_thread(view.picture), view.quality)

    async def _next_scene(self, robot: str) -> Heard | None:
        async with aclosing(self.watcher.watch(robot)) as results:
            async for heard in results:
                if heard.response.HasField("scene"):
                    return heard
        return None

    async def _keep_removing_identified(self) -> None:
        """Erase the picture of a stranger who came back and was named, which forgetting could not find.

        A named person's results have no label, so only the events say which stranger they were.
        """
        while self._services.has_identity:
            if self.strangers.to_review():
                with suppress(WhowhereError):
                    newest = await asyncio.to_thread(self._services.site.events_page, _IDENTIFIED)
                    self.strangers.remove_identified(event.sighting for event in newest.events)
            await asyncio.sleep(_SITE_PERIOD_S)

    async def _keep_asking_the_site(self) -> None:
        """Learn of robots that went offline before this server started, and of the service's own state."""
        while self._services.has_identity:
            if self.open_pages:
                try:
                    robots = await asyncio.to_thread(self._services.site.robots)
                    self._stored, self._site_error = {each.robot: each for each in robots}, ""
                except WhowhereError as error:
                    self._site_error = plain_words(error)
            await asyncio.sleep(_SITE_PERIOD_S)


def _troubles(result: People) -> list[str]:
    """Return a few words on each sensor that is silent or has a fault."""
    troubles = {fault.sensor: fault.text for fault in result.faults}
    for status in result.sensors:
        if status.state is SensorState.SILENT:
            troubles[status.sensor] = ""
        elif status.state is not SensorState.OK:
            troubles[status.sensor] = status.cause or "it is degraded"
    # A service that is down is reported once for the site, and not again for each camera that needs it.
    return [
        f"{sensor}: {cause}" if cause else f"{sensor} is silent"
        for sensor, cause in troubles.items()
        if not any(f"the {service} service" in cause for service in result.degraded)
    ]
