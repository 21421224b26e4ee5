"""Tests, over DDS on loopback, what other ROS nodes ask of the bridge, and what it asks of them."""

import copy
import socket
import subprocess
import time
from collections import defaultdict

import numpy as np
import pytest

pytest.importorskip("cyclonedds")

from cyclonedds.domain import DomainParticipant

from support.helpers import WHOWHERE, eventually
from support.ros_robot import RosRobot, driving, free_domain
from whowhere import Identity, Mode, Motion, People, Person, Pose, Problem, Track, Transform
from whowhere_tools.ros import following, output_messages
from whowhere_tools.ros.dds.node import Inbox, Node, Publication
from whowhere_tools.streaming.ros_confirmations import CONFIRM, CONFIRMED, track_or_label
from whowhere_tools.streaming.ros_map_name import MAP_NAME, MapName
from whowhere_tools.streaming.ros_publisher import FOLLOW, RosPublisher

ONLY_LOOPBACK = """
  <General>
    <Interfaces><NetworkInterface address="127.0.0.1"/>{}</Interfaces>
    <AllowMulticast>false</AllowMulticast>
    <DontRoute>true</DontRoute>
  </General>
"""
SHARED_MEMORY = [
    ONLY_LOOPBACK.format("")
    + "<SharedMemory><Enable>true</Enable><SubQueueCapacity>256</SubQueueCapacity></SharedMemory>",
    ONLY_LOOPBACK.format('<PubSubMessageExchange type="iox" library="psmx_iox" config="LOG_LEVEL=INFO;"/>'),
]


@pytest.fixture
def domain():
    return free_domain()


def result(*people):
    return People("robot", "5f3a", Mode.LIVE, time.time_ns(), "odom", people, False, (), None)


def person(number, name=None):
    track = Track(number, True, Motion(1, 2, 0, 0, np.eye(4)))
    return Person(track, Identity.KNOWN if name else Identity.UNDECIDED, name)


def test_a_node_names_a_walker_and_gets_their_pose_to_follow(domain, tmp_path):
    node, heard, log = Node(domain, loopback=True), defaultdict(list), tmp_path / "log"
    types = output_messages.TOPICS | following.TOPICS | {CONFIRMED.topic: CONFIRMED.type}
    inboxes = {topic: Inbox(node, Publication(topic, name, False)) for topic, name in types.items()}
    for publication in (FOLLOW, CONFIRM):
        node.advertise(publication)

    def newest(topic, inbox=None):
        heard[topic] += iter((inbox or inboxes[topic]).take, None)
        return heard[topic][-1] if heard[topic] else None

    def confirmed(who, name):
        heard[CONFIRMED.topic].clear()
        node.publish(CONFIRM.topic, output_messages.new("diagnostic_msgs/KeyValue", who, name))
        return eventually(lambda: newest(CONFIRMED.topic), 60)

    def state():
        return newest(following.TARGET_STATE).data

    options = (
        "--loopback",
        f"--domain={domain}",
        "--allow-confirm",
        "--follow=Ada",
        f"--gallery={tmp_path / 'new.db'}",
    )
    with (
        driving(node) as robot,
        log.open("w") as file,
        subprocess.Popen([WHOWHERE, "ros", *options], stderr=file) as process,
    ):
        try:
            robot.senders["laser"] = robot.walker
            (walker,) = eventually(lambda: (sent := newest("/people")) and sent.people, 90)
            eventually(lambda: any(abs(each.velocity.y) > 0.6 for each in newest("/people").people))
            assert (state(), newest(following.TARGET)) == ("lost", None)

            refused = confirmed("999", "Ada")
            assert (refused.level, refused.name, "999" in refused.message) == (refused.ERROR, "999", True)
            assert confirmed(walker.name, "").level == refused.ERROR
            assert confirmed(walker.name, "Ada").level == refused.OK
            goal = eventually(lambda: newest(following.TARGET))
            assert (goal.header.frame_id, goal.pose.position.x) == ("odom", pytest.approx(12.5, abs=0.25))
            eventually(lambda: [each.child_frame_id for each in newest("/tf").transforms] == ["person_Ada"])
            # The name is latched, so a node that subscribes only now still gets it.
            name = Inbox(node, Publication("/humans/persons/Ada/name", "std_msgs/msg/String", True))
            assert eventually(name.take).data == "Ada"

            node.publish(FOLLOW.topic, output_messages.new("std_msgs/String", ""))
            eventually(lambda: state() == "idle")
        finally:
            process.terminate()
    assert (log.read_text().count("Taking"), "Traceback" in log.read_text()) == (1, False), log.read_text()


