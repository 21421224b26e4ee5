"""What the `people` commands print."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from datetime import datetime
from pathlib import Path

from whowhere.identity import IdentityClient
from whowhere.results.gallery import AuditRecord, Profile
from whowhere.results.sightings import Event, Sighting
from whowhere_cli.gallery import connected
from whowhere_tools.gallery.outfit_files import outfit_batches, read_outfits, write_outfits
from whowhere_tools.output.terminal import say, show, with_progress


def _time(unix_ns: int) -> str:
    return datetime.fromtimestamp(unix_ns // 10**9).astimezone().isoformat()


def _counted(count: int, thing: str) -> str:
    return f"{count} {thing}{'' if count == 1 else 's'}"


def _place(seen: Sighting) -> str:
    where = "" if seen.x is None or seen.y is None else f" at ({seen.x:.1f}, {seen.y:.1f}) in {seen.frame}"
    return f"by {seen.robot}{where}"


def _last_seen(seen: Sighting | None) -> str:
    return f"last seen {_time(seen.unix_ns)} {_place(seen)}" if seen else "not seen"


def print_people(people: Iterable[Profile], as_json: bool) -> None:
    for each in people:
        held = f"{_counted(each.outfits, 'outfit')}, {_counted(each.views, 'view')}"
        show(json.dumps(asdict(each)) if as_json else f"{each.name}: {held}; {_last_seen(each.last_seen)}")


def print_place(name: str, seen: Sighting | None, as_json: bool) -> None:
    fields = {"name": name, "last_seen": seen and asdict(seen)}
    show(json.dumps(fields) if as_json else f"{name}: {_last_seen(seen)}")


def print_events(events: Iterable[Event], as_json: bool) -> None:
    for event in events:
        seen, kind = event.sighting, event.kind.name.lower()
        who = f"{seen.name or seen.label or 'somebody'}, track {seen.track}"
        text = f"{event.cursor} {_time(seen.unix_ns)} {kind}: {who}, seen {_place(seen)}"
        show(json.dumps({"cursor": event.cursor, "kind": kind} | asdict(seen)) if as_json else text)


def print_audit(records: Iterable[AuditRecord], as_json: bool) -> None:
    for each in records:
        about = f"person {each.person}" if each.person else "", each.name and f"({each.name})", each.detail
        text = f"{each.number} {_time(each.unix_ns)} {each.caller}: {each.action}"
        show(json.dumps(asdict(each)) if as_json else " ".join([text, *filter(None, about)]))


def export(client: IdentityClient, path: Path, names: Iterable[str]) -> None:
    count = write_outfits(path, with_progress(client.export_outfits(names), "exporting", None))
    say(f"{path}: {_counted(count, 'outfit')}. The file is personal data.")


def import_file(path: Path, gallery: str | None, identity: str | None) -> None:
    outfits = read_outfits(path)
    with connected(gallery, identity, access="write", may_create=True) as client:
        batches = outfit_batches(with_progress(outfits, "importing", len(outfits)))
        added = sum(map(client.import_outfits, batches))
    say(f"{path}: {_counted(len(outfits), 'outfit')}, {added} new")
