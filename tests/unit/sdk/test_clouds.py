"""Tests how the SDK reads and reduces the clouds of 3D lidars."""

import math
from dataclasses import replace

import numpy as np
import pytest

from support.bags import START
from support.clouds import LAYOUTS, UPSIDE_DOWN, hall_cloud, pitched, point_cloud, standing
from whowhere import CloudReducer, InvalidInputError, Scan, Transform, limits
from whowhere.layers import TIME_UNIT_S, least_in_cells
from whowhere.readings import to_request
from whowhere_tools.simulator.lidar import Lidar

MOUNT = Lidar().mount
POINTS = hall_cloud(standing(3 + 1j))
SECONDS = np.broadcast_to(np.linspace(0, 0.1, POINTS.shape[1]), POINTS.shape[:2])
PLAIN = CloudReducer(MOUNT).scan(START, POINTS, SECONDS)
MESSAGE = point_cloud(POINTS, START)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("order", "padding"), [("<", 0), (">", 0), ("<", 7)])
def test_every_layout_gives_the_same_scan(layout, order, padding):
    message = point_cloud(POINTS, START, layout, SECONDS, order=order, padding=padding)
    scan = CloudReducer(MOUNT).scan_from_ros(message)
    assert scan.stamp_ns == START
    assert np.array_equal(scan.layers.ranges, PLAIN.layers.ranges)
    assert np.abs(scan.layers.times - PLAIN.layers.times).max() <= 1


@pytest.mark.parametrize("row_step", [0, 10**6])
def test_a_stale_row_step_is_ignored(row_step):
    scan = CloudReducer(MOUNT).scan_from_ros(replace(MESSAGE, row_step=row_step))
    assert np.array_equal(scan.ranges, PLAIN.ranges)


def test_times_may_lie_before_the_stamp_and_those_on_another_clock_are_left_out():
    before = CloudReducer(MOUNT).scan_from_ros(point_cloud(POINTS, START, "velodyne", SECONDS - 0.1))
    assert before.layers.times.min() * TIME_UNIT_S == pytest.approx(-0.1)
    assert (
        CloudReducer(MOUNT).scan_from_ros(point_cloud(POINTS, START, "livox", SECONDS - 37)).layers.times
        is None
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("nothing", [0, math.nan, math.inf, -math.inf, 3e38])
def test_points_with_no_return_are_left_out(nothing):
    scan = CloudReducer(MOUNT).scan(START, np.where(np.isnan(POINTS), np.float32(nothing), POINTS))
    assert np.array_equal(scan.layers.ranges, PLAIN.layers.ranges)


def test_a_large_cloud_costs_under_50_kb_and_arrives_whole():
    points = np.random.default_rng(0).uniform(-10, 10, (300_000, 4))
    scan = CloudReducer(MOUNT).scan(START, points, np.full(len(points), 0.05))
    assert to_request(scan).ByteSize() < 50_000
    arrived = Scan.from_proto(scan.to_proto()).layers
    assert all(np.array_equal(getattr(arrived, name), value) for name, value in vars(scan.layers).items())


@pytest.mark.parametrize(
    ("true", "given"),
    [
        (pitched(0.9, 3), pitched(0.9, 0)),
        (pitched(0.9, 0), pitched(0.5, 0)),
        (pitched(0.9, 2), None),
        (pitched(0.9, 25) @ UPSIDE_DOWN, pitched(0.9, 25) @ UPSIDE_DOWN),
    ],
)
def test_the_floor_is_found_and_left_out_even_if_the_mount_is_off(true, given):
    scan = CloudReducer(given).scan(START, hall_cloud(lidar=Lidar(true, columns=900)))
    assert scan.layers.lidar_height_m == pytest.approx(0.9, abs=0.03)
    assert scan.layers.nearest().min() > 6.5


def test_the_view_of_a_tilted_lidar_is_lower_ahead_than_behind():
    mount = pitched(1.2, 10) @ UPSIDE_DOWN
    view = CloudReducer(mount).scan(START, hall_cloud(lidar=Lidar(mount, 16, 900, (-5, 25)))).layers.view
    assert np.degrees(view[:, [360, 0]].astype(float)) == pytest.approx(
        np.array([[-35, -15], [-5, 15]]), abs=1
    )


@pytest.mark.parametrize("points", [np.empty((0, 3)), np.zeros((50, 3)), np.full((50, 3), np.nan)])
def test_a_cloud_with_no_returns_is_a_dead_lidars(points):
    assert np.isnan(CloudReducer().scan(START, points).ranges).all()


def with_x(**changes):
    return replace(MESSAGE, fields=[replace(MESSAGE.fields[0], **changes), *MESSAGE.fields[1:]])


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (with_x(name="range"), "no x field, and has 'range', 'y', 'z'"),
        (replace(MESSAGE, fields=[]), "no x and no y and no z field, and has no fields"),
        (with_x(datatype=9), "field x has the unknown type 9"),
        (with_x(offset=20), "field x ends past its point_step of 22"),
        (replace(MESSAGE, data=MESSAGE.data[:-1]), "316799 bytes of data, but .* need 316800"),
        (replace(MESSAGE, width=2**31), f"limit of {limits.CLOUD_POINTS}"),
        (point_cloud(POINTS * 1000, START), "cannot be metres"),
    ],
)
def test_a_bad_message_is_refused_with_its_cause(message, cause):
    with pytest.raises(InvalidInputError, match=cause):
        CloudReducer(MOUNT).scan_from_ros(message)


@pytest.mark.parametrize(
    ("mount", "arguments", "cause"),
    [
        (MOUNT, [np.ones((9, 2))], r"shape \(points, 3\)"),
        (MOUNT, [POINTS, np.ones(3)], "the times have the shape"),
        (Transform(qw=0), [POINTS], "the mount has a quaternion of length 0"),
        (None, [POINTS[8:]], "no mount, and its cloud shows no level floor"),
    ],
)
def test_bad_arguments_are_refused_with_their_cause(mount, arguments, cause):
    with pytest.raises(InvalidInputError, match=cause):
        CloudReducer(mount).scan(START, *arguments)


@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [
        ("ranges", b"123", "do not fit"),
        ("times", b"1", "do not fit"),
        ("view", np.full(1440, np.nan, "f2").tobytes(), "elevations"),
        ("thickness", math.nan, "thickness"),
        ("base_frame", "image", "kept for tracks in pixels"),
        ("ranges", bytes(1440 * 100), "limit of"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damaged_layers_are_refused(field, value, cause):
    message = PLAIN.to_proto()
    setattr(message.layers, field, value)
    with pytest.raises(InvalidInputError, match=cause):
        Scan.from_proto(message)


@pytest.mark.parametrize("arrange", [np.asarray, np.sort, lambda values: -np.sort(values)])
def test_the_least_of_each_cell_is_found_in_any_order(arrange):
    rng = np.random.default_rng(0)
    cells, values = rng.integers(0, 50, 2000), arrange(rng.integers(0, 999, 2000, np.int32))
    expected = np.full(60, np.iinfo(np.int32).max)
    np.minimum.at(expected, cells, values)
    assert np.array_equal(least_in_cells(cells, values, 60), expected)