def test_a_persons_topics_end_when_they_leave_and_confirming_is_off_by_default(domain):
    node = Node(domain, loopback=True)
    publisher = RosPublisher(node, "/r1", 1.5, "")
    publisher.publish(result(person(7, "Ada"), person(8)))
    assert sorted(
        topic.removeprefix("/r1/humans/persons/") for topic in node._writers if topic.count("/") == 5
    ) == [
        "Ada/anonymous",
        "Ada/location_confidence",
        "Ada/name",
        "anonymous_5f3a_8/anonymous",
        "anonymous_5f3a_8/location_confidence",
    ]
    publisher.publish(result(person(7)))
    publisher.publish(result(person(7)))
    assert [topic for topic in node._writers if "Ada" in topic or "_8" in topic or "confirm" in topic] == []
    # The bridge must not take its own tf and obstacles for the robot's.
    assert list(node.new_publications()) == []


@pytest.mark.parametrize(
    ("who", "meant"),
    [
        ("Ada", 7),
        ("8", 8),
        ("anonymous_5f3a_3", 3),
        ("person 2", "person 2"),
        ("anonymous_old_8", "anonymous_old_8"),
    ],
)
def test_a_confirmation_names_a_track_of_this_stream_or_a_label(who, meant):
    assert track_or_label(who, result(person(7, "Ada"), person(8))) == meant


def test_a_node_says_which_map_the_robot_is_on(domain):
    node, topic = Node(domain, loopback=True), MAP_NAME.under("/r1")
    # This is a second participant in the same process, since a node does not hear itself.
    lift = copy.copy(node)
    lift._participant, lift._writers = DomainParticipant(domain), {}

    def say(name):
        lift.publish(topic.topic, output_messages.new("std_msgs/String", name))

    def items():
        return list(current.added_to([Pose(1, Transform())]))

    lift.advertise(topic._replace(is_latched=True))
    say("floor 2")
    assert next(MapName(node, "/r2", "ground").added_to([Pose(1, Transform())])).map_name == "ground"
    current = MapName(node, "/r1", "ground")
    eventually(lambda: items()[-1].map_name == "floor 2")
    lift.advertise(topic)
    say("floor 3")
    eventually(lambda: items()[-1].map_name == "floor 3")
    say("x" * 1000)
    problem, pose = eventually(lambda: len(found := items()) == 2 and found)
    assert (type(problem), pose.map_name) == (Problem, "")


def test_a_silent_form_of_a_cameras_images_is_left(domain):
    robot, silent = RosRobot(Node(domain, loopback=True)), "/cam/image_raw/compressedDepth"
    for topic in (silent, "/late/image_raw/compressed"):
        robot.node.advertise(Publication(topic, "sensor_msgs/msg/CompressedImage", False), reliable=False)

    def subscribers(topic):
        return len(robot.node._writers[topic].get_matched_subscriptions())

    command = [WHOWHERE, "doctor", "--ros", "--loopback", f"--domain={domain}", "--seconds=100"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            eventually(lambda: subscribers(silent), 60)
            eventually(
                lambda: robot.camera(time.time_ns(), 0) or time.sleep(0.2) or not subscribers(silent), 30
            )
            # A camera that has given nothing in any form may yet start.
            assert (process.poll(), subscribers("/late/image_raw/compressed")) == (None, 1)
        finally:
            process.terminate()


@pytest.mark.parametrize("discovery_range", ["SUBNET", "LOCALHOST"])
@pytest.mark.parametrize("settings", SHARED_MEMORY, ids=["older", "newer"])
def test_static_peers_are_called_under_settings_with_shared_memory(
    domain, monkeypatch, tmp_path, settings, discovery_range
):
    (file := tmp_path / "cyclone.xml").write_text(
        f'<?xml version="1.0"?>\n<!-- a, b --><CycloneDDS><Domain Id="any">{settings}</Domain></CycloneDDS>',
        "utf-8-sig",
    )
    with socket.socket(type=socket.SOCK_DGRAM) as one, socket.socket(type=socket.SOCK_DGRAM) as other:
        for peer in (one, other):
            peer.bind(("127.0.0.1", 0))
            peer.settimeout(20)
        monkeypatch.setenv(
            "ROS_STATIC_PEERS", ";".join(f"127.0.0.1:{each.getsockname()[1]}" for each in (one, other))
        )
        monkeypatch.setenv("ROS_AUTOMATIC_DISCOVERY_RANGE", discovery_range)
        monkeypatch.setenv("CYCLONEDDS_URI", file.as_uri())
        monkeypatch.delenv("ROS_LOCALHOST_ONLY", raising=False)
        node = Node(domain, loopback=False)
        assert (one.recv(4), other.recv(4), node.domain) == (b"RTPS", b"RTPS", domain)
