"""Reads the times that users type. A time with no zone is in this machine's, which $TZ sets."""

import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta

from whowhere.errors import InvalidInputError

_AGO = re.compile(r"(\d{1,9}(?:\.\d+)?) ?([smhd])")
_CLOCK = re.compile(r"(\d\d?):(\d\d)(?::(\d\d))?")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
_DAYS_AGO = {"today": 0, "yesterday": 1}


def _unix_ns(moment: datetime, option: str) -> int:
    # Microseconds are exact in a float, and nanoseconds are not.
    if not 0 < (unix_ns := round(moment.timestamp() * 10**6) * 1000) < 2**63:
        raise InvalidInputError(f"{option} must lie between 1970 and 2262")
    return unix_ns


def _day(text: str) -> date:
    return date.today() - timedelta(_DAYS_AGO[text]) if text in _DAYS_AGO else date.fromisoformat(text)


def _moment(text: str, after: datetime | None) -> datetime:
    if ago := _AGO.fullmatch(text):
        return datetime.now().astimezone() - timedelta(seconds=float(ago[1]) * _SECONDS[ago[2]])
    if text in _DAYS_AGO:
        return datetime.combine(_day(text), time())
    if clock := _CLOCK.fullmatch(text):
        # At two in the morning, "since 19:00" means yesterday's, and must not give an empty answer.
        after = after or datetime.now() - timedelta(1)
        moment = datetime.combine(after.date(), time(int(clock[1]), int(clock[2]), int(clock[3] or 0)))
        return moment if moment > after else moment + timedelta(1)
    # Python 3.10 does not read the Z of ISO 8601.
    return datetime.fromisoformat(re.sub("z$", "+00:00", text))


def parse_time(text: str | None, option: str, after: datetime | None = None) -> int:
    """Return the value of an option in nanoseconds since 1970 UTC, or 0 if it was not given.

    A time of day is the first one after `after`, or else the last one that has passed.
    """
    if text is None:
        return 0
    with suppress(ValueError, OverflowError):
        return _unix_ns(_moment(text.strip().lower(), after), option)
    raise InvalidInputError(
        f"{option} takes a time such as '2026-03-01 19:00', 19:00, today, yesterday or 2h (ago), not {text!r}"
    )


def parse_span(day: str | None, since: str | None, until: str | None) -> tuple[int, int]:
    """Return the start and the end that --day, or --since and --until, give. 0 means that there is none."""
    if day is None:
        start_ns = parse_time(since, "--since")
        after = datetime.fromtimestamp(start_ns // 10**9) if start_ns else None
        return start_ns, parse_time(until, "--until", after)
    if since or until:
        raise InvalidInputError("give --day, or --since and --until, but not both")
    with suppress(ValueError, OverflowError):
        # The day is added on the calendar, so a day on which the clocks change has 23 or 25 hours.
        start = datetime.combine(_day(day.strip().lower()), time())
        return _unix_ns(start, "--day"), _unix_ns(start + timedelta(1), "--day")
    raise InvalidInputError(f"--day takes today, yesterday or a date such as 2026-03-01, not {day!r}")
