"""Tests where the tools place a scan's returns, to compare them with a camera's images."""

import numpy as np
import pytest

from support.helpers import legs_scan
from whowhere import CloudReducer, Transform
from whowhere_tools.sources.scan_points import at_own_height, points_in_space


@pytest.fixture
def desk_before_a_wall():
    """Return the scan of a lidar at 1.2 m, with a desk's edge 2 m ahead at 0.7 m, and a wall at 4 m."""
    slopes, heights = np.linspace(-0.2, 0.2, 200), np.arange(0.2, 2.2, 0.05)
    desk = [(2, 2 * slope, 0.7) for slope in slopes]
    wall = [(4, 4 * slope, z) for slope in slopes for z in heights]
    return CloudReducer(Transform(z=1.2)).scan(1, np.subtract([*desk, *wall], (0, 0, 1.2)))


def test_a_lidars_return_is_at_the_height_of_what_it_hit(desk_before_a_wall):
    points = points_in_space(desk_before_a_wall)
    assert len(points) > 40
    assert points[:, 0] == pytest.approx(2, abs=0.02)
    assert points[:, 2] == pytest.approx(0.7 - 1.2, abs=0.06)


def test_at_its_own_height_a_lidar_looks_over_the_desk(desk_before_a_wall):
    points = at_own_height(desk_before_a_wall).points()
    assert len(points) > 40
    assert points[:, 0] == pytest.approx(4, abs=0.02)


def test_a_2d_lasers_returns_stay_in_its_plane():
    scan = legs_scan(1, [(2, 0)])
    assert at_own_height(scan) is scan
    assert points_in_space(scan).tolist() == [[x, y, 0] for x, y in scan.points().tolist()]
