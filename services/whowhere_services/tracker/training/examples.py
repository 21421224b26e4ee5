"""From clips to the network's inputs and targets, through the code that serves it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from whowhere_services.tracker import learned
from whowhere_services.tracker.clips import Clip, places_in
from whowhere_services.tracker.history import History
from whowhere_services.tracker.planar import Flags, Singles
from whowhere_services.tracker.sweep import Sweep
from whowhere_services.tracker.training import scenes

# Metres from a person's centre. Anchors between the two are left out.
_ON_A_PERSON, _CLEAR = 0.42, 0.55
_SCANS = 20
# Neighbouring scans are near copies.
_SHARE_KEPT = 0.4
_SHARE_STOPPED, _SHARE_FORGOTTEN = 0.3, 0.06


class Examples(NamedTuple):
    features: NDArray[np.float16]
    on_person: Flags
    offsets: Singles
    """To the person's centre, along and across the beam."""


def clips(rng: Generator, recordings: Sequence[Clip], count: int) -> Iterator[tuple[Clip, bool]]:
    """Each with whether its people are real."""
    # A scanner that stands still sees the same few things all the time.
    variety = np.array([1 if len(clip.people) else 4 for clip in recordings])
    for _ in range(count):
        if not recordings or rng.random() < 0.35:
            yield scenes.simulated(rng, _SCANS, rng.choice([5, 5, 7, 10])), False
            continue
        clip = scenes.varied(rng, recordings[rng.choice(len(variety), p=variety / variety.sum())], _SCANS)
        if rng.random() < (0.2 if len(clip.people) else 0.7):
            yield scenes.peopled(rng, clip), False
        else:
            yield clip, True


def gather(rng: Generator, labelled: Iterable[tuple[Clip, bool]]) -> Examples:
    parts = [(part, is_real) for clip, is_real in labelled for part in _examples(rng, clip)]
    examples = Examples(*map(np.concatenate, zip(*(part for part, _ in parts), strict=True)))
    real = np.concatenate([np.full(len(part.on_person), is_real) for part, is_real in parts])
    past = examples.features[:, learned.VERDICTS.start : learned.UNREST.stop]
    # The recorded people nearly all walk. Some are given the past of furniture, as if they stood.
    stopped = (real & examples.on_person & (rng.random(len(real)) < _SHARE_STOPPED)).nonzero()[0]
    past[stopped] = past[rng.choice((~examples.on_person).nonzero()[0], len(stopped))]
    past[rng.random(len(real)) < _SHARE_FORGOTTEN] = 0
    return examples


def _examples(rng: Generator, clip: Clip) -> Iterator[Examples]:
    history = History()
    for index, reading in enumerate(clip.scans()):
        sweep = Sweep(reading.scan, reading.laser)
        history.add(sweep, reading.stamp_ns / 1e9)
        # The first scans have no past, which is rare in use.
        if index < 3 or (index < len(clip.stamps) - 1 and rng.random() > _SHARE_KEPT):
            continue
        points = sweep.points[sweep.anchors]
        gaps = np.append(places_in(clip.people, index), 1e3) - points[:, None]
        gaps = gaps[np.arange(len(points)), np.abs(gaps).argmin(axis=1)]
        on_person = np.abs(gaps) < _ON_A_PERSON
        doubt = np.abs(places_in(clip.ignore, index) - points[:, None]).min(axis=1, initial=np.inf)
        known = on_person | ((np.minimum(np.abs(gaps), doubt) > _CLEAR) & clip.in_region(points))
        offsets = (gaps * on_person * points.conj() / np.abs(points)).astype(np.complex64)
        rows = learned.features(sweep, history.verdicts(points))
        yield Examples(
            rows[known].astype(np.float16), on_person[known], offsets[known, None].view(np.float32)
        )
