"""Says on which days and in which hours a rule applies, by the wall clock of a named time zone."""

import re
from bisect import bisect_left
from collections.abc import Collection, Iterable
from datetime import datetime, tzinfo
from functools import lru_cache

_DAYS = "monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"
_DAY_NUMBERS = {name: number for number, day in enumerate(_DAYS) for name in (day, day[:3])}
_DASH = r"\s*[-\u2013]\s*"
_CLOCK = r"([01]?\d|2[0-3]|24(?=:00)):([0-5]\d)"
_DAY_MINUTES = 24 * 60
_WEEK_MINUTES = 7 * _DAY_MINUTES
_MINUTE_NS = 60 * 10**9
# Clocks change only at whole quarters of an hour in UTC.
_QUARTER_MINUTES = 15

EVERY_DAY = range(7)
ALL_DAY = range(_DAY_MINUTES)


def parse_days(text: str) -> list[int]:
    """Return the days of "sat" or "mon-fri". Monday is 0."""
    names = re.split(_DASH, text.strip().lower())
    if len(names) > 2 or not _DAY_NUMBERS.keys() >= set(names):
        raise ValueError(f"{text!r} is not a day such as sat, or a range such as mon-fri")
    first, last = _DAY_NUMBERS[names[0]], _DAY_NUMBERS[names[-1]]
    return [(first + step) % 7 for step in range((last - first) % 7 + 1)]


def parse_hours(text: str) -> range:
    """Return the minutes of "19:00-07:00", counted from the midnight before its start."""
    if not (match := re.fullmatch(_CLOCK + _DASH + _CLOCK, text.strip())):
        raise ValueError(f"{text!r} is not a range of hours such as 19:00-07:00")
    start, end = (60 * int(match[group]) + int(match[group + 1]) for group in (1, 3))
    if start in (end, _DAY_MINUTES):
        raise ValueError(f"{text!r} is unclear; a whole day is 00:00-24:00")
    return range(start, end if start < end else end + _DAY_MINUTES)


class Schedule:
    """Holds the minutes of the week in which a rule applies. Hours past midnight belong to the day before.

    Only the wall clock counts. An hour that daylight saving skips never comes, and one that it repeats comes
    twice.
    """

    def __init__(self, days: Collection[int], hours: Iterable[range], zone: tzinfo | None) -> None:
        self._zone = zone
        minutes = {day * _DAY_MINUTES + minute for each in hours for minute in each for day in days}
        self._minutes = sorted({minute % _WEEK_MINUTES for minute in minutes})
        self._next_minute = lru_cache(1024)(self._find_next_minute)

    def next_ns(self, unix_ns: int) -> int:
        """Return the first moment, from `unix_ns` on, at which the rule applies."""
        return max(unix_ns, self._next_minute(unix_ns // _MINUTE_NS) * _MINUTE_NS)

    def _find_next_minute(self, unix_minute: int) -> int:
        while True:
            clock = datetime.fromtimestamp(unix_minute * 60, self._zone)
            minute = clock.weekday() * _DAY_MINUTES + clock.hour * 60 + clock.minute
            following = self._minutes[bisect_left(self._minutes, minute) % len(self._minutes)]
            if following == minute:
                return unix_minute
            # No step passes a moment at which the clocks may change.
            wait = (following - minute) % _WEEK_MINUTES
            unix_minute += min(wait, _QUARTER_MINUTES - unix_minute % _QUARTER_MINUTES)
