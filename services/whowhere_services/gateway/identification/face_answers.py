"""Splits the identity service's answer about a crop into what the clothes say and what the face says."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from whowhere.results import Identification


class FaceAnswer(NamedTuple):
    """What one face says by itself. Its log-likelihood ratios have been multiplied by its `weight`."""

    log_ratios: Mapping[str, float]
    """There is one for each candidate who has a face enrolled."""
    others_log_ratio: float
    """Nobody else who has a face enrolled has a higher one."""
    weight: float
    """This is from 0 to 1, and is lower for a face that is small or turned away."""
    is_clear: bool
    """Whether the face is good enough to rule out the people whom it does not match."""
    name: str | None
    """The person whom this face alone names."""


def split_answer(answer: Identification) -> tuple[Identification, FaceAnswer | None]:
    """Return the answer of the clothes alone, and that of the face if one was found."""
    # A service from before faces sets neither flag, and all of its candidates have clothes.
    with_clothes = [each for each in answer.candidates if each.has_clothes or not each.has_face]
    if (face := answer.face) is None:
        return replace(answer, candidates=tuple(with_clothes)), None
    candidates = tuple(replace(each, log_ratio=each.clothes_log_ratio) for each in with_clothes)
    log_ratios = {each.name: each.face_log_ratio for each in answer.candidates if each.has_face}
    return (
        replace(answer, candidates=candidates, face=None),
        FaceAnswer(log_ratios, face.others_log_ratio, face.weight, face.is_clear, face.name),
    )
