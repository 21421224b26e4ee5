"""Makes clips to learn from: simulated ones, real ones, and real ones with people and furniture added."""

import math
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from whowhere.geometry import Floats
from whowhere_services.common.pose2d import Flags, Points
from whowhere_services.tracker.config import DEFAULT_CONFIG
from whowhere_services.tracker.laser.polar_scan import PolarScan
from whowhere_services.tracker.laser.scan_history import ScanHistory
from whowhere_tools.simulator.raycast import cast_scans
from whowhere_training.datasets.laser_clips import Clip
from whowhere_training.laser import furniture, scanners, walkers
from whowhere_training.laser.cutouts import Cutouts

# This is the half size of a room that is too large for anybody to reach its walls.
_OPEN_AIR = 100 + 100j
# A person with fewer returns in a scan gets no label there. If they have any, their spot is ignored.
_MIN_RETURNS = 2
# A single scan is repeated this many times, so that its last copy has a history.
_HELD_SCANS = 4
# This fraction of the added people is cut out of real scans.
_FRACTION_OF_CUTOUTS = 0.45
# This fraction of the simulated scenes is a hall: open floor, with its walls far away.
_FRACTION_OF_HALLS = 0.3
# In this fraction of the scenes the scanner is weak, and so loses returns from whatever is dark or far.
_FRACTION_OF_WEAK_SCANNERS = 0.45
_FRACTION_WAIST_HIGH = 0.15


def _walking_speeds(rng: Generator, count: int) -> Floats:
    """Return random speeds in metres a second. A third of all people stand."""
    return rng.uniform(0.3, 1.7, count) * (rng.random(count) < 0.67)


def _random_positions(rng: Generator, half_size: complex, count: int) -> Points:
    return rng.uniform(-half_size.real, half_size.real, count) + 1j * rng.uniform(
        -half_size.imag, half_size.imag, count
    )


def simulated(rng: Generator, cutouts: Cutouts, scans: int, hertz: float) -> Clip:
    """Return a clip of a random scanner that stands, drives or follows, with good, poor or no odometry."""
    stamps = np.arange(scans) / hertz
    step = math.radians(rng.choice([0.25, 0.33, 0.35, 0.5, 0.5, 0.7, 1.0]))
    field = math.radians(rng.choice([60, 90, 180, 180, 240, 270, 360]))
    half_size = complex(rng.uniform(2.5, 8), rng.uniform(1, 5))
    outdoors, is_hall = rng.random() < 0.15, rng.random() < _FRACTION_OF_HALLS
    if is_hall:
        half_size = complex(rng.uniform(4, 8), rng.uniform(3, 6))
    count = int(rng.integers(1, 4 if outdoors else 9))
    # The robot is the last of the walkers.
    speeds = np.append(_walking_speeds(rng, count), rng.choice([0, rng.uniform(0, 1.5)], p=[0.3, 0.7]))
    paths = walkers.wander(
        rng, _random_positions(rng, half_size - 0.3 - 0.3j, count + 1), speeds, stamps, half_size
    )
    positions, headings = paths.positions[:, -1], paths.headings[:, -1]
    if not speeds[-1]:
        positions, headings = np.full(scans, positions[0]), np.full(scans, -positions[0] / abs(positions[0]))
    elif rng.random() < (0.7 if outdoors else 0.2):
        positions, headings = _following(rng, paths, hertz)

    objects = int((0.6 if is_hall else 3.5) * rng.random() ** 2 * half_size.real * half_size.imag)
    parts = furniture.random_objects(rng, _random_positions(rng, half_size, objects))
    if is_hall:
        parts += furniture.pillars(rng, _random_positions(rng, half_size, int(rng.integers(5))))
    parts += [] if outdoors else furniture.walls(rng, half_size * (rng.uniform(1, 2) if is_hall else 1))
    odom = np.column_stack([positions.real, positions.imag, np.angle(headings)])
    odom += rng.normal(0, rng.choice([0, 0.003, 0.01]) * bool(speeds[-1]), odom.shape).cumsum(axis=0)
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
    clip = _render_into(rng, empty, (positions, headings), people, parts, cutouts)
    return (
        replace(clip, ranges=scanners.with_sunlight(rng, clip.ranges))
        if rng.random() < 0.06 + outdoors / 2
        else clip
    )


def _following(rng: Generator, paths: walkers.Paths, hertz: float) -> tuple[Points, Points]:
    """Return the positions and headings of a robot that follows the first person at a fixed distance."""
    gap, leader = rng.uniform(0.5, 2), paths.positions[:, 0]
    heading = paths.headings[0, 0]
    position, poses = leader[0] - gap * heading, []
    for there in leader:
        towards = (there - position) / abs(there - position)
        position = there - gap * towards
        heading *= np.exp(1j * np.angle(towards / heading) * min(3 / hertz, 1))
        poses.append((position, heading))
    positions, headings = np.array(poses).T
    return positions, headings


