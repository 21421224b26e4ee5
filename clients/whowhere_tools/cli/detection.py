"""`detect`."""

import json
from dataclasses import replace
from pathlib import Path

from whowhere import limits
from whowhere.detector import DetectorClient
from whowhere.errors import InvalidInputError
from whowhere.results import Detections
from whowhere_tools.cli.pictures import Pictures
from whowhere_tools.cli.services import address_of
from whowhere_tools.image_files import image_paths, read_image
from whowhere_tools.lines import box_json


def detect(path: Path, background: Path, min_score: float, detector: str | None, as_json: bool) -> None:
    pictures, line = Pictures(path, "detecting"), _as_json if as_json else _as_text
    empty_paths = image_paths(background)
    limits.at_most(limits.BACKGROUND_FRAMES, len(empty_paths), "background frames")
    empty = list(map(read_image, empty_paths))
    with address_of("detector", detector) as address, DetectorClient(address) as client:
        for file, image in pictures:
            try:
                found = client.detect(image, background=empty)
            except InvalidInputError as error:
                pictures.fail(f"{file}: {error}")
            else:
                strong = tuple(each for each in found.people if each.score >= min_score)
                print(line(file, replace(found, people=strong)))
    pictures.finish()


def _as_json(file: Path, found: Detections) -> str:
    people = [{"box": box_json(each.box), "score": round(each.score, 4)} for each in found.people]
    return json.dumps({"file": str(file), "present": found.present, "people": people, "blind": found.blind})


def _as_text(file: Path, found: Detections) -> str:
    if found.blind:
        return f"{file}: blind, since most of it differs from the background"
    boxes = "".join(f", {box_json(each.box)} ({each.score:.2f})" for each in found.people)
    return f"{file}: {'somebody' if found.present else 'nobody'}{boxes}"
