"""The gateway's logic that needs no services."""

import asyncio

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import TENTH
from whowhere import Box, Candidate, Identification, Identity, Intrinsics, Pose, Track, Transform
from whowhere_services.gateway.belief import Beliefs
from whowhere_services.gateway.mailbox import Mailbox
from whowhere_services.gateway.poses import PoseHistory
from whowhere_services.gateway.timeline import Timeline
from whowhere_services.gateway.views import Camera, views_of_boxes

LENS = Intrinsics(640, 480, 400, 400, 320, 240)
CAMERA = Camera("odom", Transform(), Transform.level_camera(0, 0, 1), LENS)


def driving(*tenths):
    history = PoseHistory()
    for k in tenths:
        history.add(Pose(k * TENTH, Transform.planar(k / 10, 0, k / 20)))
    return history


@pytest.mark.parametrize("seconds", [0.0, 0.05, 0.2, 0.33, 0.55])
def test_the_pose_is_interpolated_between_poses_in_any_order_and_a_little_beyond(seconds):
    base = driving(0, 4, 2).at(round(seconds * 1e9)).base
    assert (base.x, base.yaw) == pytest.approx((seconds, seconds / 2))


@pytest.mark.parametrize("seconds", [-0.6, 1.5, 4.6])
def test_there_is_no_pose_far_from_every_pose(seconds):
    assert driving(0, 1, 39, 40).at(round(seconds * 1e9)) is None


def test_old_poses_are_forgotten():
    assert driving(*range(200)).at(0) is None


@given(st.lists(st.integers(0, 9), min_size=1, max_size=80))
def test_readings_up_to_a_second_late_run_in_stamp_order_and_none_is_lost(lateness):
    stamps = [(k - late) * TENTH for k, late in enumerate(lateness)]
    timeline = Timeline()
    moments = [moment for stamp in stamps for moment in timeline.add(Pose(stamp, Transform()))]
    moments += timeline.drain()
    assert [pose.stamp_ns for moment in moments for pose in moment] == sorted(stamps)
    assert len(moments) == len(set(stamps))


def test_stamps_that_never_advance_do_not_pile_up():
    timeline = Timeline()
    assert sum(len(moment) for _ in range(6000) for moment in timeline.add(Pose(0, Transform()))) > 1000


def test_the_box_is_a_pinhole_picture_of_a_standing_person():
    (view,) = CAMERA.views([(4, 0)])
    assert view.box == pytest.approx((320 - 27.5, 240 - 80, 320 + 27.5, 240 + 100))
    assert view.visible == 1


def test_people_behind_beside_or_on_the_camera_have_no_view():
    assert CAMERA.views([(-3, 0), (0.5, 3), (0, 0)]) == [None] * 3


def test_a_hidden_or_cut_off_person_is_not_clear():
    views = CAMERA.views([(5, 0), (2.5, 0), (3, 2.45), (5, -2)])
    assert [view.is_clear for view in views] == [False, True, False, True]
    near, behind, at_the_edge = Box(100, 100, 150, 250), Box(110, 90, 150, 200), Box(400, 300, 500, 480)
    views = views_of_boxes([near, behind, at_the_edge], 640, 480)
    assert [view.is_clear for view in views] == [True, False, False]


def test_a_crop_is_upright_and_not_mirrored_when_the_camera_is_upside_down():
    frame = np.zeros((480, 640, 3), "u1")
    frame[:240, :320] = 255
    rolled = Camera("odom", Transform(), CAMERA.mount @ Transform(qz=1, qw=0), LENS)
    crop = CAMERA.views([(4, 0)])[0].crop(frame).rgb()
    assert (crop[10, 5, 0], crop[10, -5, 0], crop[-10, 5, 0]) == (255, 0, 0)
    assert (
        np.abs(rolled.views([(4, 0)])[0].crop(frame[::-1, ::-1].copy()).rgb() - crop.astype(int)).mean() < 1
    )


def believed(beliefs, *numbers):
    return [
        (person.identity, person.name) for person in beliefs.name(Track(number, True) for number in numbers)
    ]


def vote(beliefs, track, name, times, score=0.1):
    for _ in range(times):
        beliefs.vote(track, 0, Identification(name, (Candidate("green", score),)), 1.0)


def test_one_crop_decides_nothing_and_a_few_do():
    beliefs = Beliefs()
    vote(beliefs, 1, "green", 1)
    vote(beliefs, 2, "blue", 3)
    vote(beliefs, 3, None, 8)
    assert believed(beliefs, 1, 2, 3) == [
        (Identity.UNDECIDED, None),
        (Identity.KNOWN, "blue"),
        (Identity.STRANGER, None),
    ]


def test_near_misses_do_not_make_a_stranger():
    beliefs = Beliefs()
    vote(beliefs, 1, None, 50, score=0.45)
    assert believed(beliefs, 1) == [(Identity.UNDECIDED, None)]


def test_a_name_is_revised_and_is_never_on_two_tracks():
    beliefs = Beliefs()
    vote(beliefs, 1, "green", 100)
    vote(beliefs, 2, "green", 4)
    assert believed(beliefs, 1, 2) == [(Identity.KNOWN, "green"), (Identity.UNDECIDED, None)]
    vote(beliefs, 1, "blue", 12)
    assert believed(beliefs, 1, 2) == [(Identity.KNOWN, "blue"), (Identity.KNOWN, "green")]


def test_a_full_mailbox_keeps_the_newest():
    async def read():
        mailbox = Mailbox(2, "test", "full")
        for item in range(5):
            mailbox.put(item)
        mailbox.close()
        return [item async for item in mailbox]

    assert asyncio.run(read()) == [3, 4]
