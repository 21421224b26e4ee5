"""Tests which `PointCloud2` topic of a bag is used, and scans whose angle_max is off."""

import math
from dataclasses import replace

import numpy as np
import pytest

from support.bags import START, read, writing
from support.clouds import hall_cloud, point_cloud
from support.helpers import legs_scan
from whowhere import Frame, InvalidInputError, Scan, Transform
from whowhere_services.common.checks.scans import check_angles

POINTS = hall_cloud()
DEPTH_CLOUD = "/camera/depth/color/points"


def bag_of(path, *topics):
    with writing(path) as bag:
        bag.tf("/tf_static", START, "base_link", "lidar", Transform(z=1.1))
        for topic in topics:
            if topic == "/scan":
                bag.scan(legs_scan(START, []))
            elif topic == "/image":
                bag.image(topic, START, np.zeros((48, 64, 3), "u1"), "rgb8")
            else:
                name, _, frame = topic.partition(" in ")
                bag.write(name, START, point_cloud(POINTS, START, frame=frame or "lidar"))
    return path


@pytest.mark.parametrize(
    ("topics", "scan", "used"),
    [
        (["/livox/lidar", "/image"], None, ["/image", "/livox/lidar"]),
        (["/scan", DEPTH_CLOUD], None, ["/scan"]),
        (["/scan", "/velodyne_points"], None, ["/scan"]),
        (["/scan", "/velodyne_points"], "/velodyne_points", ["/velodyne_points"]),
        (["/image", DEPTH_CLOUD, "/points in head_optical_frame"], None, ["/image"]),
        (
            ["/ouster/points", "/ouster/points_filtered", "/whowhere/obstacles", "/cloud in map"],
            None,
            ["/ouster/points"],
        ),
        ([DEPTH_CLOUD], DEPTH_CLOUD, [DEPTH_CLOUD]),
    ],
)
def test_a_cloud_is_used_if_it_is_named_or_is_the_only_range_sensor(tmp_path, topics, scan, used):
    readings = read(bag_of(tmp_path / "bag", *topics), Scan | Frame, laser=scan)
    assert sorted(reading.sensor for reading in readings) == used


@pytest.mark.parametrize(
    ("topics", "cause"),
    [
        (
            ["/front/points", "/rear/points in rear"],
            "several PointCloud2 topics: /front/points, /rear/points.*--scan",
        ),
        ([DEPTH_CLOUD], f"is a 3D lidar, give --scan {DEPTH_CLOUD}"),
    ],
)
def test_an_unclear_choice_is_left_to_the_user(tmp_path, topics, cause):
    with pytest.raises(InvalidInputError, match=cause):
        read(bag_of(tmp_path / "bag", *topics))


def test_a_rig_file_gives_a_lidars_mount(tmp_path):
    (scan,) = read(bag_of(tmp_path / "bag", "/points"), Scan, "laser: {mount: {z: 1.1, yaw_deg: 90}}")
    assert math.degrees(scan.layers.level.yaw) == pytest.approx(-90)


@pytest.mark.parametrize(("beams", "is_reported"), [(719, False), (730, False), (650, True)])
def test_a_scan_is_read_though_angle_max_does_not_fit_its_beams(beams, is_reported):
    sent = Scan(START, np.full(beams, 2, "f4"), -math.pi, math.pi, 0.00869043637)
    scan = Scan.from_proto(sent.to_proto())
    assert scan.points() == pytest.approx(replace(sent, angle_max=0).points())
    finding = check_angles(scan)
    assert bool(finding and not finding.is_fatal and "angles make 724" in finding.text) == is_reported