def with_added_people(rng: Generator, cutouts: Cutouts, clip: Clip) -> Clip:
    """Return a real clip with people added in its free space.

    Furniture is added too, so that the network cannot learn that whatever looks simulated is a person.
    """
    history, poses = ScanHistory(DEFAULT_CONFIG.leg_detector), []
    for reading in clip.scans():
        history.add(PolarScan(reading.scan, reading.laser), reading.stamp_ns / 1e9)
        poses.append(history.pose)
    headings, positions = np.array(poses).T
    middle = len(positions) // 2

    def in_view(count: int) -> Points:
        beams = rng.integers(len(clip.angles), size=count)
        free = (np.minimum(clip.ranges[middle, beams], 9) - 0.3) * rng.random(count) ** 0.5
        return np.asarray(
            positions[middle] + headings[middle] * (free * np.exp(1j * clip.angles[beams]))[free > 0.5]
        )

    starts = in_view(int(rng.integers(2, 8)))
    paths = walkers.wander(rng, starts, _walking_speeds(rng, len(starts)), clip.stamps, _OPEN_AIR)
    return _render_into(
        rng,
        clip,
        (positions, headings),
        paths,
        furniture.random_objects(rng, in_view(int(rng.integers(8)))),
        cutouts,
    )


def _render_into(
    rng: Generator,
    clip: Clip,
    poses: tuple[Points, Points],
    paths: walkers.Paths,
    parts: list[furniture.Part],
    cutouts: Cutouts,
) -> Clip:
    """Add people and furniture to a clip's ranges and labels. `poses` are the scanner's at each scan."""
    positions, headings = poses
    local = (paths.positions - positions[:, None]) * headings.conj()[:, None]
    waist_high = not len(clip.people) and rng.random() < _FRACTION_WAIST_HIGH
    is_real = rng.random(size=len(local.T)) < (_FRACTION_OF_CUTOUTS if cutouts and not waist_high else 0)
    bodies = [
        cutouts.cast(rng, local[:, person], bool(paths.speeds[:, person].any()), clip.angles)
        if real
        else cast_scans(
            walkers.body(rng, paths, person, clip.stamps, waist_high), positions, headings, clip.angles
        )
        for person, real in enumerate(is_real)
    ]
    scenery = furniture.clear_of(parts, np.append(paths.positions, positions))
    if positions[0] != positions[-1]:
        scenery = furniture.flickering(rng, scenery, clip.stamps)
    own = cast_scans(furniture.robot_parts(rng), np.zeros(1, complex), np.ones(1, complex), clip.angles)
    # The shape is (1 + people, scans, beams): the scenery first, and then each person alone.
    layers = np.array([np.minimum(cast_scans(scenery, positions, headings, clip.angles), own), *bodies])
    # Cut-outs come from a real scanner, so they have its errors already.
    made = scanners.with_sensor_noise(rng, layers[np.append(True, ~is_real)].min(axis=0))
    pasted = layers[1:][is_real].min(axis=0, initial=np.inf) + rng.normal(0, 0.004, made.shape)
    ranges = scanners.with_dropouts(rng, np.minimum.reduce([clip.ranges, made, pasted]))
    if rng.random() < _FRACTION_OF_WEAK_SCANNERS:
        ranges = np.where(_too_faint(rng, clip, layers), np.inf, ranges)
    # A person has a return where the final range is within 8 cm of their own. The shape is (scans, people).
    is_return = (layers[1:] < np.minimum(ranges + 0.08, clip.range_max)) & (layers[1:] > ranges - 0.08)
    returns = is_return.sum(axis=2).T
    scans, ids = np.indices(local.shape)
    labels = np.stack([scans, ids + clip.people[:, 1].max(initial=-1) + 1, local.real, local.imag], axis=-1)
    glimpsed = labels[(returns > 0) & (returns < _MIN_RETURNS)][:, [0, 2, 3]]
    return replace(
        clip,
        ranges=ranges,
        people=np.concatenate([clip.people, labels[returns >= _MIN_RETURNS]]),
        ignore=np.concatenate([clip.ignore, glimpsed]),
        # A robot does not always say how high its scanner is.
        height=1.0 if waist_high and rng.random() < 0.7 else 0.0,
    )


def _too_faint(rng: Generator, clip: Clip, layers: Floats) -> Flags:
    """Return the beams (scans, beams) that a weak scanner loses. Clothes are often darker than a room.

    `layers` (1 + people, scans, beams) has the ranges of the added scenery, and then those of each person.
    """
    layers = np.concatenate([np.minimum(layers[:1], clip.ranges), layers[1:]])
    reaches_m = np.append(rng.uniform(5, 20), 2.5 * 4 ** rng.random(len(layers) - 1))
    return scanners.too_faint(rng, layers.min(axis=0), clip.angle_increment, reaches_m[layers.argmin(axis=0)])


def varied(rng: Generator, clip: Clip, scans: int) -> Clip:
    """Return a part of a real recording, scaled a little, as a coarser or noisier scanner would give it."""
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
    """Repeat a clip's one scan until the last copy has a history. Only that copy is learned from."""
    last = _HELD_SCANS - 1
    return replace(
        clip,
        stamps=np.arange(_HELD_SCANS) / 5,
        ranges=clip.ranges.repeat(_HELD_SCANS, axis=0),
        odom=None,
        people=clip.people + np.array([last, 0, 0, 0]),
        ignore=clip.ignore + np.array([last, 0, 0]),
        labelled=(np.arange(_HELD_SCANS) == last) & clip.has_truth(0),
        label_source="held",
    )
