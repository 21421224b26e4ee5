"""Defines a trained hierarchy of classifiers, and its file, which is safetensors with a JSON header."""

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
_FORMAT = "whowhere-multiclassifier"
_VERSION = "1"


class Choice(NamedTuple):
    """Names what a node reads, how it transforms that, and which classifier it uses.

    The cue is a camera's kind, or `SCORE` for the default detector's score.
    """

    cue: str
    transform: str
    classifier: str


@dataclass(frozen=True)
class Node:
    """Is one classifier of the hierarchy, with the nodes that check its answers."""

    choice: Choice
    classifier: Classifier
    below: Mapping[bool, Node]
    """For each answer of this node, this is the node that is asked next, if there is one."""

    @property
    def holds_images(self) -> bool:
        """Return whether this node or one below it stores training images, which are personal data."""
        own = isinstance(self.classifier, NearestNeighbour) and self.choice.cue != SCORE
        return own or any(child.holds_images for child in self.below.values())

    def answer(self, grey: Grey) -> bool:
        """Return this node's own answer for its cue's grey image."""
        return bool(self.classifier(TRANSFORMS[self.choice.transform](grey).reshape(1, -1)).item())


class _Entry(BaseModel):
    """Describes one node in the file's header."""

    choice: Choice
    arrays: str
    """This is the prefix of the keys of the classifier's arrays."""
    below: dict[bool, _Entry]


class _Header(BaseModel):
    framing: Framing
    roots: Annotated[list[_Entry], Field(min_length=1)]


@dataclass(frozen=True)
class Multiclassifier:
    """Says whether somebody is in view, by a tree of classifiers that each read another cue.

    `roots` has a tree for each cue, best first, so that any camera may be missing.
    """

    framing: Framing
    roots: tuple[Node, ...]

    def present(self, pixels: Mapping[SensorKind, Pixels], score: float | None = None) -> bool | None:
        """Return whether somebody is present, or None if none of the model's cues is given.

        The best tree whose root's cue is given is followed down, until a leaf or a node whose cue is missing.
        """
        given = {str(kind) for kind in pixels} | (set() if score is None else {SCORE})
        answer, node = None, next((root for root in self.roots if root.choice.cue in given), None)
        while node and node.choice.cue in given:
            kind = SENSORS.get(node.choice.cue)
            grey = self.framing.grey(kind, pixels[kind]) if kind else score_levels(np.array(score))
            answer = node.answer(grey)
            node = node.below.get(answer)
        return answer

    def to_bytes(self) -> bytes:
        """Return the contents of the model's file."""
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
        """Read a model's file. Raise `InvalidInputError` if it is missing, damaged or of another version."""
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
            header = _Header.model_validate_json(metadata["model"])
            tensors = safetensors.numpy.load_file(path)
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
    # A trial answer uses every array, so an array of the wrong shape is found now and not during a call.
    shapes = dict.fromkeys(SENSORS, (HEIGHT, WIDTH)) | {SCORE: (1, 1)}
    node.answer(np.zeros(shapes[entry.choice.cue], np.uint8))
    return node
