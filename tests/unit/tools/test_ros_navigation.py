"""Tests what the bridge gives a robot to navigate by: velocities, frames, headings, paths and a target."""

import cmath
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import laser_scenes
from support.bags import START, read, writing
from support.helpers import TENTH, dressed, legs_scan
from whowhere import (
    Frame,
    Identity,
    Image,
    InvalidInputError,
    Mode,
    Motion,
    People,
    Person,
    Problem,
    Track,
    Transform,
)
from whowhere_tools.ros import following, obstacles
from whowhere_tools.ros import output_messages as topics
from whowhere_tools.ros.convert.codecs import decoded
from whowhere_tools.ros.headings import Headings


def result(*people, tenth=0, stream="5f3a", **fields):
    fields = {"frame": "odom", "blind": False, "sensors": (), "image_stamp_ns": None} | fields
    return People("robot", stream, Mode.LIVE, START + tenth * TENTH, people=people, **fields)


def motion(place, velocity=0j):
    return Motion(place.real, place.imag, velocity.real, velocity.imag, 0.01 * np.eye(4))


def person(number, place=1 + 2j, velocity=0j, seen=True, **who):
    who.setdefault("identity", Identity.KNOWN if "name" in who else Identity.UNDECIDED)
    return Person(Track(number, seen, motion(place, velocity), probability=0.75), **who)


def received(messages):
    return {topic: decoded(topics.encoded(message), message.__msgtype__) for topic, message in messages}


def yaw_of(quaternion):
    return 2 * math.atan2(quaternion.z, quaternion.w)


def test_people_have_a_velocity_and_strangers_are_told_from_the_undecided():
    ada = person(7, velocity=0.5 - 1j, name="Ada", confidence=0.98)
    stranger = person(8, identity=Identity.STRANGER, label="person 1")
    sent = received(topics.Reporter().messages(result(ada, stranger, person(9, seen=False))))
    first = sent[topics.PEOPLE].people[0]
    assert (first.name, first.position.y, first.reliability) == ("Ada", 2, 0.75)
    assert (first.velocity.x, first.velocity.y, first.velocity.z) == (0.5, -1, 0)
    tags = [dict(zip(each.tagnames, each.tags, strict=True)) for each in sent[topics.PEOPLE].people]
    assert [list(each.values()) for each in tags] == [
        ["7", "known", "Ada", "0.980", "", "true"],
        ["8", "stranger", "", "0.000", "person 1", "true"],
        ["9", "undecided", "", "0.000", "", "false"],
    ]
    assert list(tags[0]) == ["track", "identity", "name", "confidence", "label", "seen"]
    assert sent[topics.STRANGERS].ids == ["anonymous_5f3a_8"]


def test_each_person_has_a_frame_at_their_head():
    sent = received(topics.Reporter().messages(result(person(7, velocity=1j, name="Ada"), person(8))))
    ada, other = sent[topics.TF].transforms
    assert (ada.child_frame_id, other.child_frame_id) == ("person_Ada", "person_anonymous_5f3a_8")
    place = ada.transform.translation
    assert (ada.header.frame_id, place.x, place.y, place.z) == ("odom", 1, 2, 1.6)
    assert yaw_of(ada.transform.rotation) == pytest.approx(math.pi / 2)
    # RViz would draw each space in a name a metre wide.
    assert {each.scale.x for each in sent[topics.MARKERS].markers if each.text} == {0.1}


def test_somebody_who_stops_keeps_their_heading_but_passes_it_to_nobody_else():
    reporter = topics.Reporter()

    def heading(people):
        return yaw_of(received(reporter.messages(people))[topics.POSES].poses[0].orientation)

    assert heading(result(person(7, velocity=-1j))) == pytest.approx(-math.pi / 2)
    list(reporter.messages(result(blind=True)))
    assert heading(result(person(7, velocity=0.1j))) == pytest.approx(-math.pi / 2)
    assert heading(result(person(7), stream="new")) == 0


@pytest.mark.parametrize("velocity", [0.6j, 1.4j, -1 + 0.5j])
def test_the_trackers_overshoot_does_not_turn_a_walker_who_stops_dead(velocity):
    def legs(t):
        return laser_scenes.person(3 - 2 * velocity, velocity, min(t, 2))

    answers = laser_scenes.tracked_in_process(
        [laser_scenes.placed(t, legs(t)) for t in laser_scenes.times(4)]
    )
    headings = Headings()
    for answer in answers:
        yaws = headings.update(result(*map(Person, answer.tracks)))
    (yaw,) = yaws.values()
    assert abs(cmath.phase(cmath.rect(1, yaw) / velocity)) < math.radians(25)


