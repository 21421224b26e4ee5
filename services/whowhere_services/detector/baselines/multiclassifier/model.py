"""A trained hierarchy, and its file: safetensors, with a JSON header."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import safetensors.numpy
from pydantic import BaseModel, Field

from whowhere.errors import InvalidInputError
from whowhere.images import Pixels
from whowhere.readings import CAMERAS, SensorKind
from whowhere_services.detector.baselines.multiclassifier.classifiers import (
    CLASSIFIERS,
    Classifier,
    NearestNeighbour,
)
from whowhere_services.detector.baselines.multiclassifier.framing import HEIGHT, WIDTH, Framing, score_levels
from whowhere_services.detector.baselines.multiclassifier.transforms import TRANSFORMS, Grey

SCORE = "score"
SENSORS = {str(kind): kind for kind in CAMERAS}
_FORMAT, _VERSION = "whowhere-multiclassifier", "1"


class Choice(NamedTuple):
    """The cue is a sensor's name, or SCORE for the default detector's."""

    cue: str
    transform: str
    classifier: str


@dataclass(frozen=True)
class Node:
    choice: Choice
    classifier: Classifier
    below: Mapping[bool, Node]
    """Who is asked next, by this node's answer."""

    @property
    def holds_images(self) -> bool:
        own = isinstance(self.classifier, NearestNeighbour) and self.choice.cue != SCORE
        return own or any(child.holds_images for child in self.below.values())

    def answer(self, grey: Grey) -> bool:
        return bool(self.classifier(TRANSFORMS[self.choice.transform](grey).reshape(1, -1)).item())


class _Entry(BaseModel):
    choice: Choice
    arrays: str
    """The prefix of the rule's tensors."""
    below: dict[bool, _Entry]


class _Header(BaseModel):
    framing: Framing
    roots: Annotated[list[_Entry], Field(min_length=1)]


@dataclass(frozen=True)
class Multiclassifier:
    """`roots` has a tree for each cue, best first, so that any sensor may be missing."""

    framing: Framing
    roots: tuple[Node, ...]

    def present(self, pixels: Mapping[SensorKind, Pixels], score: float | None = None) -> bool | None:
        """None if none of the model's cues is given. A missing cue leaves the answer above it standing."""
        given = {str(kind) for kind in pixels} | (set() if score is None else {SCORE})
        answer, node = None, next((root for root in self.roots if root.choice.cue in given), None)
        while node and node.choice.cue in given:
            kind = SENSORS.get(node.choice.cue)
            answer = node.answer(
                self.framing.grey(kind, pixels[kind]) if kind else score_levels(np.array(score))
            )
            node = node.below.get(answer)
        return answer

    def to_bytes(self) -> bytes:
        tensors: dict[str, Pixels] = {}

        def entry(node: Node, name: str) -> _Entry:
            for field in fields(node.classifier):
                tensors[f"{name}.{field.name}"] = np.ascontiguousarray(getattr(node.classifier, field.name))
            below = {answer: entry(child, f"{name}/{answer:d}") for answer, child in node.below.items()}
            return _Entry(choice=node.choice, arrays=name, below=below)

        header = _Header(framing=self.framing, roots=[entry(root, root.choice.cue) for root in self.roots])
        metadata = {"format": _FORMAT, "version": _VERSION, "model": header.model_dump_json()}
        return safetensors.numpy.save(tensors, metadata)

    @classmethod
    def load(cls, path: Path) -> Multiclassifier:
        if not path.is_file():
            raise InvalidInputError(f"{path} is not a file; `whowhere train multiclassifier` writes a model")
        try:
            with safetensors.safe_open(path, "numpy") as file:
                metadata = file.metadata() or {}
            if metadata["format"] != _FORMAT:
                raise ValueError(metadata["format"])
            if metadata["version"] != _VERSION:
                raise InvalidInputError(
                    f"{path} has format version {metadata['version']!r}, and this release reads {_VERSION}"
                )
            header, tensors = (
                _Header.model_validate_json(metadata["model"]),
                safetensors.numpy.load_file(path),
            )
            return cls(header.framing, tuple(_node(root, tensors) for root in header.roots))
        except (safetensors.SafetensorError, LookupError, TypeError, ValueError):
            raise InvalidInputError(
                f"{path} is damaged, or not from `whowhere train multiclassifier`"
            ) from None


def _node(entry: _Entry, tensors: Mapping[str, Pixels]) -> Node:
    classifier_type = CLASSIFIERS[entry.choice.classifier]
    classifier = classifier_type(
        *(tensors[f"{entry.arrays}.{field.name}"] for field in fields(classifier_type))
    )
    node = Node(
        entry.choice, classifier, {answer: _node(child, tensors) for answer, child in entry.below.items()}
    )
    # One answer uses every array, so a misfit shows now and not in a call.
    shapes = dict.fromkeys(SENSORS, (HEIGHT, WIDTH)) | {SCORE: (1, 1)}
    node.answer(np.zeros(shapes[entry.choice.cue], np.uint8))
    return node
