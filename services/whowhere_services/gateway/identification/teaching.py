"""Chooses the crops from which the gallery learns the clothes of somebody whom a face has named.

Only a face may teach. A match of clothes never does, or one mistake would grow into more.
"""

from collections import deque
from typing import NamedTuple

from whowhere.images import Image
from whowhere_services.gateway.identification.config import TeachingConfig


class Moment(NamedTuple):
    """Says when on a track something was seen, in the terms that tell whether two such are one person."""

    label: str
    swaps: float
    """The sum of the probabilities, since the track began, that it has passed to somebody else."""


class Lesson(NamedTuple):
    """Crops that surely show the person with this id in the gallery."""

    person: int
    crops: list[Image]


class _Crop(NamedTuple):
    image: Image
    moment: Moment
    known_as: str | None


class TeachingCrops:
    """Keeps one track's recent crops until faces show whose they are. They are kept in memory only."""

    def __init__(self, config: TeachingConfig) -> None:
        self._config = config
        self._crops: deque[_Crop] = deque(maxlen=config.kept_crops)
        self._faces: deque[tuple[str, Moment]] = deque(maxlen=config.kept_faces)
        self._lessons = self._eager_crops = 0
        self._last_known_as: str | None = None

    def wants_crops(self, name: str, moment: Moment) -> bool:
        """Say whether a crop at this moment would be learned, and is worth taking early."""
        is_wanted = self._last_known_as != name and self._eager_crops < self._config.eager_crops
        return is_wanted and self._shows(name, moment)

    def note_crop(self, known_as: str | None, *, is_eager: bool) -> None:
        """Note any crop of the track. `known_as` names the person, if any, whose outfits match it well."""
        self._last_known_as = known_as
        self._eager_crops += is_eager

    def add_crop(self, image: Image, moment: Moment) -> None:
        """Keep the crop that was noted last."""
        if self._lessons < self._config.most_lessons:
            self._crops.append(_Crop(image, moment, self._last_known_as))

    def add_face(self, name: str, moment: Moment) -> None:
        """Note a face that names this person by itself."""
        self._faces.append((name, moment))

    def take(self, name: str, *, is_last: bool) -> list[Image]:
        """Remove and return the crops that surely show this person, if they are enough for a lesson."""
        config = self._config
        sure = [each for each in self._crops if each.known_as != name and self._shows(name, each.moment)]
        needed = config.later_crops if self._lessons else config.first_crops
        if len(sure) < (config.last_crops if is_last else needed):
            return []
        self._lessons += 1
        self._crops = deque((each for each in self._crops if each not in sure), config.kept_crops)
        return [each.image for each in sure]

    def _shows(self, name: str, moment: Moment) -> bool:
        """Say whether enough more faces name this person than others, with no likely swap in between."""
        named = [
            face_name
            for face_name, other in self._faces
            if abs(other.swaps - moment.swaps) <= self._config.most_swap_probability
            and other.label in (moment.label, "")
        ]
        return sum(1 if each == name else -1 for each in named) >= self._config.least_faces
