"""Results as lines of text: JSON for programs, and plain words for people."""

import json
from pathlib import Path

from whowhere.geometry import Box
from whowhere.results import Detections, Identification, Identity, People, Person, SensorStatus


def _box(box: Box) -> list[int]:
    return [round(edge) for edge in box]


def _person(person: Person) -> dict[str, object]:
    track, motion = person.track, person.track.motion
    fields: dict[str, object] = {"track": track.number}
    for axis in ("x", "y", "vx", "vy"):
        fields[axis] = round(getattr(motion, axis), 3) if motion else None
    fields["seen"] = track.seen
    fields["identity"] = person.identity.name.lower()
    fields["name"] = person.name
    fields["confidence"] = round(person.confidence, 3)
    if track.box:
        fields["box"] = _box(track.box)
    return fields


def _sensor(status: SensorStatus) -> dict[str, object]:
    age = None if status.age_s is None else round(status.age_s, 3)
    fields: dict[str, object] = {
        "sensor": status.sensor,
        "kind": str(status.kind),
        "state": status.state.name.lower(),
        "age_s": age,
    }
    if status.cause:
        fields["cause"] = status.cause
    return fields


def people_json(result: People) -> str:
    return json.dumps(
        {
            "stamp_ns": result.stamp_ns,
            "frame": result.frame,
            "people": [_person(person) for person in result.people],
            "blind": result.blind,
            "sensors": [_sensor(status) for status in result.sensors],
        }
    )


def caption(person: Person) -> str:
    return person.name or ("stranger" if person.identity is Identity.STRANGER else f"#{person.track.number}")


def people_text(result: People) -> str:
    if result.blind:
        return "blind"
    places = []
    for person in sorted(result.people, key=lambda person: person.name is None):
        if motion := person.track.motion:
            places.append(f"{caption(person)} at ({motion.x:.1f}, {motion.y:.1f}) m")
        elif box := person.track.box:
            places.append(f"{caption(person)} at ({(box.x0 + box.x1) / 2:.0f}, {box.y1:.0f}) px")
    return ", ".join(places) or "nobody"


def identification_json(file: Path, answer: Identification) -> str:
    candidates = [{"name": each.name, "score": round(each.score, 4)} for each in answer.candidates]
    return json.dumps({"file": str(file), "name": answer.name, "candidates": candidates})


def identification_text(file: Path, answer: Identification) -> str:
    nearest = "".join(f" (nearest: {each.name}, {each.score:.2f})" for each in answer.candidates[:1])
    return f"{file}: {answer.name or 'stranger'}{nearest}"


def detections_json(file: Path, found: Detections) -> str:
    people = [{"box": _box(each.box), "score": round(each.score, 4)} for each in found.people]
    return json.dumps({"file": str(file), "present": found.present, "people": people, "blind": found.blind})


def detections_text(file: Path, found: Detections) -> str:
    if found.blind:
        return f"{file}: blind, since most of it differs from the background"
    boxes = "".join(f", {_box(each.box)} ({each.score:.2f})" for each in found.people)
    return f"{file}: {'somebody' if found.present else 'nobody'}{boxes}"
