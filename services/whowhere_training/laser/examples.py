"""From clips to the network's inputs and targets, through the code that serves it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from whowhere.geometry import Floats
from whowhere_services.common.pose2d import Flags, Floats32, Points
from whowhere_services.tracker.config import DEFAULT_CONFIG
from whowhere_services.tracker.laser import leg_network
from whowhere_services.tracker.laser.polar_scan import PolarScan
from whowhere_services.tracker.laser.scan_history import ScanHistory
from whowhere_training.datasets.laser_clips import Clip, places_in
from whowhere_training.laser import scenes
from whowhere_training.laser.cutouts import Cutouts

# Metres from a person's centre. Anchors between the two are left out.
_ON_A_PERSON, _CLEAR = 0.42, 0.55
_SCANS = 20
# Neighbouring scans are near copies.
_SHARE_KEPT = 0.24
_SHARE_SIMULATED = 0.5


class Examples(NamedTuple):
    features: NDArray[np.float16]
    on_person: Flags
    offsets: Floats32
    """To the person's centre, along and across the beam."""


class View(NamedTuple):
    """One scan of a clip, as the detector sees it."""

    clip: Clip
    scan: int
    anchors: Points
    features: Floats32
    free_space: Floats

    def truth(self, points: Points) -> tuple[Points, Flags, Flags]:
        """For each point: the way to the nearest person, whether it is on them, and whether that is sure."""
        gaps = np.append(places_in(self.clip.people, self.scan), 1e3) - points[:, None]
        gaps = gaps[np.arange(len(points)), np.abs(gaps).argmin(axis=1)]
        doubt = np.abs(places_in(self.clip.ignore, self.scan) - points[:, None]).min(axis=1, initial=np.inf)
        on_person = np.abs(gaps) < _ON_A_PERSON
        clear = (np.minimum(np.abs(gaps), doubt) > _CLEAR) & self.clip.in_region(points)
        return gaps, on_person, on_person | clear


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
    parts = [_examples(view) for clip in labelled for view in views(rng, clip)]
    return Examples(*map(np.concatenate, zip(*parts, strict=True)))


def views(rng: Generator, clip: Clip) -> Iterator[View]:
    history = ScanHistory(DEFAULT_CONFIG.leg_detector)
    for index, reading in enumerate(clip.scans()):
        polar_scan = PolarScan(reading.scan, reading.laser)
        history.add(polar_scan, reading.stamp_ns / 1e9)
        # The first scans have no past, which is rare in use.
        drawn = rng.random() < _SHARE_KEPT * (0.2 if index < 3 else 1)
        if clip.counts(index) and (drawn or index == len(clip.stamps) - 1):
            past = history.features()
            yield View(
                clip,
                index,
                polar_scan.points[polar_scan.anchors],
                leg_network.network_inputs(polar_scan, past),
                past.free_space,
            )


def _examples(view: View) -> Examples:
    gaps, on_person, known = view.truth(view.anchors)
    offsets = (gaps * on_person * view.anchors.conj() / np.abs(view.anchors)).astype(np.complex64)
    return Examples(
        view.features[known].astype(np.float16), on_person[known], offsets[known, None].view(np.float32)
    )
