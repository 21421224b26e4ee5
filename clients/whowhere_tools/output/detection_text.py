"""Formats the detector's answer for one image, as a line of JSON or as a line of words."""

import json
from pathlib import Path

from whowhere.results.detections import Detection, Detections, Evidence
from whowhere_tools.output.text_output import box_json


def detections_json(file: Path, detections: Detections) -> str:
    """Return the line that `whowhere detect --json` prints."""
    return json.dumps(
        {
            "file": str(file),
            "present": detections.present,
            "count": detections.count,
            "score": round(detections.score, 4),
            "evidence": _evidence_by_sensor(detections.evidence),
            "people": list(map(_person_fields, detections.people)),
            "blind": detections.blind,
        }
    )


def detections_text(file: Path, detections: Detections, *, has_background: bool) -> str:
    """Return the line that `whowhere detect` prints."""
    if detections.blind and not detections.present:
        cause = (
            "most of it differs from the background" if has_background else "it is too dark or blank to tell"
        )
        return f"{file}: blind, since {cause}"
    line = f"{file}: {'somebody' if detections.present else 'nobody'}"
    for person in detections.people:
        parts = _evidence_by_sensor(person.evidence)
        reasons = "".join(f", {sensor} {part:+.1f}" for sensor, part in parts.items() if len(parts) > 1)
        position = " at ({:.2f}, {:.2f}, {:.2f}) m".format(*person.position) if person.position else ""
        line += f", {box_json(person.box)} ({person.score:.2f}{reasons}){position}"
    return line


def _evidence_by_sensor(evidence: Evidence) -> dict[str, float]:
    return {sensor: round(part, 2) for sensor, part in evidence.parts().items()}


def _person_fields(person: Detection) -> dict[str, object]:
    position = person.position and {
        axis: round(value, 3) for axis, value in person.position._asdict().items()
    }
    return {
        "box": box_json(person.box),
        "score": round(person.score, 4),
        "position": position,
        "evidence": _evidence_by_sensor(person.evidence),
    }
