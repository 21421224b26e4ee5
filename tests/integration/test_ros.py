"""The test's process is the robot, and the bridge is another. DDS stays on loopback."""

import os
import re
import subprocess
from contextlib import contextmanager
from dataclasses import replace

import pytest

pytest.importorskip("cyclonedds")

from rosbags.highlevel import AnyReader

from support.bags import START, writing
from support.clouds import hall_cloud, point_cloud, standing
from support.helpers import TENTH, WHOWHERE, eventually, json_lines, refusal, run, succeed
from support.ros_robot import WALK, driving, free_domain
from whowhere import Transform
from whowhere_tools.ros import output_messages
from whowhere_tools.ros.dds.configuration import LOOPBACK
from whowhere_tools.ros.dds.node import Node, Publication
from whowhere_tools.simulator.lidar import Lidar


@pytest.fixture(scope="module")
def node():
    node = Node(free_domain(), loopback=True)
    for topic, name in output_messages.TOPICS.items():
        node.subscribe(Publication(f"/r1{topic}", name, is_latched=False), depth=100)
    return node


@pytest.fixture
def robot(node):
    with driving(node) as robot:
        yield robot


@contextmanager
def bridge(node, log, *options):
    arguments = [
        "ros",
        "--loopback",
        "--domain",
        node.domain,
        "--namespace",
        "r1",
        "--robot",
        "ros",
        *options,
    ]
    with log.open("w") as file, subprocess.Popen([WHOWHERE, *map(str, arguments)], stderr=file) as process:
        try:
            yield process
        finally:
            process.terminate()


def test_a_live_robots_people_come_back_as_topics_while_its_drivers_come_and_go(robot, services, tmp_path):
    log, heard = tmp_path / "log", robot.heard
    robot.senders["laser"] = robot.walker

    def newest(topic):
        return eventually(lambda: heard[f"/r1{topic}"], 60)[-1]

    with bridge(robot.node, log, "--gateway", services["gateway"].address, "--depth", "/typo"):
        (detection,) = eventually(lambda: newest(output_messages.DETECTIONS).detections, 60)
        assert detection.header.frame_id == "odom"
        assert detection.bbox.center.position.x == pytest.approx(12.5, abs=0.25)
        assert eventually(lambda: newest(output_messages.POSES).poses)[0].position.x == pytest.approx(
            12.5, abs=0.25
        )
        assert eventually(lambda: newest(output_messages.TRACKED).ids)[0].startswith("anonymous_")
        eventually(lambda: set(heard) == {f"/r1{topic}" for topic in output_messages.TOPICS}, 60)
        assert "Taking laser from /scan, odometry from tf." in log.read_text()

        robot.senders["camera"] = lambda ns, step: step % 5 or robot.camera(ns, step)
        eventually(lambda: "color from /cam/image_raw" in log.read_text(), 60)
        robot.senders.clear()
        eventually(lambda: newest(output_messages.BLIND).data)
        eventually(lambda: "/scan: it has a publisher, but nothing has arrived" in log.read_text())
        assert "/typo: nothing publishes it" in log.read_text()

        robot.restart("/scan")
        robot.senders["laser"] = robot.walker
        eventually(lambda: not newest(output_messages.BLIND).data, 60)
    assert "Traceback" not in log.read_text()


def test_the_doctor_examines_a_live_robot_under_the_users_own_dds_settings(robot):
    robot.senders["laser"] = robot.walker
    settings = os.environ | {"CYCLONEDDS_URI": LOOPBACK, "ROS_DOMAIN_ID": str(robot.node.domain)}
    done = run("doctor", "--ros", "--color", "none", "--seconds", 4, env=settings)
    assert re.search(r"laser in the frame laser, \d+ readings at", done.stdout), done.stderr
    assert "mounted at x 0.00, y 0.00, z 0.30 m" in done.stdout


def test_a_replay_writes_the_same_messages_and_never_over_a_recording(services, tmp_path):
    with writing(tmp_path / "bag") as bag:
        for k, scan in enumerate(WALK):
            bag.scan(replace(scan, stamp_ns=START + k * TENTH))
    replay, out = (
        ("replay", tmp_path / "bag", "--gateway", services["gateway"].address),
        tmp_path / "people.mcap",
    )
    (last,) = json_lines(succeed(*replay))[-1]["people"]
    for _ in range(2):
        succeed(*replay, "--out", out)
    # This reader knows the types only from the file.
    with AnyReader([out]) as reader:
        assert {each.topic: each.msgtype for each in reader.connections} == output_messages.TOPICS
        # tf has a message only while somebody is there.
        assert {each.msgcount for each in reader.connections if each.topic != output_messages.TF} == {
            len(WALK)
        }
        final = {each.topic: reader.deserialize(data, each.msgtype) for each, _, data in reader.messages()}
    place = final[output_messages.DETECTIONS].detections[0].bbox.center.position
    assert (place.x, place.y) == pytest.approx((last["x"], last["y"]), abs=0.001)
    assert "choose another" in refusal(*replay, "--out", tmp_path / "bag" / "bag.mcap")


def test_a_live_lidars_clouds_are_chosen_over_a_depth_cameras(robot, services, tmp_path):
    log, points = tmp_path / "log", hall_cloud(standing(3 + 1j), Lidar(Transform(z=0.3), 16, 600, (-7, 35)))

    def clouds(ns, _):
        robot.write("/velodyne_points", ns, point_cloud(points, ns, frame="laser"))
        robot.write("/camera/depth/points", ns, point_cloud(points[:1], ns, frame="camera"))

    robot.senders["lidar"] = clouds
    with bridge(robot.node, log, "--gateway", services["gateway"].address):
        heard = robot.heard[f"/r1{output_messages.POSES}"]
        (pose,) = eventually(
            lambda: heard and heard[-1].header.frame_id == "base_link" and heard[-1].poses, 60
        )
    assert (pose.position.x, pose.position.y) == pytest.approx((3, 1), abs=0.15)
    assert "Taking laser from /velodyne_points, odometry" in log.read_text()
