"""What a camera's look says about the places where it found nobody."""

import cmath

import numpy as np

from whowhere.tracker import Coverage
from whowhere_services.common.pose2d import Flags, Points, Pose2D

# Metres.
_BODY_RADIUS = 0.3
_SAME_SPOT = 0.3
_REMEMBERED_SPOTS = 256
# Odometry drifts, and chairs are moved.
_REMEMBERED_S = 120.0


def _from_camera(coverage: Coverage, places: Points) -> Points:
    return (places - complex(coverage.x, coverage.y)) * cmath.rect(1, -coverage.heading)


def covered(coverage: Coverage, places: Points) -> Flags:
    local = _from_camera(coverage, places)
    distances = np.abs(local)
    inside: Flags = np.abs(np.angle(local)) <= coverage.half_angle
    return inside & (distances >= coverage.near) & (distances <= coverage.far)


def hidden(coverage: Coverage, places: Points, people: Points) -> Flags:
    """Whether one of the people stands between the camera and each place."""
    local = _from_camera(coverage, places)[:, None]
    distances = np.abs(local) + 1e-9
    along_the_ray = _from_camera(coverage, people) * (local.conj() / distances)
    between = (along_the_ray.real > 0) & (along_the_ray.real < distances - 0.01)
    return np.asarray((between & (np.abs(along_the_ray.imag) < _BODY_RADIUS)).any(axis=1))


class StaticClutterMap:
    """The spots where a laser finds something and cameras see nobody."""

    def __init__(self) -> None:
        self._spots: Points = np.empty(0, complex)
        self._noted_s = np.empty(0)

    def revise(self, things: Points, people: Points, now_s: float) -> None:
        changed = np.concatenate([things, people])
        kept = ~_near(self._spots, changed) & (self._noted_s > now_s - _REMEMBERED_S)
        self._spots = np.concatenate([self._spots[kept], things])[-_REMEMBERED_SPOTS:]
        self._noted_s = np.concatenate([self._noted_s[kept], np.full(len(things), now_s)])[
            -_REMEMBERED_SPOTS:
        ]

    def holds(self, places: Points, now_s: float) -> Flags:
        return _near(places, self._spots[self._noted_s > now_s - _REMEMBERED_S])

    def transform(self, motion: Pose2D) -> None:
        self._spots = motion.apply(self._spots)


def _near(places: Points, others: Points) -> Flags:
    return np.asarray((np.abs(places[:, None] - others) < _SAME_SPOT).any(axis=1))
