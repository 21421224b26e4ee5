"""Draws endless augmented training batches for each kind of camera from the labelled sets."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from whowhere.images import Pixels, Rgb
from whowhere.readings import SensorKind
from whowhere_services.detector.networks import preprocessing
from whowhere_training.datasets.labelled_images import LabelledImages
from whowhere_training.detector.augmentation import Example, ZoomRange, mixup, mosaic, random_crop

SIMULATED = "simulator"
"""This is the name of the set that holds the simulated scenes."""
Sets = Mapping[str, Sequence[LabelledImages]]

# Colour and thermal cameras are trained at this width and height, in pixels.
_COLOR_SIZE = 320, 256
# Depth is trained at this width and height, in pixels.
_DEPTH_SIZE = 224, 160
# A thermopile's side, in pixels, is drawn from these. 32 is repeated so that it is drawn most often.
_THERMOPILE_SIDES = (8, 12, 16, 24, 32, 32, 32, 32, 48, 64)
# A person whose box is below this width or height, in pixels, is ignored.
_MIN_BOX_SIZE = 3, 8


class Batch(NamedTuple):
    """Holds the network's input, shape (images, height, width, 3) in uint8, and the true boxes."""

    images: Pixels
    boxes: Pixels
    """They have the shape (images, n, 5). The rows are those of an `Example`, padded with rows of 0."""


class _ImagePool:
    """Draws random images of one kind of camera from all the sets.

    The simulator gives the share `simulated_share` of the draws. A real set's share grows with its size to
    the power 0.75, so small sets are not drowned out. With `coarse`, the real thermal images are those from
    thermopiles, and otherwise those from thermal cameras.
    """

    def __init__(self, sets: Sets, kind: SensorKind, simulated_share: float, coarse: bool = False) -> None:
        self._kind = kind
        suited = {
            name: [
                each
                for each in frames
                if kind in each.images and (name == SIMULATED or self._is_coarse(each) == coarse)
            ]
            for name, frames in sets.items()
        }
        self._sets = [frames for frames in suited.values() if frames]
        is_real = np.array([name != SIMULATED for name, frames in suited.items() if frames])
        sizes = np.array([len(frames) ** 0.75 for frames in self._sets]) * is_real
        shares = np.where(is_real, (1 - simulated_share) * sizes / max(sizes.sum(), 1), simulated_share)
        self._shares = shares / shares.sum()

    def _is_coarse(self, frame: LabelledImages) -> bool:
        longest_side = max(frame.images[self._kind].shape)
        return self._kind is SensorKind.THERMAL and longest_side <= max(_THERMOPILE_SIDES)

    def draw(self, rng: np.random.Generator) -> Example:
        frames = self._sets[rng.choice(len(self._sets), p=self._shares)]
        frame = frames[rng.integers(len(frames))]
        assert frame.boxes is not None, "the teacher has boxed every frame"
        boxes = np.vstack([frame.boxes, frame.ignored]) * frame.scale_to(self._kind)
        return Example(
            frame.images[self._kind], np.column_stack([boxes, np.arange(len(boxes)) < len(frame.boxes)])
        )


def _smooth_noise(shape: tuple[int, ...], cell: float, rng: np.random.Generator) -> Pixels:
    """Return Gaussian noise that varies smoothly over about `cell` pixels."""
    coarse = rng.standard_normal((int(shape[0] / cell) + 2, int(shape[1] / cell) + 2), np.float32)
    return cv2.resize(coarse, shape[1::-1])


def _normalised(example: Example) -> Example:
    """Return the example with its pixels stretched to the range from 0 to 1."""
    return Example(
        cv2.normalize(example.pixels, np.empty(0), 0, 1, cv2.NORM_MINMAX, cv2.CV_32F), example.boxes
    )


