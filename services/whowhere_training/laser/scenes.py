"""Clips to learn from: simulated, real, and real with simulated people and furniture cast into them."""

import math
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from whowhere.geometry import Floats
from whowhere_services.common.pose2d import Points
from whowhere_services.tracker.config import DEFAULT_CONFIG
from whowhere_services.tracker.laser.polar_scan import PolarScan
from whowhere_services.tracker.laser.scan_history import ScanHistory
from whowhere_tools.simulator.raycast import cast_scans
from whowhere_training.datasets.laser_clips import Clip
from whowhere_training.laser import furniture, scanners, walkers
from whowhere_training.laser.cutouts import Cutouts

_OPEN_AIR = 100 + 100j
_FEWEST_RETURNS = 3
_HELD_SCANS = 4
_SHARE_OF_CUTOUTS = 0.45


def _paces(rng: Generator, count: int) -> Floats:
    """A third of all people stand."""
    return rng.uniform(0.3, 1.7, count) * (rng.random(count) < 0.67)


def _inside(rng: Generator, half: complex, count: int) -> Points:
    return rng.uniform(-half.real, half.real, count) + 1j * rng.uniform(-half.imag, half.imag, count)


def simulated(rng: Generator, cutouts: Cutouts, scans: int, hertz: float) -> Clip:
    """A random scanner that stands, drives or follows somebody, with good, poor or no odometry."""
    stamps = np.arange(scans) / hertz
    step = math.radians(rng.choice([0.25, 0.33, 0.35, 0.5, 0.5, 0.7, 1.0]))
    field = math.radians(rng.choice([60, 90, 180, 180, 240, 270, 360]))
    half = complex(rng.uniform(2.5, 8), rng.uniform(1, 5))
    outdoors = rng.random() < 0.15
    count = int(rng.integers(1, 4 if outdoors else 9))
    # The robot is the last of the walkers.
    paces = np.append(_paces(rng, count), rng.choice([0, rng.uniform(0, 1.2)], p=[0.3, 0.7]))
    paths = walkers.wander(rng, _inside(rng, half - 0.3 - 0.3j, count + 1), paces, stamps, half)
    places, turns = paths.places[:, -1], paths.headings[:, -1]
    if not paces[-1]:
        places, turns = np.full(scans, places[0]), np.full(scans, -places[0] / abs(places[0]))
    elif rng.random() < (0.7 if outdoors else 0.2):
        places, turns = _following(rng, paths, hertz)

    parts = furniture.things(rng, _inside(rng, half, int(3.5 * rng.random() ** 2 * half.real * half.imag)))
    parts += [] if outdoors else furniture.walls(rng, half)
    odom = np.column_stack([places.real, places.imag, np.angle(turns)])
    odom += rng.normal(0, rng.choice([0, 0.003, 0.01]) * bool(paces[-1]), odom.shape).cumsum(axis=0)
    empty = Clip(
        stamps,
        np.full((scans, round(field / step)), np.inf),
        -field / 2,
        step,
        range_min=0.1,
        range_max=rng.choice([4, 5.6, 8, 12, 30]),
        odom=odom if rng.random() < 0.6 else None,
    )
    people = paths.only(slice(count))
    clip = _furnished(rng, empty, (places, turns), people, parts, cutouts)
    return (
        replace(clip, ranges=scanners.dazzled(rng, clip.ranges))
        if rng.random() < 0.06 + outdoors / 2
        else clip
    )


def _following(rng: Generator, paths: walkers.Paths, hertz: float) -> tuple[Points, Points]:
    """A robot that is drawn along behind the first person, and turns after them."""
    gap, leader = rng.uniform(0.5, 2), paths.places[:, 0]
    turn = paths.headings[0, 0]
    place, poses = leader[0] - gap * turn, []
    for there in leader:
        towards = (there - place) / abs(there - place)
        place = there - gap * towards
        turn *= np.exp(1j * np.angle(towards / turn) * min(3 / hertz, 1))
        poses.append((place, turn))
    places, turns = np.array(poses).T
    return places, turns


def peopled(rng: Generator, cutouts: Cutouts, clip: Clip) -> Clip:
    """Simulated furniture goes in with the people, so that looking simulated says nothing."""
    history, poses = ScanHistory(DEFAULT_CONFIG.leg_detector), []
    for reading in clip.scans():
        history.add(PolarScan(reading.scan, reading.laser), reading.stamp_ns / 1e9)
        poses.append(history.pose)
    turns, places = np.array(poses).T
    middle = len(places) // 2

    def in_view(count: int) -> Points:
        beams = rng.integers(len(clip.angles), size=count)
        free = (np.minimum(clip.ranges[middle, beams], 9) - 0.3) * rng.random(count) ** 0.5
        return np.asarray(
            places[middle] + turns[middle] * (free * np.exp(1j * clip.angles[beams]))[free > 0.5]
        )

    starts = in_view(int(rng.integers(2, 8)))
    paths = walkers.wander(rng, starts, _paces(rng, len(starts)), clip.stamps, _OPEN_AIR)
    return _furnished(
        rng, clip, (places, turns), paths, furniture.things(rng, in_view(int(rng.integers(8)))), cutouts
    )


