"""Defines a rule, and the alert that it raises."""

from dataclasses import dataclass, field
from enum import Enum

from whowhere.results.sightings import Event
from whowhere_tools.alerts.schedule import ALL_DAY, EVERY_DAY, Schedule


class Kind(str, Enum):
    """Says what an alert is about: a person, by the verdict on them, or a robot, by its state."""

    KNOWN = "known"
    STRANGER = "stranger"
    UNIDENTIFIED = "unidentified"
    UNDECIDED = "undecided"
    OFFLINE = "offline"
    BLIND = "blind"
    TEST = "test"


@dataclass(frozen=True)
class Rule:
    """Chooses people or robots. An empty `areas` or `robots` sets no limit."""

    name: str
    kinds: frozenset[Kind]
    names: frozenset[str] = frozenset()
    """These people are chosen as well as those of `kinds`."""
    areas: tuple[str, ...] = ()
    robots: frozenset[str] = frozenset()
    schedule: Schedule = field(default_factory=lambda: Schedule(EVERY_DAY, [ALL_DAY], None))
    duration_ns: int = 0
    """The person must have been in the area, or the robot in its state, for this long."""
    cool_down_ns: int = 0
    has_picture: bool = False
    receivers: tuple[str, ...] = ()


@dataclass(frozen=True)
class Alert:
    """Records that a rule came true. Times are nanoseconds since 1970 UTC."""

    id: str
    """This depends only on the rule's name and on the event that began the stay, so a repeat has the same."""
    rule: str
    kind: Kind
    area: str
    """This is empty if the rule names no area."""
    unix_ns: int
    since_unix_ns: int
    """This is when the stay began."""
    event: Event
    """This is the newest event that says who the person is, or the one that gave the robot its state."""
    left_unix_ns: int | None = None
    """This is when the stay ended, if a cool-down held the alert back until after that."""
    others: int = 0
    """This many other people came and went during the cool-down, and get no alert of their own."""