def _as_heat(example: Example, size: tuple[int, int], noise: float, rng: np.random.Generator) -> Example:
    """Turn values from 0 to 1 into the network's thermal input, with a sensor's uneven response and noise."""
    shape = example.pixels.shape
    heat = example.pixels.clip(0) ** np.float32(rng.uniform(0.7, 1.4))
    heat += rng.uniform(0, 0.08) * _smooth_noise(shape, shape[0] / rng.uniform(1, 6), rng)
    heat += rng.uniform(0, noise) * rng.standard_normal(shape, np.float32)
    image = preprocessing.network_input(SensorKind.THERMAL, heat * np.float32(rng.uniform(4, 30)), size)
    return Example(image, example.boxes * (*np.divide(size, shape[::-1]).tolist() * 2, 1))


class Batches:
    """Yields pairs of batches without end.

    The first of a pair is colour. The second is in turn depth, a thermal camera and a thermopile.
    """

    def __init__(self, sets: Sets, seed: int) -> None:
        self._seed = seed
        self._colors = _ImagePool(sets, SensorKind.COLOR, simulated_share=0.07)
        self._depths = _ImagePool(sets, SensorKind.DEPTH, simulated_share=0.7)
        self._thermals = _ImagePool(sets, SensorKind.THERMAL, simulated_share=0.45)
        self._thermopiles = _ImagePool(sets, SensorKind.THERMAL, simulated_share=0.6, coarse=True)

    def __iter__(self) -> Iterator[tuple[Batch, Batch]]:
        rng = np.random.default_rng(self._seed)
        for make, size in itertools.cycle([(self._depth, 6), (self._thermal, 4), (self._thermopile, 12)]):
            yield _batch(self._color, 8, rng), _batch(make, size, rng)

    def _color(self, rng: np.random.Generator) -> Example:
        pixels, boxes = mosaic(lambda: self._colors.draw(rng), _COLOR_SIZE, ZoomRange(0.8, 1.5), rng)
        return Example(_degraded(pixels, rng), boxes)

    def _depth(self, rng: np.random.Generator) -> Example:
        example = mosaic(lambda: self._depths.draw(rng), _DEPTH_SIZE, ZoomRange(0.8, 1.6), rng, smooth=False)
        depth = preprocessing.depth_in_metres(example.pixels) * np.float32(rng.uniform(0.75, 1.3))
        shape = example.pixels.shape
        # Add folds of cloth, ragged outlines, and the holes that real cameras leave at edges and on dark
        # surfaces.
        depth *= 1 + rng.uniform(0, 0.008) * _smooth_noise(shape, rng.uniform(2, 8), rng)
        rows, columns = np.indices(shape, np.float32)
        ragged = (
            each + rng.uniform(0, 0.9) * _smooth_noise(shape, rng.uniform(2, 8), rng)
            for each in (columns, rows)
        )
        depth = np.asarray(cv2.remap(depth, next(ragged), next(ragged), cv2.INTER_NEAREST))
        shadows = depth > 1.15 * np.roll(depth, rng.integers(-3, 4), axis=1)
        depth[shadows | (_smooth_noise(shape, rng.uniform(2, 20), rng) > rng.uniform(1, 3))] = 0
        # A person whose box has lost most of its readings is ignored.
        for box in example.boxes:
            x0, y0, x1, y1 = box[:4].astype(int)
            box[4] *= (depth[y0 : y1 + 1, x0 : x1 + 1] > 0).sum() > 0.35 * (x1 - x0) * (y1 - y0)
        return Example(preprocessing.network_input(SensorKind.DEPTH, depth, _DEPTH_SIZE), example.boxes)

    def _thermal(self, rng: np.random.Generator) -> Example:
        """Return an example as a thermal camera would see it.

        Real thermal images are few, so grey photographs are mixed in, to teach the shapes of people and
        clutter.
        """

        def grey() -> Example:
            pixels, boxes = self._colors.draw(rng)
            plane = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
            return _normalised(Example(255 - plane if rng.random() < 0.6 else plane, boxes))

        def warm() -> Example:
            return _normalised(self._thermals.draw(rng))

        chance = rng.random()
        example = mosaic(grey if chance < 0.2 else warm, _COLOR_SIZE, ZoomRange(0.9, 2.6), rng)
        if chance > 0.6:
            clutter = mosaic(grey, _COLOR_SIZE, ZoomRange(0.6, 1.7), rng)
            clutter.boxes[:, 4] = 0
            example = mixup(example, clutter, rng.uniform(0.55, 0.85))
        shrink = rng.choice([1, 1, 2, 3])
        small = preprocessing.resized(example.pixels, (_COLOR_SIZE[0] // shrink, _COLOR_SIZE[1] // shrink))
        scale = np.divide(small.shape[::-1], _COLOR_SIZE).tolist()
        return _as_heat(Example(small, example.boxes * (*scale * 2, 1)), _COLOR_SIZE, 0.025, rng)

    def _thermopile(self, rng: np.random.Generator) -> Example:
        """Return an example as a thermopile of a random resolution would see it."""
        example, side = _normalised(self._thermopiles.draw(rng)), int(rng.choice(_THERMOPILE_SIDES))
        native = min(example.pixels.shape)
        is_coarse = native <= max(_THERMOPILE_SIDES)
        if is_coarse and rng.random() < 0.5:
            # A sensor on a ceiling has no upright direction, so its image may be transposed.
            example = Example(example.pixels.T.copy(), example.boxes[:, [1, 0, 3, 2, 4]])
        oversampling = min(math.ceil(native / side), 4)
        zoom = rng.choice([1.0, rng.uniform(0.7, 1.6)]) if is_coarse else rng.uniform(1, 2.2)
        example = random_crop(
            example,
            (side * oversampling,) * 2,
            zoom * side * oversampling / native,
            rng,
            smooth=True,
            distort=not is_coarse,
        )
        boxes = example.boxes / (oversampling, oversampling, oversampling, oversampling, 1)
        boxes[(boxes[:, 2:4] - boxes[:, :2]).min(axis=1) < 0.8, 4] = 0
        coarse = cv2.resize(example.pixels, (side, side), interpolation=cv2.INTER_AREA)
        return _as_heat(Example(coarse, boxes), (preprocessing.THERMOPILE_SIDE,) * 2, 0.07, rng)


def _batch(make: Callable[[np.random.Generator], Example], size: int, rng: np.random.Generator) -> Batch:
    examples = [make(rng) for _ in range(size)]
    boxes = np.zeros((size, max(1, *(len(example.boxes) for example in examples)), 5), np.float32)
    for rows, example in zip(boxes, examples, strict=True):
        example.boxes[(example.boxes[:, 2:4] - example.boxes[:, :2] < _MIN_BOX_SIZE).any(axis=1), 4] = 0
        rows[: len(example.boxes)] = example.boxes
    return Batch(np.stack([example.pixels for example in examples]), boxes)


def _degraded(image: Rgb, rng: np.random.Generator) -> Rgb:
    """Imitate other light and worse cameras, with colour casts, grey, blur, darkness and noise."""
    saturation = 0 if rng.random() < 0.08 else rng.uniform(0.7, 1.3)
    mixing = (saturation * np.eye(3) + (1 - saturation) / 3) * rng.uniform(0.92, 1.08, (3, 1))
    light = rng.uniform(0.15, 0.5) if rng.random() < 0.08 else rng.uniform(0.8, 1.2)
    curve = (255 * light * np.linspace(0, 1, 256) ** np.exp(rng.uniform(-0.3, 0.3))).clip(0, 255)
    changed = cv2.LUT(cv2.transform(image, mixing), curve.astype(np.uint8))
    if rng.random() < 0.1:
        changed = cv2.GaussianBlur(changed, (5, 5), rng.uniform(0.5, 1.3))
    if rng.random() < 0.15:
        changed = (changed + rng.uniform(1, 5) * rng.standard_normal(changed.shape, np.float32)).clip(0, 255)
    return changed.astype(np.uint8)
