"""Gives the demonstration a map, an area, and a rule that raises an alert when a stranger is in that area."""

import time
from contextlib import suppress

from whowhere.errors import UnavailableError
from whowhere.identity import IdentityClient
from whowhere.maps import Area
from whowhere.results import Identity, People
from whowhere.site import SiteClient
from whowhere_services.common.map_encoding import encode_map
from whowhere_tools.alerts.engine import RuleEngine
from whowhere_tools.alerts.messages import describe
from whowhere_tools.alerts.rules import Kind, Rule
from whowhere_tools.simulator.floor_map import occupancy_grid
from whowhere_tools.simulator.world import World

MAP_NAME = "ground floor"
STORE_ROOM = Area("store room", ((0.2, 0.2), (7.8, 0.2), (7.8, 3.8), (0.2, 3.8)), MAP_NAME)
_RULE = Rule("intruder", frozenset({Kind.STRANGER}), areas=(STORE_ROOM.name,))
# A result waits at most this many seconds for its events to be stored, and looks this often.
_PATIENCE_S, _POLL_PERIOD_S = 2.0, 0.05


def set_up_site(site: SiteClient, seed: int) -> None:
    """Store the map of the rooms that this seed furnishes, and the area."""
    site.set_map(encode_map(MAP_NAME, occupancy_grid(World(seed, ()).furniture)))
    site.set_areas([STORE_ROOM])


class DemoAlerts:
    """Runs the rule on the stored events as `whowhere alerts` does, but in step with the robot's results.

    A replay runs faster than real time, so an alert that came in its own time would be in the wrong frame.
    """

    def __init__(self, identity: IdentityClient) -> None:
        self._identity, self._engine, self._cursor = identity, RuleEngine([_RULE]), 0
        self._intruders: set[int] = set()

    def __call__(self, result: People) -> list[str]:
        """Return the text of each alert that the events up to this result raise."""
        earlier = self._intruders
        self._intruders = {
            person.track.number
            for person in result.people
            if person.identity is Identity.STRANGER and STORE_ROOM.name in person.areas
        }
        texts: list[str] = []
        deadline_s = time.monotonic() + _PATIENCE_S
        with suppress(UnavailableError):
            while self._intruders - earlier and not texts and time.monotonic() < deadline_s:
                time.sleep(_POLL_PERIOD_S)
                for event in self._identity.events(self._cursor, follow=False):
                    # An event about a robot has track 0, and a stamp on another clock.
                    if event.sighting.track and event.sighting.stamp_ns > result.stamp_ns:
                        break
                    self._cursor = event.cursor
                    texts += map(describe, self._engine.follow(event))
        return texts
