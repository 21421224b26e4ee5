"""Endless training batches for each way of seeing, drawn from the labelled sets."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from whowhere.images import Pixels, Rgb
from whowhere.readings import SensorKind
from whowhere_services.detector.networks import preprocessing
from whowhere_training.datasets.labelled_images import LabelledImages
from whowhere_training.detector.augmentation import Piece, Zoom, blended, collage, placed

SIMULATED = "simulator"
Sets = Mapping[str, Sequence[LabelledImages]]

_COLOR_SIZE, _DEPTH_SIZE = (320, 256), (224, 160)
_THERMOPILE_SIDES = (8, 12, 16, 24, 32, 32, 32, 32, 48, 64)
_SMALLEST_BOX = 3, 8


class Batch(NamedTuple):
    pictures: Pixels
    boxes: Pixels
    """As a `Piece` has them, filled up with rows of 0."""


class _Pool:
    """One sensor's images. A large set is drawn from more often than a small one, but not in proportion."""

    def __init__(self, sets: Sets, kind: SensorKind, simulated: float, coarse: bool = False) -> None:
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
        shares = np.where(is_real, (1 - simulated) * sizes / max(sizes.sum(), 1), simulated)
        self._shares = shares / shares.sum()

    def _is_coarse(self, frame: LabelledImages) -> bool:
        return self._kind is SensorKind.THERMAL and max(frame.images[self._kind].shape) <= max(
            _THERMOPILE_SIDES
        )

    def draw(self, rng: np.random.Generator) -> Piece:
        frames = self._sets[rng.choice(len(self._sets), p=self._shares)]
        frame = frames[rng.integers(len(frames))]
        assert frame.boxes is not None, "the teacher has boxed every frame"
        boxes = np.vstack([frame.boxes, frame.ignored]) * frame.scale_to(self._kind)
        return Piece(
            frame.images[self._kind], np.column_stack([boxes, np.arange(len(boxes)) < len(frame.boxes)])
        )


def _smooth_noise(shape: tuple[int, ...], cell: float, rng: np.random.Generator) -> Pixels:
    coarse = rng.standard_normal((int(shape[0] / cell) + 2, int(shape[1] / cell) + 2), np.float32)
    return cv2.resize(coarse, shape[1::-1])


def _stretched(piece: Piece) -> Piece:
    return Piece(cv2.normalize(piece.pixels, np.empty(0), 0, 1, cv2.NORM_MINMAX, cv2.CV_32F), piece.boxes)


def _as_heat(piece: Piece, size: tuple[int, int], noise: float, rng: np.random.Generator) -> Piece:
    """With a sensor's uneven response and noise, in degrees or in counts."""
    shape = piece.pixels.shape
    heat = piece.pixels.clip(0) ** np.float32(rng.uniform(0.7, 1.4))
    heat += rng.uniform(0, 0.08) * _smooth_noise(shape, shape[0] / rng.uniform(1, 6), rng)
    heat += rng.uniform(0, noise) * rng.standard_normal(shape, np.float32)
    picture = preprocessing.rendered(SensorKind.THERMAL, heat * np.float32(rng.uniform(4, 30)), size)
    return Piece(picture, piece.boxes * (*np.divide(size, shape[::-1]).tolist() * 2, 1))


