"""A result becomes the ROS messages that docs/reference/ros.md describes."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.bags import START
from whowhere import Identity, Mode, Motion, People, Person, Track
from whowhere_tools.ros import output_messages
from whowhere_tools.ros.convert.codecs import decoded


def result(*people, frame="odom", blind=False):
    return People("robot", "5f3a", Mode.LIVE, START + 5, frame, people, blind, (), None)


def person(number, name=None):
    track = Track(number, True, Motion(1, 2, 0, 1.5, np.diag([0.1, 0.2, 1, 1])), probability=0.75)
    return Person(track, Identity.KNOWN if name else Identity.STRANGER, name, 0.5)


def published(reporter, people):
    return {
        topic: decoded(output_messages.encoded(message), output_messages.TOPICS[topic])
        for topic, message in reporter.messages(people)
    }


def test_each_message_says_who_is_where():
    sent = published(output_messages.Reporter(), result(person(7, "blue"), person(8)))
    known, stranger = sent[output_messages.DETECTIONS].detections
    assert [(each.hypothesis.class_id, each.hypothesis.score) for each in known.results] == [
        ("person", 0.75),
        ("blue", 0.5),
    ]
    assert (known.id, len(stranger.results), known.results[0].pose.covariance[7]) == ("7", 1, 0.2)
    pose = sent[output_messages.POSES].poses[0]
    assert (pose.position.y, pose.orientation.z) == (2, pytest.approx(np.sin(np.pi / 4)))
    assert [each.text for each in sent[output_messages.MARKERS].markers if each.text] == ["blue", "stranger"]
    assert (
        sent[output_messages.MARKERS].markers[0].action == sent[output_messages.MARKERS].markers[0].DELETEALL
    )
    points = np.frombuffer(sent[output_messages.OBSTACLES].data, "<f4").reshape(
        sent[output_messages.OBSTACLES].width, 3
    )
    assert np.hypot(*(points[:, :2] - (1, 2)).T) == pytest.approx(0.25)


def test_the_bridge_keeps_no_name_of_somebody_who_has_left():
    reporter = output_messages.Reporter()
    assert published(reporter, result(person(7, "blue"), person(8)))[output_messages.TRACKED].ids == [
        "blue",
        "anonymous_5f3a_8",
    ]
    sent = published(reporter, result())
    assert (
        sent[output_messages.TRACKED].ids,
        sent[output_messages.KNOWN].ids,
        sent[output_messages.OBSTACLES].width,
    ) == (
        [],
        [],
        0,
    )


def test_blindness_is_never_an_empty_list_and_pixels_are_never_metres():
    assert list(published(output_messages.Reporter(), result(blind=True))) == [output_messages.BLIND]
    assert output_messages.POSES not in published(output_messages.Reporter(), result(frame="image"))


@given(st.lists(st.text("aZ9_ ü/名", min_size=1, max_size=4), min_size=2, max_size=2, unique=True))
def test_identifiers_are_distinct_ros_names(names):
    ids = published(output_messages.Reporter(), result(*map(person, (1, 2), names)))[
        output_messages.TRACKED
    ].ids
    assert len(set(ids)) == 2
    assert all(re.fullmatch("[A-Za-z](_?[A-Za-z0-9])*", each) for each in ids)
