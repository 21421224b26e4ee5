"""Formats results as lines of text: JSON for programs, and plain words for people."""

import json
import re
from dataclasses import asdict

from whowhere.geometry import Box, Transform
from whowhere.results import Identity, Motion, People, Person, Problem, SensorStatus

COLORS = {
    Identity.KNOWN: (70, 210, 130),
    Identity.STRANGER: (255, 140, 90),
    Identity.UNDECIDED: (150, 165, 190),
}
"""The RGB colour in which each state of identity is drawn."""


def box_json(box: Box) -> list[int]:
    """Return a box's x0, y0, x1 and y1, rounded to whole pixels."""
    return [round(edge) for edge in box]


def _transform_fields(transform: Transform | None) -> dict[str, float] | None:
    if transform is None:
        return None
    return {name: round(value, 6) for name, value in (*asdict(transform).items(), ("yaw", transform.yaw))}


def _covariance_rows(motion: Motion) -> list[list[float]]:
    # Variances are the squares of small numbers, so they keep more decimals than positions do.
    return motion.covariance.round(6).tolist()  # type: ignore[no-any-return]


def _person_fields(person: Person, has_several_cameras: bool) -> dict[str, object]:
    track, motion = person.track, person.track.motion
    fields: dict[str, object] = {"track": track.number}
    for axis in ("x", "y", "vx", "vy"):
        fields[axis] = round(getattr(motion, axis), 3) if motion else None
    fields["covariance"] = _covariance_rows(motion) if motion else None
    fields["seen"] = track.seen
    fields["probability"] = round(track.probability, 3)
    fields["sensors"] = track.sensors
    fields["identity"] = person.identity.name.lower()
    fields["name"] = person.name
    fields["confidence"] = round(person.confidence, 3)
    if person.label:
        fields["label"] = person.label
    if person.areas:
        fields["areas"] = person.areas
    if track.box:
        fields["box"] = box_json(track.box)
    if track.boxes and has_several_cameras:
        fields["boxes"] = {camera: box_json(box) for camera, box in track.boxes.items()}
    return fields


def _sensor_fields(status: SensorStatus) -> dict[str, object]:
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


def people_fields(result: People) -> dict[str, object]:
    """Return a result as the JSON object that docs/reference/commands.md describes."""
    has_several_cameras = len(result.cameras) > 1
    fields: dict[str, object] = {
        "stamp_ns": result.stamp_ns,
        "frame": result.frame,
        "base": _transform_fields(result.base),
        "map": _transform_fields(result.map),
        "people": [_person_fields(person, has_several_cameras) for person in result.people],
        "blind": result.blind,
        "sensors": [_sensor_fields(status) for status in result.sensors],
    }
    if result.map_name:
        fields["map_name"] = result.map_name
    if result.faults:
        fields["faults"] = [asdict(fault) for fault in result.faults]
    if result.degraded:
        fields["degraded"] = result.degraded
    return fields


def people_json(result: People) -> str:
    """Return a result as one line of JSON."""
    return json.dumps(people_fields(result))


def problem_kind(problem: Problem) -> tuple[str, str]:
    """Return a key that is equal for problems that differ only in the numbers in their text."""
    return problem.sensor, re.sub(r"-?\d+(\.\d+)?", "N", problem.cause)


def caption(person: Person) -> str:
    """Return what to call a person: their name, their label, or else the track's number."""
    if person.identity is Identity.STRANGER:
        return f"stranger ({person.label})" if person.label else "stranger"
    return person.name or person.label or f"#{person.track.number}"


def people_text(result: People) -> str:
    """Return who is where as one line of words, with the named people first."""
    if result.blind:
        return "blind"
    places = []
    for person in sorted(result.people, key=lambda person: person.name is None):
        who = caption(person) + (f" in {' and '.join(person.areas)}" if person.areas else "")
        if motion := person.track.motion:
            places.append(f"{who} at ({motion.x:.1f}, {motion.y:.1f}) m")
        # While the first camera is silent, the tracks in pixels are another camera's.
        elif box := person.track.box or next(iter(person.track.boxes.values()), None):
            places.append(f"{who} at ({(box.x0 + box.x1) / 2:.0f}, {box.y1:.0f}) px")
    return ", ".join(places) or "nobody"
