"""Reads the YAML file of rules and receivers. A mistake is reported with its line, and with no secret."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import tzinfo
from pathlib import Path
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator

from whowhere import limits
from whowhere.errors import InvalidInputError, NotFoundError
from whowhere.results.history import EventFilter
from whowhere.site import SiteClient
from whowhere_services.runtime.yaml_lines import mistake, read_model
from whowhere_tools.alerts.receivers import Receiver
from whowhere_tools.alerts.rules import Kind, Rule
from whowhere_tools.alerts.schedule import ALL_DAY, EVERY_DAY, Schedule, parse_days, parse_hours

_MAX_RULES, _MAX_RECEIVERS = 200, 50
_WHO = {
    "strangers": {Kind.STRANGER},
    "unidentified": {Kind.UNIDENTIFIED},
    "known": {Kind.KNOWN},
    "anybody": {Kind.STRANGER, Kind.UNIDENTIFIED, Kind.KNOWN, Kind.UNDECIDED},
}
_UNIT_S = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400}
_LONGEST_S = 30 * 86_400
# A robot that reconnects is offline for a moment, which should alarm nobody.
_ROBOT_DURATION_NS = 10 * 10**9
# A track breaks whenever its person is hidden for a while. Without a cool-down, each new one would alert.
_COOL_DOWN_NS = 60 * 10**9
# The YAML parser quotes both values of a repeated key, and any message may quote a misplaced URL.
_MAY_BE_SECRET = re.compile(r" with value .*|(?<=://).*?(?=: |$)")


def _duration_ns(text: str) -> int:
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?(s|m|min|h|d|)", text.strip().lower())
    if not match or (seconds := float(match[1]) * _UNIT_S[match[2]]) > _LONGEST_S:
        raise ValueError(f"{text!r} is not a duration such as 10s, 5m or 2h, of at most 30d")
    return round(seconds * 1e9)


def _zone(text: str) -> ZoneInfo:
    try:
        return ZoneInfo(text)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{text!r} is not the name of a time zone, such as Europe/Berlin") from None


def _who(text: str) -> set[Kind]:
    if text not in _WHO:
        raise ValueError(f"{text!r} is not one of {', '.join(_WHO)}; people's names go under `names`")
    return _WHO[text]


def _name(text: str) -> str:
    try:
        return limits.checked_name(text, "a name")
    except InvalidInputError as error:
        raise ValueError(str(error)) from None


def _parsed(parse: Callable[[str], Any]) -> PlainValidator:
    def validate(value: object) -> Any:
        if not isinstance(value, str):
            raise ValueError("this must be a single value")
        return parse(value)

    return PlainValidator(validate)


def _as_list(value: object) -> object:
    """Let a single value stand for a list of one. An empty list could mean all or none, so it is refused."""
    if not value:
        raise ValueError("this is empty; give a value, or leave the line out")
    return [value] if isinstance(value, str) else value


_OneOrMore = BeforeValidator(_as_list)
_Names = Annotated[list[Annotated[str, AfterValidator(_name)]], _OneOrMore]


class _Rule(BaseModel):
    model_config = ConfigDict(extra="forbid")

    who: Annotated[list[Annotated[Any, _parsed(_who)]], _OneOrMore] = []
    names: _Names = []
    robot_is: Annotated[list[Literal["offline", "blind"]], _OneOrMore] = []
    areas: _Names = []
    robots: _Names = []
    days: Annotated[list[Annotated[Any, _parsed(parse_days)]], _OneOrMore] = []
    hours: Annotated[list[Annotated[Any, _parsed(parse_hours)]], _OneOrMore] = []
    duration_ns: Annotated[int | None, _parsed(_duration_ns)] = Field(None, alias="for")
    cool_down: Annotated[int, _parsed(_duration_ns)] = _COOL_DOWN_NS
    picture: bool = False
    to: _Names = []


class _File(BaseModel):
    model_config = ConfigDict(extra="forbid")

    time_zone: Annotated[Any, _parsed(_zone)] = None
    receivers: dict[str, str] = Field({}, max_length=_MAX_RECEIVERS)
    rules: dict[str, _Rule] = Field(min_length=1, max_length=_MAX_RULES)


@dataclass(frozen=True)
class RuleFile:
    """Holds a checked file. A `zone` of None is this machine's."""

    path: Path
    zone: tzinfo | None
    receivers: dict[str, Receiver]
    rules: tuple[Rule, ...]

    def unknown_to(self, site: SiteClient) -> Iterator[InvalidInputError]:
        """Yield a mistake for each area and each person that a rule names, and that the site lacks."""
        areas = {area.name for area in site.layout().areas}
        for rule in self.rules:
            for area in sorted(set(rule.areas) - areas):
                yield mistake(self.path, ("rules", rule.name, "areas"), f"the site has no area {area!r}")
            for _ in (name for name in rule.names if not _is_enrolled(site, name)):
                # The name is not repeated, since this goes to the log.
                yield mistake(self.path, ("rules", rule.name, "names"), "a name is not in the gallery")