@given(st.floats(0.31, 3), st.floats(-math.pi, math.pi), st.floats(0, 10))
def test_predicted_obstacles_cover_the_path_with_no_gap_and_nothing_else(speed, yaw, horizon_s):
    ahead = cmath.rect(1, yaw)
    points = obstacles.outline([motion(1 + 2j, speed * ahead)], horizon_s)
    along_path = (points[:, 0] + 1j * points[:, 1] - (1 + 2j)) / ahead
    assert along_path.real.min() == pytest.approx(-0.25, abs=0.01)
    assert along_path.real.max() == pytest.approx(speed * horizon_s + 0.25, abs=0.01)
    assert abs(along_path.imag).max() < 0.2501
    assert np.diff(np.sort(along_path.real[along_path.imag > 0.15])).max() < 0.05


def test_only_the_predicted_cloud_reaches_ahead_and_only_of_those_who_walk():
    sent = received(topics.Reporter(2).messages(result(person(7, 0j, 1 + 0j), person(8, -5 + 0j, -0.2 + 0j))))
    now, ahead = (
        np.frombuffer(sent[topic].data, "<f4")[::3]
        for topic in (topics.OBSTACLES, topics.PREDICTED_OBSTACLES)
    )
    assert (now.min(), now.max(), ahead.min(), ahead.max()) == pytest.approx((-5.25, 0.25, -5.25, 2.25))


def target(followed, people):
    """Return the state, and the target's position if there is one."""
    sent = received(followed.messages(people))
    place = sent[following.TARGET].pose.position if following.TARGET in sent else None
    return sent[following.TARGET_STATE].data, place and pytest.approx(complex(place.x, place.y))


def test_a_target_is_given_only_while_it_is_surely_the_chosen_person():
    followed, ada = following.FollowedPerson(), {"name": "Ada", "confidence": 1}
    assert target(followed, result(person(7, **ada))) == ("idle", None)
    followed.choose(" Ada ")
    assert target(followed, result(person(8))) == ("lost", None)
    assert target(followed, result(person(8, 5j), person(7, velocity=1j, **ada), tenth=1)) == ("seen", 1 + 2j)
    assert target(followed, result(person(8, 5j), tenth=6)) == ("predicted", 1 + 2.5j)
    assert target(followed, None) == ("blind", None)
    assert target(followed, result(person(8, 1 + 2.6j), person(7, 1 + 2.5j, **ada), tenth=7))[1] is None
    followed.choose("Ada")
    assert target(followed, result(person(7, 1 + 2.5j, **ada), tenth=8)) == ("in doubt", None)
    with pytest.raises(InvalidInputError):
        followed.choose("x" * 300)
    assert target(followed, result(person(7, **ada), tenth=9)) == ("idle", None)


def test_the_target_faces_away_from_the_robot_whichever_way_the_person_walks():
    followed = following.FollowedPerson()
    followed.choose("Ada")
    people = result(person(7, velocity=-1j, name="Ada"), base=Transform(x=1))
    goal = received(followed.messages(people))[following.TARGET]
    assert (goal.header.frame_id, goal.header.stamp.sec) == ("odom", START // 10**9)
    assert yaw_of(goal.pose.orientation) == pytest.approx(math.pi / 2)


@pytest.mark.parametrize("was_there", [True, False])
def test_a_label_is_not_followed_into_another_stream(was_there):
    followed, labelled = following.FollowedPerson(), person(7, label="person 1")
    followed.choose("person 1")
    assert target(followed, result(labelled) if was_there else result())[0] == (
        "seen" if was_there else "lost"
    )
    assert target(followed, result(labelled, stream="new", tenth=1)) == ("lost", None)


def test_peoples_frames_in_a_recording_are_no_part_of_the_robot(tmp_path):
    with writing(tmp_path / "bag") as bag:
        bag.tf("/tf_static", START, "base_link", "laser", Transform(z=0.3))
        for k in range(20):
            bag.tf("/tf", START + k * TENTH, "odom", "base_link", Transform())
            # Two robots that see one person give the frame two parents.
            bag.tf("/tf", START + k * TENTH, ("odom", "other/odom")[k % 2], "person_Ada", Transform(x=k % 2))
            bag.scan(legs_scan(START + k * TENTH, []))
    assert [
        each for each in read(tmp_path / "bag") if isinstance(each, Problem) or getattr(each, "faults", ())
    ] == []


@pytest.mark.parametrize("unreadable", ["zstd", "raw"])
def test_a_form_of_an_image_that_cannot_be_read_gives_way_to_one_that_can(tmp_path, unreadable):
    grey = dressed((9, 90, 9), (4, 5, 6))[..., 0]
    with writing(tmp_path / "bag") as bag:
        bag.image("/cam/image_raw", START, grey, "mono8" if unreadable == "zstd" else "mono12packed")
        if unreadable == "zstd":
            bag.compressed("/cam/image_raw/zstd", START, bytes(99), "zstd")
        else:
            bag.compressed("/cam/image_raw/compressed", START, Image.jpeg(grey).message.file, "jpeg")
    (frame,) = read(tmp_path / "bag", Frame)
    assert frame.sensor == "/cam/image_raw" + "/compressed" * (unreadable == "raw")
