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
from whowhere_services.tracker.training.cutouts import Cutouts

# Metres from a person's centre. Anchors between the two are left out.
_ON_A_PERSON, _CLEAR = 0.42, 0.55
_SCANS = 20
# Neighbouring scans are near copies.
_SHARE_KEPT = 0.3
_SHARE_SIMULATED = 0.5


class Examples(NamedTuple):
    features: NDArray[np.float16]
    on_person: Flags
    offsets: Singles
    """To the person's centre, along and across the beam."""


def clips(rng: Generator, recordings: Sequence[Clip]) -> Iterator[Clip]:
    """Without end."""
    cutouts = Cutouts(recordings)
    # A scanner that stands still sees the same few things all the time.
    variety = np.array([1 if len(clip.people) else 6 if clip.complete else 4 for clip in recordings])
    while True:
        if not recordings or rng.random() < _SHARE_SIMULATED:
            yield scenes.simulated(rng, cutouts, _SCANS, rng.choice([5, 5, 7, 10]))
        else:
            clip = scenes.varied(rng, recordings[rng.choice(len(variety), p=variety / variety.sum())], _SCANS)
            yield (
                scenes.peopled(rng, cutouts, clip)
                if rng.random() < (0.2 if len(clip.people) else 0.7)
                else clip
            )


def gather(rng: Generator, labelled: Iterable[Clip]) -> Examples:
    parts = [part for clip in labelled for part in _examples(rng, clip)]
    return Examples(*map(np.concatenate, zip(*parts, strict=True)))


def _examples(rng: Generator, clip: Clip) -> Iterator[Examples]:
    history = History()
    for index, reading in enumerate(clip.scans()):
        sweep = Sweep(reading.scan, reading.laser)
        history.add(sweep, reading.stamp_ns / 1e9)
        # The first scans have no past, which is rare in use.
        if index < len(clip.stamps) - 1 and rng.random() > _SHARE_KEPT * (0.2 if index < 3 else 1):
            continue
        if not clip.counts(index):
            continue
        points = sweep.points[sweep.anchors]
        gaps = np.append(places_in(clip.people, index), 1e3) - points[:, None]
        gaps = gaps[np.arange(len(points)), np.abs(gaps).argmin(axis=1)]
        on_person = np.abs(gaps) < _ON_A_PERSON
        doubt = np.abs(places_in(clip.ignore, index) - points[:, None]).min(axis=1, initial=np.inf)
        known = on_person | ((np.minimum(np.abs(gaps), doubt) > _CLEAR) & clip.in_region(points))
        offsets = (gaps * on_person * points.conj() / np.abs(points)).astype(np.complex64)
        rows = learned.features(sweep, history.past())
        yield Examples(
            rows[known].astype(np.float16), on_person[known], offsets[known, None].view(np.float32)
        )