def _is_enrolled(site: SiteClient, name: str) -> bool:
    try:
        site.events_page(EventFilter(name), size=1)
    except NotFoundError:
        return False
    return True


def read_rule_file(path: Path) -> RuleFile:
    """Return a file's rules and receivers, or raise `InvalidInputError` for its first mistake."""
    try:
        given = read_model(_File, path, keeps_text=True)
        receivers = {name: _receiver(path, name, url) for name, url in given.receivers.items()}
        rules = tuple(_rule(path, given, name) for name in given.rules)
    except InvalidInputError as error:
        raise InvalidInputError(_MAY_BE_SECRET.sub("...", str(error))) from None
    return RuleFile(path, given.time_zone, receivers, rules)


def _receiver(path: Path, name: str, url: str) -> Receiver:
    try:
        if not re.fullmatch(r"[\w.-]+( [\w.-]+)*", name):
            raise InvalidInputError("a receiver's name has only letters, digits, spaces, _, . and -")
        return Receiver(name, url)
    except InvalidInputError as error:
        raise mistake(path, ("receivers", name), str(error)) from None


def _rule(path: Path, file: _File, name: str) -> Rule:
    given = file.rules[name]
    try:
        limits.checked_name(name, "a rule's name")
    except InvalidInputError as error:
        raise mistake(path, ("rules", name), str(error)) from None
    if not (given.who or given.names or given.robot_is):
        raise mistake(path, ("rules", name), "a rule needs `who`, `names` or `robot_is`")
    for key in ("who", "names", "areas", "picture"):
        if given.robot_is and getattr(given, key):
            raise mistake(path, ("rules", name, key), "this is for people, so it cannot go with `robot_is`")
    # A container's own zone is UTC, so a rule that fell back on it would apply in the wrong hours.
    for key in ("days", "hours"):
        if getattr(given, key) and not file.time_zone:
            raise mistake(path, ("rules", name, key), "this needs a line such as `time_zone: Europe/Berlin`")
    for index, receiver in enumerate(given.to):
        if receiver not in file.receivers:
            raise mistake(path, ("rules", name, "to", index), f"there is no receiver called {receiver!r}")
    days = {day for each in given.days for day in each} or EVERY_DAY
    default_duration_ns = _ROBOT_DURATION_NS if given.robot_is else 0
    return Rule(
        name,
        kinds=frozenset(map(Kind, given.robot_is)).union(*given.who),
        names=frozenset(given.names),
        areas=tuple(dict.fromkeys(given.areas)),
        robots=frozenset(given.robots),
        schedule=Schedule(days, given.hours or [ALL_DAY], file.time_zone),
        duration_ns=default_duration_ns if given.duration_ns is None else given.duration_ns,
        cool_down_ns=given.cool_down,
        has_picture=given.picture,
        receivers=tuple(dict.fromkeys(given.to or file.receivers)),
    )