class Batches:
    """Pairs of a colour batch and one of depth, of a thermal camera or of a thermopile, in turn."""

    def __init__(self, sets: Sets, seed: int) -> None:
        self._seed = seed
        self._colors = _Pool(sets, SensorKind.COLOR, simulated=0.07)
        self._depths = _Pool(sets, SensorKind.DEPTH, simulated=0.7)
        self._heats = _Pool(sets, SensorKind.THERMAL, simulated=0.45)
        self._thermopiles = _Pool(sets, SensorKind.THERMAL, simulated=0.6, coarse=True)

    def __iter__(self) -> Iterator[tuple[Batch, Batch]]:
        rng = np.random.default_rng(self._seed)
        for make, size in itertools.cycle([(self._depth, 6), (self._thermal, 4), (self._thermopile, 12)]):
            yield _batch(self._color, 8, rng), _batch(make, size, rng)

    def _color(self, rng: np.random.Generator) -> Piece:
        pixels, boxes = collage(lambda: self._colors.draw(rng), _COLOR_SIZE, Zoom(0.8, 1.5), rng)
        return Piece(_degraded(pixels, rng), boxes)

    def _depth(self, rng: np.random.Generator) -> Piece:
        piece = collage(lambda: self._depths.draw(rng), _DEPTH_SIZE, Zoom(0.8, 1.6), rng, smooth=False)
        depth, shape = (
            preprocessing.metres(piece.pixels) * np.float32(rng.uniform(0.75, 1.3)),
            piece.pixels.shape,
        )
        # Folds of cloth, ragged outlines, and the holes that real cameras leave at edges and on dark things.
        depth *= 1 + rng.uniform(0, 0.008) * _smooth_noise(shape, rng.uniform(2, 8), rng)
        rows, columns = np.indices(shape, np.float32)
        ragged = (
            each + rng.uniform(0, 0.9) * _smooth_noise(shape, rng.uniform(2, 8), rng)
            for each in (columns, rows)
        )
        depth = np.asarray(cv2.remap(depth, next(ragged), next(ragged), cv2.INTER_NEAREST))
        shadows = depth > 1.15 * np.roll(depth, rng.integers(-3, 4), axis=1)
        depth[shadows | (_smooth_noise(shape, rng.uniform(2, 20), rng) > rng.uniform(1, 3))] = 0
        for box in piece.boxes:
            x0, y0, x1, y1 = box[:4].astype(int)
            box[4] *= (depth[y0 : y1 + 1, x0 : x1 + 1] > 0).sum() > 0.35 * (x1 - x0) * (y1 - y0)
        return Piece(preprocessing.rendered(SensorKind.DEPTH, depth, _DEPTH_SIZE), piece.boxes)

    def _thermal(self, rng: np.random.Generator) -> Piece:
        """Real thermal frames are few, so photographs in grey teach the shapes of people and of clutter."""

        def grey() -> Piece:
            pixels, boxes = self._colors.draw(rng)
            plane = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
            return _stretched(Piece(255 - plane if rng.random() < 0.6 else plane, boxes))

        def warm() -> Piece:
            return _stretched(self._heats.draw(rng))

        chance = rng.random()
        piece = collage(grey if chance < 0.2 else warm, _COLOR_SIZE, Zoom(0.9, 2.6), rng)
        if chance > 0.6:
            clutter = collage(grey, _COLOR_SIZE, Zoom(0.6, 1.7), rng)
            clutter.boxes[:, 4] = 0
            piece = blended(piece, clutter, rng.uniform(0.55, 0.85))
        shrink = rng.choice([1, 1, 2, 3])
        small = preprocessing.resized(piece.pixels, (_COLOR_SIZE[0] // shrink, _COLOR_SIZE[1] // shrink))
        scale = np.divide(small.shape[::-1], _COLOR_SIZE).tolist()
        return _as_heat(Piece(small, piece.boxes * (*scale * 2, 1)), _COLOR_SIZE, 0.025, rng)

    def _thermopile(self, rng: np.random.Generator) -> Piece:
        piece, side = _stretched(self._thermopiles.draw(rng)), int(rng.choice(_THERMOPILE_SIDES))
        native = min(piece.pixels.shape)
        is_coarse = native <= max(_THERMOPILE_SIDES)
        if is_coarse and rng.random() < 0.5:
            # On a ceiling, no way is up.
            piece = Piece(piece.pixels.T.copy(), piece.boxes[:, [1, 0, 3, 2, 4]])
        fine = min(-(-native // side), 4)
        zoom = rng.choice([1.0, rng.uniform(0.7, 1.6)]) if is_coarse else rng.uniform(1, 2.2)
        piece = placed(
            piece, (side * fine,) * 2, zoom * side * fine / native, rng, smooth=True, bent=not is_coarse
        )
        boxes = piece.boxes / (fine, fine, fine, fine, 1)
        boxes[(boxes[:, 2:4] - boxes[:, :2]).min(axis=1) < 0.8, 4] = 0
        coarse = cv2.resize(piece.pixels, (side, side), interpolation=cv2.INTER_AREA)
        return _as_heat(Piece(coarse, boxes), (preprocessing.THERMOPILE_SIDE,) * 2, 0.07, rng)


def _batch(make: Callable[[np.random.Generator], Piece], size: int, rng: np.random.Generator) -> Batch:
    pieces = [make(rng) for _ in range(size)]
    boxes = np.zeros((size, max(1, *(len(piece.boxes) for piece in pieces)), 5), np.float32)
    for rows, piece in zip(boxes, pieces, strict=True):
        piece.boxes[(piece.boxes[:, 2:4] - piece.boxes[:, :2] < _SMALLEST_BOX).any(axis=1), 4] = 0
        rows[: len(piece.boxes)] = piece.boxes
    return Batch(np.stack([piece.pixels for piece in pieces]), boxes)


def _degraded(picture: Rgb, rng: np.random.Generator) -> Rgb:
    """Other light and worse cameras: colour casts, grey, blur, darkness and noise."""
    saturation = 0 if rng.random() < 0.08 else rng.uniform(0.7, 1.3)
    mixing = (saturation * np.eye(3) + (1 - saturation) / 3) * rng.uniform(0.92, 1.08, (3, 1))
    light = rng.uniform(0.15, 0.5) if rng.random() < 0.08 else rng.uniform(0.8, 1.2)
    curve = (255 * light * np.linspace(0, 1, 256) ** np.exp(rng.uniform(-0.3, 0.3))).clip(0, 255)
    changed = cv2.LUT(cv2.transform(picture, mixing), curve.astype(np.uint8))
    if rng.random() < 0.1:
        changed = cv2.GaussianBlur(changed, (5, 5), rng.uniform(0.5, 1.3))
    if rng.random() < 0.15:
        changed = (changed + rng.uniform(1, 5) * rng.standard_normal(changed.shape, np.float32)).clip(0, 255)
    return changed.astype(np.uint8)
