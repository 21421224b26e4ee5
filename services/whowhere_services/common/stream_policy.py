"""Every way in which a live stream and a replay are treated differently."""

import time
from dataclasses import dataclass

from whowhere.results import Mode


@dataclass(frozen=True)
class StreamPolicy:
    """The rules of one mode. Other code asks the policy, and never tests the mode itself.

    A live stream must stay up to date, whatever fails. A replay must give the same output every time.
    """

    mode: Mode
    uses_wall_clock: bool
    """Whether this machine's clock may decide anything, such as that a sensor has fallen silent."""
    timeout_s: float | None
    """How long to wait for another service's answer. With None, there is no limit."""
    works_ahead: bool
    """Whether the detector starts on a later frame while the gateway is still busy with this one."""
    survives_outages: bool
    """Whether the stream goes on with what is left when another service fails. Otherwise it ends."""
    replaces_older_stream: bool
    """Whether a robot may have only one such stream, so that a new one ends the one before."""
    always_records: bool
    """Whether events and sightings are stored even if the robot did not ask for that."""
    waits_for_storage: bool
    """Whether the stream pauses until its events are stored, so that none can be lost."""
    reports_status: bool
    """Whether it is recorded when the robot comes online, goes blind, sees again and goes offline."""

    def now_ns(self, stamp_ns: int) -> int:
        """Return the time by which sensors' silence is judged, while a reading with this stamp is handled."""
        return time.monotonic_ns() if self.uses_wall_clock else stamp_ns


LIVE = StreamPolicy(
    Mode.LIVE,
    uses_wall_clock=True,
    timeout_s=2.0,
    works_ahead=False,
    survives_outages=True,
    replaces_older_stream=True,
    always_records=True,
    waits_for_storage=False,
    reports_status=True,
)
REPLAY = StreamPolicy(
    Mode.REPLAY,
    uses_wall_clock=False,
    timeout_s=None,
    works_ahead=True,
    survives_outages=False,
    replaces_older_stream=False,
    always_records=False,
    waits_for_storage=True,
    reports_status=False,
)
