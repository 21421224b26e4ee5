"""Works out which tracks a camera should have seen. Positions are in the frame to track in."""

import cmath

import numpy as np

from whowhere.tracker import Coverage
from whowhere_services.common.pose2d import Flags, Points
from whowhere_services.tracker.filtering.track_table import Step, TrackTable

# An occluder must be this many metres nearer than a position, so that no track hides itself.
_SELF_MARGIN_M = 0.01


def missed_tracks(table: TrackTable, step: Step, coverage: Coverage, occlusion_radius_m: float) -> Flags:
    """Return for each track whether it was in plain view when the image was taken, and yet was not hit."""
    positions = table.positions - step.lag_s * table.velocities
    is_hit = table.hit_by(step.sensor)
    missed = ~is_hit & is_covered(coverage, positions) & (table.birth_s <= step.now_s - step.lag_s)
    people = positions[is_hit | (table.numbers > 0)]
    missed[missed] = ~_is_occluded(coverage, positions[missed], people, occlusion_radius_m)
    return missed


def is_covered(coverage: Coverage, positions: Points) -> Flags:
    """Return for each position whether it lies in the sector of floor that the camera covers."""
    local = _in_camera_axes(coverage, positions)
    distances = np.abs(local)
    inside: Flags = np.abs(np.angle(local)) <= coverage.half_angle
    return inside & (distances >= coverage.near) & (distances <= coverage.far)


def _is_occluded(coverage: Coverage, positions: Points, people: Points, radius_m: float) -> Flags:
    """Return for each position whether one of the people stands between it and the camera."""
    local = _in_camera_axes(coverage, positions)[:, None]
    distances = np.abs(local) + 1e-9
    # The shape is (positions, people). The real part lies along the ray, and the imaginary part across it.
    on_ray = _in_camera_axes(coverage, people) * (local.conj() / distances)
    is_between = (on_ray.real > 0) & (on_ray.real < distances - _SELF_MARGIN_M)
    return np.asarray((is_between & (np.abs(on_ray.imag) < radius_m)).any(axis=1))


def _in_camera_axes(coverage: Coverage, positions: Points) -> Points:
    return (positions - complex(coverage.x, coverage.y)) * cmath.rect(1, -coverage.heading)
