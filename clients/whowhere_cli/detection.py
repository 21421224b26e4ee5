"""`detect`."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from whowhere import limits
from whowhere.detector import DetectorClient
from whowhere.errors import InvalidInputError
from whowhere.images import Image
from whowhere.readings import Calibration, SensorKind
from whowhere.results.detections import LIKELY, Detection, Detections, Evidence
from whowhere_tools.operations.connect import address_of
from whowhere_tools.output.file_kinds import PICTURE, marked_picture
from whowhere_tools.output.files import OutputFile
from whowhere_tools.output.terminal import say, show
from whowhere_tools.output.text_output import box_json
from whowhere_tools.sources.image_files import image_paths, read_image
from whowhere_tools.sources.image_pairing import Partners
from whowhere_tools.sources.pictures import Pictures
from whowhere_tools.sources.rig_file import SensorConfig, read_rig


@dataclass(frozen=True)
class Output:
    min_score: float | None
    as_json: bool
    drawings: Path | None


def detect(
    paths: Mapping[SensorKind, Path],
    rig: Path | None,
    background: Path | None,
    output: Output,
    detector: str | None,
    changes: Sequence[str] | None,
) -> None:
    if not paths:
        raise InvalidInputError("give a colour picture, --depth or --thermal")
    if background and list(paths) != [SensorKind.COLOR]:
        raise InvalidInputError("--background goes with colour pictures, and with no others")
    (first, path), *others = paths.items()
    pictures = Pictures(path, "detecting", first)
    partners = {kind: Partners(path, other) for kind, other in others}
    setups = read_rig(rig).setups({str(kind): kind for kind in paths})
    empty = _background(background) if background else []
    least = (0 if background else LIKELY) if output.min_score is None else output.min_score
    if output.drawings and any(
        output.drawings.resolve().is_relative_to(each.resolve()) for each in paths.values()
    ):
        raise InvalidInputError(
            f"--draw {output.drawings} lies among the pictures; choose a folder beside them"
        )
    if SensorKind.DEPTH in paths and not any(
        each.intrinsics or each.field_of_view_deg for each in setups.values()
    ):
        say("Positions need a lens: give --rig, with at least `depth: {field_of_view_deg: 58}`.")
    with address_of("detector", detector, changes=changes) as address, DetectorClient(address) as client:
        for file, image in pictures:
            try:
                images = {first: image} | {
                    kind: read_image(each.of(file), kind) for kind, each in partners.items()
                }
                found = _ask(client, images, setups, empty)
            except InvalidInputError as error:
                pictures.fail(f"{file}: {error}")
                continue
            found = replace(found, people=tuple(each for each in found.people if each.score >= least))
            show(_as_json(file, found) if output.as_json else _as_text(file, found, bool(background)))
            if output.drawings:
                from whowhere_tools.output.detections import draw

                name = file.relative_to(path) if path.is_dir() else file.name
                drawing = output.drawings / f"{name}.png"
                drawing.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                OutputFile(drawing, PICTURE).write(marked_picture(draw(images, found), drawing))
    pictures.finish()


def _background(path: Path) -> list[Image]:
    files = image_paths(path)
    limits.at_most(limits.BACKGROUND_FRAMES, len(files), "background frames")
    return list(map(read_image, files))


def _ask(
    client: DetectorClient,
    images: Mapping[SensorKind, Image],
    setups: Mapping[str, SensorConfig],
    empty: Sequence[Image],
) -> Detections:
    named, calibrations = {}, []
    for kind, image in images.items():
        setup = setups[str(kind)]
        lens = setup.pinhole(*image.size()) if setup.field_of_view_deg else setup.intrinsics
        calibrations.append(Calibration(str(kind), kind, setup.mount(kind), lens))
        named[str(kind)] = setup.in_units(image, kind)
    return client.detect(**named, calibrations=calibrations, background=empty)


def _parts(evidence: Evidence) -> dict[str, float]:
    return {sensor: round(part, 2) for sensor, part in evidence.parts().items()}


def _person(found: Detection) -> dict[str, object]:
    position = found.position and {name: round(value, 3) for name, value in found.position._asdict().items()}
    score, evidence = round(found.score, 4), _parts(found.evidence)
    return {"box": box_json(found.box), "score": score, "position": position, "evidence": evidence}


def _as_json(file: Path, found: Detections) -> str:
    return json.dumps(
        {
            "file": str(file),
            "present": found.present,
            "count": found.count,
            "score": round(found.score, 4),
            "evidence": _parts(found.evidence),
            "people": list(map(_person, found.people)),
            "blind": found.blind,
        }
    )


def _as_text(file: Path, found: Detections, has_background: bool) -> str:
    if found.blind and not found.present:
        cause = (
            "most of it differs from the background" if has_background else "it is too dark or blank to tell"
        )
        return f"{file}: blind, since {cause}"
    line = f"{file}: {'somebody' if found.present else 'nobody'}"
    for each in found.people:
        parts = _parts(each.evidence)
        reasons = "".join(f", {sensor} {part:+.1f}" for sensor, part in parts.items() if len(parts) > 1)
        place = " at ({:.2f}, {:.2f}, {:.2f}) m".format(*each.position) if each.position else ""
        line += f", {box_json(each.box)} ({each.score:.2f}{reasons}){place}"
    return line
