"""Makes scans of small scenes for tests. They share no scene with those that the detector was trained on."""

import asyncio
import cmath
import math

import numpy as np

from whowhere import PlacedScan, Scan, TrackerClient, Transform
from whowhere.tracker import outcome
from whowhere_services.tracker.config import DEFAULT_CONFIG
from whowhere_services.tracker.service import Settings, TrackerServicer
from whowhere_tools.simulator.raycast import Solid, crossings


def box(x, y, length, width, yaw=0.0):
    return Solid(x, y, length, width, 0, 2, (0, 0, 0), yaw)


def post(x, y, diameter):
    return box(x, y, diameter, diameter)._replace(round=True)


ROOM = [box(9, 0, 0.1, 13), box(-6, 0, 0.1, 13), box(0, 6, 19, 0.1), box(0, -5, 19, 0.1)]


def table(x, y, length=1.2, width=0.7):
    return [
        post(x + along * length / 2, y + across * width / 2, 0.05) for along in (-1, 1) for across in (-1, 1)
    ]


OFFICE = [*table(2, 2), *table(-2, 1.5), *table(1.5, -2.5), *table(3, -1, 0.4, 0.4), box(-2, -3, 0.5, 1, 0.3)]


def person(start, velocity=0j, seconds=0.0, build="legs"):
    """Return a person's solids after some seconds. Positions are x + iy. One who stands faces the origin."""
    place = start + velocity * seconds
    swing = 0.22 * min(abs(velocity), 1) * math.sin(abs(velocity) * seconds * 5)
    parts = {
        "legs": [post(swing, 0.11, 0.13), post(-swing, -0.11, 0.13)],
        "one leg": [post(0, 0, 0.14)],
        "coat": [post(0, 0, 0.36)._replace(width=0.46)],
        "waist": [
            post(0, 0, 0.25)._replace(width=0.38),
            post(swing / 2, 0.25, 0.09),
            post(-swing / 2, -0.25, 0.09),
        ],
    }[build]
    return [part.placed(place.real, place.imag, cmath.phase(velocity or -start)) for part in parts]


def scan(seconds, solids, pose=(0, 0, 0), degrees=0.5, field=360, sensor="laser", room=ROOM):
    """Return a scan from a pose (x, y, yaw). `degrees` is the angle between beams, and `field` the view."""
    x, y, yaw = pose
    angles = np.radians(np.arange(-field / 2, field / 2, degrees))
    directions = np.c_[np.cos(angles + yaw), np.sin(angles + yaw)]
    ranges = crossings([*room, *solids], x, y, directions).enter.min(axis=0)
    ranges += np.random.default_rng(round(seconds * 1000)).normal(0, 0.008, len(ranges))
    step = math.radians(degrees)
    return Scan(round(seconds * 1e9), ranges.astype("f4"), angles[0], angles[-1], step, 0.05, 20, sensor)


def placed(seconds, solids, pose=(0, 0, 0), height=0.0, **options):
    """Return a scan with perfect odometry."""
    return PlacedScan(scan(seconds, solids, pose, **options), "odom", Transform.planar(*pose, height))


def times(seconds, hertz=10):
    return (np.arange(round(seconds * hertz) + 1) / hertz).tolist()


def tracked(service, readings):
    with TrackerClient(service.address) as client:
        return list(client.track(readings))


def tracked_in_process(readings, config=DEFAULT_CONFIG, **settings):
    """Return what `tracked` does, from the same messages, but with no server."""

    async def requests():
        for each in readings:
            yield (
                PlacedScan(each, each.sensor, Transform()) if isinstance(each, Scan) else each
            ).to_request()

    async def answers():
        servicer = TrackerServicer(Settings(**settings), config)
        return [outcome(response) async for response in servicer.Track(requests(), None)]

    return asyncio.run(answers())


def place_of(track):
    return complex(track.motion.x, track.motion.y)


def numbers(answers):
    return [[track.number for track in answer.tracks] for answer in answers]


def all_numbers(answers):
    return {track.number for answer in answers for track in answer.tracks}