def _furnished(
    rng: Generator,
    clip: Clip,
    poses: tuple[Points, Points],
    paths: walkers.Paths,
    parts: list[furniture.Part],
    cutouts: Cutouts,
) -> Clip:
    places, turns = poses
    local = (paths.places - places[:, None]) * turns.conj()[:, None]
    waist_high = not len(clip.people) and rng.random() < 0.12
    is_real = rng.random(size=len(local.T)) < (_SHARE_OF_CUTOUTS if cutouts and not waist_high else 0)
    bodies = [
        cutouts.cast(rng, local[:, person], bool(paths.speeds[:, person].any()), clip.angles)
        if real
        else cast_scans(walkers.body(rng, paths, person, clip.stamps, waist_high), places, turns, clip.angles)
        for person, real in enumerate(is_real)
    ]
    scenery = furniture.clear_of(parts, np.append(paths.places, places))
    if places[0] != places[-1]:
        scenery = furniture.grazed(rng, scenery, clip.stamps)
    own = cast_scans(furniture.of_the_robot(rng), np.zeros(1, complex), np.ones(1, complex), clip.angles)
    layers = np.array([np.minimum(cast_scans(scenery, places, turns, clip.angles), own), *bodies])
    # Cut-outs have been through a scanner already.
    made = scanners.measured(rng, layers[np.append(True, ~is_real)].min(axis=0))
    pasted = layers[1:][is_real].min(axis=0, initial=np.inf) + rng.normal(0, 0.004, made.shape)
    ranges = scanners.patchy(rng, np.minimum.reduce([clip.ranges, made, pasted]))
    returns = (
        ((layers[1:] < np.minimum(ranges + 0.08, clip.range_max)) & (layers[1:] > ranges - 0.08))
        .sum(axis=2)
        .T
    )
    scans, ids = np.indices(local.shape)
    labels = np.stack([scans, ids + clip.people[:, 1].max(initial=-1) + 1, local.real, local.imag], axis=-1)
    glimpsed = labels[(returns > 0) & (returns < _FEWEST_RETURNS)][:, [0, 2, 3]]
    return replace(
        clip,
        ranges=ranges,
        people=np.concatenate([clip.people, labels[returns >= _FEWEST_RETURNS]]),
        ignore=np.concatenate([clip.ignore, glimpsed]),
        # A robot does not always say how high its scanner is.
        height=1.0 if waist_high and rng.random() < 0.7 else 0.0,
    )


def varied(rng: Generator, clip: Clip, scans: int) -> Clip:
    """Part of a real recording, a little larger or smaller, through a coarser or noisier scanner."""
    if np.median(np.diff(clip.stamps)) > 1:
        # Its scans are too far apart to be a sequence, so one of them is held still.
        clip = _held_still(clip.part(int(rng.integers(len(clip.stamps))), 1))
    else:
        clip = clip.part(int(rng.integers(max(len(clip.stamps) - scans, 1))), scans)
    every = rng.choice([1, 1, 2, 3]) if clip.angle_increment < math.radians(0.4) else 1
    scale = rng.uniform(0.85, 1.15) if len(clip.people) else rng.uniform(0.7, 1.35)
    ranges = clip.ranges[:, ::every]
    ranges = np.where((ranges > clip.range_min) & (ranges < clip.range_max), ranges * scale, np.inf)
    return replace(
        clip,
        ranges=ranges + rng.normal(0, rng.choice([0.001, 0.004, 0.012]), ranges.shape),
        angle_increment=clip.angle_increment * every,
        range_max=rng.choice([5.6, 30, 30]),
        people=clip.people * [1, 1, scale, scale],
        ignore=clip.ignore * [1, scale, scale],
        region=(clip.region[0], clip.region[1], clip.region[2] * scale),
    )


def _held_still(clip: Clip) -> Clip:
    """Just long enough for the last copy of its one scan to have a past. The others are not learned from."""
    last = _HELD_SCANS - 1
    return replace(
        clip,
        stamps=np.arange(_HELD_SCANS) / 5,
        ranges=clip.ranges.repeat(_HELD_SCANS, axis=0),
        odom=None,
        people=clip.people + np.array([last, 0, 0, 0]),
        ignore=clip.ignore + np.array([last, 0, 0]),
        labelled=(np.arange(_HELD_SCANS) == last) & clip.counts(0),
        label_source="held",
    )
