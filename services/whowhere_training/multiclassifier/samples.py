"""Gathers labelled samples, and reduces each as it is read to the small images that training needs."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from skimage.feature import hog

from whowhere import limits
from whowhere.errors import InvalidInputError
from whowhere.geometry import Box
from whowhere.images import Pixels
from whowhere.readings import SensorKind
from whowhere_services.detector.baselines.multiclassifier.classifiers import Answers
from whowhere_services.detector.baselines.multiclassifier.framing import (
    WHOLE_VIEW,
    Framing,
    registered,
    scaled,
    score_levels,
)
from whowhere_services.detector.baselines.multiclassifier.model import SCORE
from whowhere_services.detector.baselines.multiclassifier.transforms import ORIGINAL, TRANSFORMS
from whowhere_training.multiclassifier.hierarchy import Images

# More samples are refused. The Gram matrices grow with the square of their number.
MAX_SAMPLES = 5000
# Each class needs one sample for each of the ten folds.
MIN_SAMPLES_PER_CLASS = 10
# The samples' thermal views may differ by this share of the camera's width or height.
_VIEW_TOLERANCE = 0.03
# The HOG baseline reads each image at this width and height, in pixels.
_HOG_SIZE = 128, 96


class Sample(NamedTuple):
    """Holds one moment's images and label. `score` is the default detector's, if that is used as a cue."""

    name: str
    recording: str
    present: bool
    pixels: Mapping[SensorKind, Pixels]
    thermal_view: Box = WHOLE_VIEW
    score: float | None = None


def check_labels(present: list[bool]) -> None:
    """Refuse labels that are too many, or that have too few of either class."""
    limits.at_most(MAX_SAMPLES, len(present), "samples")
    counts = Counter(present)
    if len(counts) == 1:
        raise InvalidInputError(
            f"only one class: all {len(present)} samples show {'somebody' if present[0] else 'nobody'}"
        )
    if min(counts[True], counts[False]) < MIN_SAMPLES_PER_CLASS:
        raise InvalidInputError(
            f"too few samples: {counts[True]} show somebody and {counts[False]} nobody, "
            f"and ten folds need {MIN_SAMPLES_PER_CLASS} of each"
        )


@dataclass(frozen=True)
class Samples:
    """Holds all the samples in the form that training reads."""

    framing: Framing
    images: Images
    gradients: Mapping[str, Pixels]
    """These are the HOG descriptors, shape (samples, features), by the camera's kind."""
    present: Answers
    recordings: list[str]


def gather_samples(samples: Iterable[Sample]) -> Samples:
    """Reduce and transform the samples, which must all have the same cameras.

    Only one sample's full-size images are in memory at a time.
    """
    values: dict[SensorKind, list[Pixels]] = {}
    gradients: dict[str, list[Pixels]] = {}
    elements: dict[str, str] = {}
    kept = []
    for sample in samples:
        kept.append(sample._replace(pixels={}))
        if not np.allclose(sample.thermal_view, kept[0].thermal_view, atol=_VIEW_TOLERANCE):
            raise InvalidInputError(f"the thermal view of {sample.name} is not that of {kept[0].name}")
        for kind, pixels in sample.pixels.items():
            values.setdefault(kind, []).append(registered(kind, pixels, kept[0].thermal_view))
            gradients.setdefault(str(kind), []).append(_hog(kind, pixels))
            if kind is SensorKind.THERMAL:
                elements.setdefault(pixels.dtype.name, sample.name)
        if len(elements) > 1:
            kinds = " but ".join(f"{name} is {element}" for element, name in elements.items())
            raise InvalidInputError(f"the thermal frames differ in unit: {kinds}")
    present = [sample.present for sample in kept]
    check_labels(present)
    framing = Framing()
    if elements:
        heat = _thermal_range(np.array(values[SensorKind.THERMAL]))
        framing = Framing(
            thermal_view=kept[0].thermal_view, thermal_element=next(iter(elements)), thermal_range=heat
        )
    images = {}
    for kind, own in values.items():
        greys = framing.levels(kind, np.array(own))
        images[str(kind)] = {
            name: np.array([apply(grey) for grey in greys]) for name, apply in TRANSFORMS.items()
        }
    if kept[0].score is not None:
        images[SCORE] = {ORIGINAL: score_levels(np.array([sample.score for sample in kept]))}
    stacked = {name: np.array(own) for name, own in gradients.items()}
    return Samples(framing, images, stacked, np.array(present), [sample.recording for sample in kept])


def _thermal_range(heat: Pixels) -> tuple[float, float]:
    """Return the readings that become black and white.

    They come from the site's own images, because a thermopile reads skin far below 37 degrees Celsius.
    """
    known = heat[np.isfinite(heat)]
    if not known.size or known.min() == known.max():
        raise InvalidInputError("the thermal frames are blank: no two of their readings differ")
    low, high = np.percentile(known, (0.1, 99.9))
    return (float(low), float(high)) if low < high else (float(known.min()), float(known.max()))


def _hog(kind: SensorKind, pixels: Pixels) -> Pixels:
    """Return Dalal and Triggs's histogram of oriented gradients (HOG), with the whole image as its window."""
    window = scaled(kind, pixels, _HOG_SIZE)
    window[~np.isfinite(window)] = 0
    return np.asarray(hog(window, orientations=9, pixels_per_cell=(8, 8), cells_per_block=(2, 2)))
