"""Turns clips into the network's inputs and targets, with the same code that the service runs."""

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
from whowhere_training.datasets.laser_clips import Clip, positions_in
from whowhere_training.laser import scenes
from whowhere_training.laser.cutouts import Cutouts

# An anchor this near to a person's centre is a positive example.
_ON_PERSON_M = 0.42
# An anchor further than this from everybody is a negative one. Those in between are left out.
_CLEAR_M = 0.55
_SCANS_PER_CLIP = 20
# Only this fraction of the scans is used, because neighbouring scans are almost copies of each other.
_FRACTION_KEPT = 0.24
_FRACTION_SIMULATED = 0.5


class Examples(NamedTuple):
    """Holds the training set, with one row for each anchor."""

    features: NDArray[np.float16]
    on_person: Flags
    offsets: Floats32
    """These are the metres to the person's centre, along and across the beam. The shape is (anchors, 2)."""


class ScanSample(NamedTuple):
    """Holds one scan of a clip, as the detector sees it."""

    clip: Clip
    scan: int
    anchors: Points
    features: Floats32
    free_space: Floats

    def truth(self, points: Points) -> tuple[Points, Flags, Flags]:
        """Return each point's offset to the nearest person, whether it is on them, and if that is known."""
        gaps = np.append(positions_in(self.clip.people, self.scan), 1e3) - points[:, None]
        gaps = gaps[np.arange(len(points)), np.abs(gaps).argmin(axis=1)]
        to_ignored = np.abs(positions_in(self.clip.ignore, self.scan) - points[:, None]).min(
            axis=1, initial=np.inf
        )
        on_person = np.abs(gaps) < _ON_PERSON_M
        clear = (np.minimum(np.abs(gaps), to_ignored) > _CLEAR_M) & self.clip.in_region(points)
        return gaps, on_person, on_person | clear


def clips(rng: Generator, recordings: Sequence[Clip]) -> Iterator[Clip]:
    """Yield random clips without end: simulated ones, and varied parts of the real recordings."""
    cutouts = Cutouts(recordings)
    # Recordings of people are drawn least often, because their scanner is fixed and sees the same few things.
    weights = np.array([1 if len(clip.people) else 6 if clip.complete else 4 for clip in recordings])
    while True:
        if not recordings or rng.random() < _FRACTION_SIMULATED:
            yield scenes.simulated(rng, cutouts, _SCANS_PER_CLIP, rng.choice([5, 5, 7, 10]))
        else:
            clip = scenes.varied(
                rng, recordings[rng.choice(len(weights), p=weights / weights.sum())], _SCANS_PER_CLIP
            )
            add_people = rng.random() < (0.2 if len(clip.people) else 0.7)
            yield scenes.with_added_people(rng, cutouts, clip) if add_people else clip


def gather(rng: Generator, labelled: Iterable[Clip]) -> Examples:
    """Return the examples from some scans of each clip."""
    parts = [_examples(sample) for clip in labelled for sample in scan_samples(rng, clip)]
    return Examples(*map(np.concatenate, zip(*parts, strict=True)))


def scan_samples(rng: Generator, clip: Clip) -> Iterator[ScanSample]:
    """Yield a random choice of a clip's labelled scans. The last scan is always chosen."""
    history = ScanHistory(DEFAULT_CONFIG.leg_detector)
    for index, reading in enumerate(clip.scans()):
        polar_scan = PolarScan(reading.scan, reading.laser)
        history.add(polar_scan, reading.stamp_ns / 1e9)
        # The first scans have no history. That is rare in use, so they are drawn less often.
        drawn = rng.random() < _FRACTION_KEPT * (0.2 if index < 3 else 1)
        if clip.has_truth(index) and (drawn or index == len(clip.stamps) - 1):
            from_history = history.features()
            yield ScanSample(
                clip,
                index,
                polar_scan.points[polar_scan.anchors],
                leg_network.network_inputs(polar_scan, from_history),
                from_history.free_space,
            )


def _examples(sample: ScanSample) -> Examples:
    gaps, on_person, known = sample.truth(sample.anchors)
    offsets = (gaps * on_person * sample.anchors.conj() / np.abs(sample.anchors)).astype(np.complex64)
    return Examples(
        sample.features[known].astype(np.float16), on_person[known], offsets[known, None].view(np.float32)
    )
