"""Tests the poses, the order of readings, the camera model and the pairing of frames."""

import math
from itertools import chain, zip_longest

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.helpers import TENTH
from whowhere import Box, Detection, Frame, Intrinsics, Pose, Position, Transform
from whowhere_services.common.camera_model import CameraModel
from whowhere_services.common.frame_synchronizer import FrameSynchronizer
from whowhere_services.common.person_view import views_of_boxes
from whowhere_services.common.pose_history import PoseHistory
from whowhere_services.common.reorder_buffer import ReorderBuffer

LENS = Intrinsics(640, 480, 400, 400, 320, 240)
CAMERA = CameraModel("odom", Transform(), Transform.level_camera(0, 0, 1), LENS)


def driving(*tenths):
    history = PoseHistory()
    for k in tenths:
        history.add(Pose(k * TENTH, Transform.planar(k / 10, 0, k / 20)))
    return history


@pytest.mark.parametrize("seconds", [0.0, 0.05, 0.2, 0.33, 0.55])
def test_the_pose_is_interpolated_between_poses_in_any_order_and_a_little_beyond(seconds):
    base = driving(0, 4, 2).at(round(seconds * 1e9)).base
    assert (base.x, base.yaw) == pytest.approx((seconds, seconds / 2))


@pytest.mark.parametrize("seconds", [-2.1, 6.1])
def test_there_is_no_pose_for_a_stamp_on_another_clock(seconds):
    assert driving(0, 1, 39, 40).at(round(seconds * 1e9)) is None


def test_after_the_last_pose_the_robot_goes_on_for_half_a_second_and_is_then_held():
    history = driving(0, 1, 2)
    assert [history.at(k * TENTH).base.x for k in (5, 7, 90)] == pytest.approx([0.5, 0.7, 0.7])


def test_old_poses_are_forgotten():
    assert driving(*range(200)).at(0) is None


@given(st.lists(st.integers(0, 9), min_size=1, max_size=80))
def test_readings_up_to_a_second_late_run_in_stamp_order_and_none_is_lost(lateness):
    stamps = [(k - late) * TENTH for k, late in enumerate(lateness)]
    buffer = ReorderBuffer()
    moments = [moment for stamp in stamps for moment in buffer.add(Pose(stamp, Transform()))]
    moments += buffer.drain()
    assert [pose.stamp_ns for moment in moments for pose in moment] == sorted(stamps)
    assert len(moments) == len(set(stamps))


def test_stamps_that_never_advance_do_not_pile_up():
    buffer = ReorderBuffer()
    assert sum(len(moment) for _ in range(6000) for moment in buffer.add(Pose(0, Transform()))) > 1000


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
    rolled = CameraModel("odom", Transform(), CAMERA.mount @ Transform(qz=1, qw=0), LENS)
    crop = CAMERA.views([(4, 0)])[0].crop(frame)
    assert (crop[10, 5, 0], crop[10, -5, 0], crop[-10, 5, 0]) == (255, 0, 0)
    assert np.abs(rolled.views([(4, 0)])[0].crop(frame[::-1, ::-1].copy()) - crop.astype(int)).mean() < 1


def test_a_blurred_small_or_hidden_view_counts_for_less():
    frame = np.random.default_rng(0).integers(0, 255, (60, 80, 3), "u1").repeat(8, 0).repeat(8, 1)

    def quality(*boxes, pixels=frame):
        view = views_of_boxes(boxes, 640, 480)[0]
        return view.quality(view.crop(pixels))

    whole = Box(100, 100, 180, 300)
    assert quality(whole) == 1
    assert quality(whole, pixels=cv2.GaussianBlur(frame, (0, 0), 12)) < 0.7
    assert quality(Box(100, 100, 112, 130)) < 0.5
    assert quality(whole, Box(130, 120, 220, 340)) < 0.5
    assert quality(Box(100, 380, 180, 480)) < 0.5


TILTED = Transform(z=2.3) @ Transform(qy=math.sin(0.2), qw=math.cos(0.2)) @ Transform.level_camera(0, 0, 0)


@pytest.mark.parametrize("mount", [CAMERA.mount, Transform.level_camera(0.2, 0, 0.3), TILTED])
@pytest.mark.parametrize("place", [(2, 0.3), (4, -1), (7, 2)])
def test_a_box_alone_places_a_person_within_its_stated_error(mount, place):
    base = Transform.planar(5, -2, 1.0)
    camera, (x, y, _) = CameraModel("odom", base, mount, LENS), base.apply(np.array(place, float))
    found = camera.observation(Detection(camera.views([(x, y)])[0].box, 0.9))
    error = np.array([found.x - x, found.y - y])
    assert error @ np.linalg.solve([[found.xx, found.xy], [found.xy, found.yy]], error) < 6
    assert np.hypot(*error) < 0.2 * place[0]


def test_depth_places_a_person_in_the_frame_of_the_tracks():
    camera = CameraModel("odom", Transform.planar(1, 0, math.pi / 2), CAMERA.mount, LENS)
    found = camera.observation(Detection(Box(0, 0, 9, 9), 0.8, Position(3, 0, 1, deviation=0.5)))
    assert (found.x, found.y, found.yy, found.probability) == pytest.approx((1, 3, 0.25, 0.8))
    assert found.xx < 0.02


def test_a_camera_covers_only_the_floor_on_which_it_would_see_a_person_well():
    level, tilted = CAMERA.coverage(), CameraModel("odom", Transform(), TILTED, LENS).coverage()
    assert 0.5 < level.half_angle < math.atan(320 / 400)
    assert 0.8 < level.near < tilted.near < 2.5 < 6 < level.far < 11
    assert CameraModel("odom", Transform(), Transform.level_camera(0, 0, 0), LENS).coverage() is None


def synchronized(**stamps):
    """The frames arrive in turn, the first of each camera, then the second."""
    synchronizer, pixel = FrameSynchronizer(), np.zeros((1, 1), "u1")
    frames = {name: [getattr(Frame, name)(k * TENTH, pixel) for k in own] for name, own in stamps.items()}
    for frame in filter(None, chain.from_iterable(zip_longest(*frames.values()))):
        synchronizer.add(frame)
    return synchronizer, *frames.values()


def test_a_frame_is_paired_with_the_nearest_of_each_other_camera():
    synchronizer, color, depth, thermal = synchronized(color=[5, 9], depth=[3, 5, 6], thermal=[0, 7])
    assert synchronizer.matching_frames(color[0]) == [depth[1], thermal[1]]
    assert synchronizer.matching_frames(color[1]) == [thermal[1]]


def test_depth_is_primary_once_colour_has_stopped_but_not_because_its_clock_differs():
    synchronizer, _, depth = synchronized(color=range(5), depth=range(20))
    assert [synchronizer.is_primary(depth[k]) for k in (2, 10, 19)] == [False, False, True]
    synchronizer, _, depth = synchronized(color=range(20), depth=range(600, 620))
    assert not synchronizer.is_primary(depth[-1])
    assert "60.0 s after those of color" in synchronizer.clock_fault(depth[-1]).text
