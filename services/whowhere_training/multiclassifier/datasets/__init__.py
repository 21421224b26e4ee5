"""Reads samples for the multiclassifier, from a labelled folder or from a recording with a laser."""

from collections.abc import Callable, Collection, Iterable, Mapping

from whowhere.errors import InvalidInputError
from whowhere.images import Pixels
from whowhere.readings import CAMERAS, Calibration, SensorKind

DetectorScore = Callable[[Mapping[SensorKind, Pixels], Iterable[Calibration]], float]
"""Returns the default detector's score for one moment's images."""


def checked_cameras(kinds: Collection[SensorKind], has_score: bool, source: object) -> list[SensorKind]:
    """Return the cameras in the order colour, depth, thermal. Refuse a source with fewer than two cues."""
    cameras = [kind for kind in CAMERAS if kind in kinds]
    if len(cameras) + has_score < 2:
        raise InvalidInputError(
            f"{source} has {f'only {cameras[0]}' if cameras else 'no'} frames; the hierarchy needs two of "
            "color, depth and thermal, or one and --default-score"
        )
    return cameras
