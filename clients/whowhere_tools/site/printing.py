"""Prints a site's layout and history, as lines of words, as lines of JSON, or as CSV."""

import csv
import json
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from datetime import datetime, timedelta

from whowhere.maps import Area, FloorMap
from whowhere.readings import MAP_FRAME
from whowhere.results.history import RobotStatus, Visit
from whowhere.results.sightings import Event, Sighting
from whowhere_tools.output.terminal import show

_EVENT_COLUMNS = (
    *("time", "kind", "name", "label", "is_stranger", "area", "duration_s"),
    *("areas", "map", "frame", "x", "y"),
    *("robot", "stream_id", "track", "confidence", "is_cut_off", "is_replay", "id"),
)
_VISIT_COLUMNS = "name", "area", "map", "start", "end", "duration_s", "robots"
# A spreadsheet runs a cell that starts with one of these signs as a formula. Where it is set to split lines
# at semicolons, a cell can start after one of those too.
_FORMULA_START = re.compile(r"(^|;)(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")


def local_time(unix_ns: int) -> str:
    """Return a time in ISO 8601, in this machine's zone, to the second."""
    return datetime.fromtimestamp(unix_ns // 10**9).astimezone().isoformat()


def place(seen: Sighting) -> str:
    """Return who saw somebody and where, such as "by guard in hall at (1.0, 2.0) on ground"."""
    words = [f"by {seen.robot}"]
    if seen.areas:
        words.append(f"in {' and '.join(seen.areas)}")
    if seen.x is not None and seen.y is not None:
        frame = f"on {seen.map}" if seen.map and seen.frame == MAP_FRAME else f"in {seen.frame}"
        words.append(f"at ({seen.x:.1f}, {seen.y:.1f}) {frame}")
    return " ".join(words)


def _duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


def _event_fields(event: Event) -> dict[str, object]:
    fields = asdict(event)
    seen: dict[str, object] = fields.pop("sighting")
    return {"cursor": event.cursor} | fields | {"kind": event.kind.name.lower()} | seen


def _event_text(event: Event) -> str:
    seen = event.sighting
    start = f"{event.cursor} {local_time(seen.unix_ns)} {event.kind.name.lower()}"
    if event.kind.name.startswith("ROBOT_"):
        return f"{start}: {seen.robot}" + (f", on {seen.map}" if seen.map else "")
    area = f" {event.area}" if event.area else ""
    duration = f" after {_duration(event.duration_s)}" if event.duration_s else ""
    who = f"{seen.name or seen.label or 'somebody'}, track {seen.track}"
    remark = " (the stream ended)" if event.is_cut_off else ""
    return f"{start}{area}{duration}: {who}, seen {place(seen)}{remark}"


def _cell(value: object) -> object:
    """Return a value for CSV. Text that would be a formula gets an apostrophe first, which keeps it text."""
    if isinstance(value, tuple):
        value = ", ".join(value)
    if isinstance(value, float):
        return round(value, 3)
    return _FORMULA_START.sub(r"\1'", value) if isinstance(value, str) else value


def _print_csv(columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    writer = csv.writer(sys.stdout)
    writer.writerow(columns)
    writer.writerows([_cell(row[column]) for column in columns] for row in rows)


def print_events(events: Iterable[Event], as_json: bool, as_csv: bool = False) -> None:
    """Print each event as it arrives."""
    if as_csv:
        rows = (_event_fields(each) | {"time": local_time(each.sighting.unix_ns)} for each in events)
        _print_csv(_EVENT_COLUMNS, rows)
        return
    for event in events:
        show(json.dumps(_event_fields(event)) if as_json else _event_text(event))


def print_visits(name: str, visits: Sequence[Visit], as_json: bool, as_csv: bool) -> None:
    """Print one person's visits, each with its times, its duration and its area."""
    rows = [
        {"name": name, **asdict(each), "duration_s": each.duration_s}
        | {"start": local_time(each.start_unix_ns), "end": local_time(each.end_unix_ns)}
        for each in visits
    ]
    if as_csv:
        _print_csv(_VISIT_COLUMNS, rows)
        return
    for each, row in zip(visits, rows, strict=True):
        where = (each.area or "outside every area") + (f" on {each.map}" if each.map else "")
        text = f"{row['start']} for {_duration(each.duration_s)}: {where}, seen by {', '.join(each.robots)}"
        show(json.dumps(row) if as_json else text)


def print_robots(robots: Iterable[RobotStatus], as_json: bool) -> None:
    """Print whether each robot is online, blind or offline, and which map it is on."""
    for each in robots:
        state = "blind" if each.is_blind else "online"
        state = state if each.is_online else f"offline since {local_time(each.unix_ns)}"
        text = f"{each.robot}: {state}" + (f", on {each.map}" if each.map else "")
        show(json.dumps(asdict(each)) if as_json else text)


def print_maps(maps: Iterable[FloorMap], as_json: bool) -> None:
    """Print each map's size and origin."""
    for each in maps:
        size = f"{each.width * each.resolution:.1f} m by {each.height * each.resolution:.1f} m"
        x, y, _ = each.origin
        text = f"{each.name}: {size} from ({x:g}, {y:g}), in cells of {each.resolution:g} m"
        fields = {key: value for key, value in vars(each).items() if key != "png"}
        show(json.dumps(fields) if as_json else text)


def print_areas(areas: Iterable[Area], as_json: bool) -> None:
    """Print where each area lies."""
    for each in areas:
        where = f"on {each.map}" if each.map else f"in the frame {each.frame}"
        robot = f", for {each.robot}" if each.robot else ""
        text = f"{each.name}: {len(each.corners)} corners {where}{robot}; lingering after {each.linger_s:g} s"
        show(json.dumps(asdict(each)) if as_json else text)
