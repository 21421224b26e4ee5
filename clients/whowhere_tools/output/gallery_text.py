"""Prints the identity service's answers, each as a line of words or as a line of JSON."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

from whowhere.results import Identification
from whowhere.results.gallery import AuditRecord, OutfitSummary, Profile, Verification
from whowhere.results.sightings import Sighting
from whowhere_tools.output.terminal import show
from whowhere_tools.site.printing import local_time, place

_ORIGINS = {"enroll": "enrolled", "confirm": "confirmed", "import": "imported", "face": "taught by the face"}


def counted(count: int, thing: str) -> str:
    """Return a count with its noun, such as "1 outfit" or "2 outfits"."""
    return f"{count} {thing}{'' if count == 1 else 's'}"


def _last_seen(seen: Sighting | None) -> str:
    return f"last seen {local_time(seen.unix_ns)} {place(seen)}" if seen else "not seen"


def print_people(people: Iterable[Profile], as_json: bool) -> None:
    """Print each person, with what the gallery holds of them and where they were last seen."""
    for each in people:
        held = f"{counted(each.outfits, 'outfit')}, {counted(each.views, 'view')}"
        held += ", face enrolled" if each.has_face else ""
        show(json.dumps(asdict(each)) if as_json else f"{each.name}: {held}; {_last_seen(each.last_seen)}")


def print_outfits(outfits: Iterable[OutfitSummary], as_json: bool) -> None:
    """Print each of a person's outfits, with the id by which it can be removed."""
    for each in outfits:
        origin = _ORIGINS.get(each.origin, each.origin)
        stored = f" {local_time(each.stored_unix_ns)}" if each.stored_unix_ns else ""
        expiry = f", expires {local_time(each.expires_unix_ns)}" if each.expires_unix_ns else ""
        what = f"{'face' if each.is_face else 'clothes'} ({each.descriptor}), {counted(each.views, 'view')}"
        show(json.dumps(asdict(each)) if as_json else f"{each.id}: {what}; {origin}{stored}{expiry}")


def print_last_sighting(name: str, seen: Sighting | None, as_json: bool) -> None:
    """Print where and when one person was last seen."""
    fields = {"name": name, "last_seen": seen and asdict(seen)}
    show(json.dumps(fields) if as_json else f"{name}: {_last_seen(seen)}")


def print_audit(records: Iterable[AuditRecord], as_json: bool) -> None:
    """Print each audit record: who did what to whom, and when."""
    for each in records:
        details = f"person {each.person}" if each.person else "", each.name and f"({each.name})", each.detail
        text = f"{each.number} {local_time(each.unix_ns)} {each.caller}: {each.action}"
        show(json.dumps(asdict(each)) if as_json else " ".join([text, *filter(None, details)]))


def _refusal_field(answer: Identification | Verification) -> dict[str, str]:
    return {"refusal": answer.refusal} if answer.refusal else {}


def print_identification(file: Path, answer: Identification, as_json: bool) -> None:
    """Print whom a crop shows, and the nearest candidates."""
    if as_json:
        candidates = [{"name": each.name, "score": round(each.score, 4)} for each in answer.candidates]
        show(
            json.dumps(
                {"file": str(file), "name": answer.name, "candidates": candidates} | _refusal_field(answer)
            )
        )
    elif answer.refusal:
        show(f"{file} is refused: {answer.refusal}")
    else:
        nearest = "".join(f" (nearest: {each.name}, {each.score:.2f})" for each in answer.candidates[:1])
        show(f"{file}: {answer.name or 'stranger'}{nearest}")


def print_verification(file: Path, claim: str, answer: Verification, as_json: bool) -> None:
    """Print whether a crop shows the person whose name is `claim`."""
    if as_json:
        score = round(answer.score, 4)
        fields = {"file": str(file), "claim": claim, "accepted": answer.accepted, "score": score}
        show(json.dumps(fields | _refusal_field(answer)))
    elif answer.refusal:
        show(f"{file} is refused: {answer.refusal}")
    else:
        show(f"{file}: {'accepted' if answer.accepted else 'rejected'} as {claim} ({answer.score:.2f})")
