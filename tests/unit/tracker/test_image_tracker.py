"""Tests tracking in pixels, and the use of appearance in pixels and on the floor."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.helpers import TENTH
from whowhere import Box, ImageBoxes, InvalidInputError, Observation
from whowhere.tracker import ImageMotion
from whowhere_services.tracker.config import DEFAULT_CONFIG
from whowhere_services.tracker.filtering.image_tracker import ImageTracker
from whowhere_services.tracker.filtering.multi_sensor_tracker import MultiSensorTracker

RED, BLUE = np.eye(2, 16, dtype="f4")


def box(x):
    return Box(x, 50, x + 40, 170)


def tracked(images):
    """Track images at 10 Hz. Each is a list of boxes, or a dict of the fields of `ImageBoxes`."""
    tracker = ImageTracker(DEFAULT_CONFIG.image_tracker, DEFAULT_CONFIG.filter.appearance, itertools.count(1))
    fields = (each if isinstance(each, dict) else {"boxes": each} for each in images)
    sent = (ImageBoxes(k * TENTH, **each).to_request().boxes for k, each in enumerate(fields))
    return [tracker.step(ImageBoxes.from_proto(message), k / 10) for k, message in enumerate(sent)]


@pytest.mark.parametrize(("scores", "images"), [([0.9], 1), ([0.65], 2), ([], 3), ([0.45], None)])
def test_the_surer_the_boxes_the_sooner_a_track_is_confirmed(scores, images):
    answers = tracked([{"boxes": [box(0)], "scores": scores}] * 20)
    assert next((k + 1 for k, each in enumerate(answers) if each.tracks), None) == images


def test_weak_boxes_keep_a_track_alive_for_a_while_but_not_for_ever():
    answers = tracked({"boxes": [box(0)], "scores": [0.9 if k < 5 else 0.3]} for k in range(40))
    assert [(each.number, each.seen) for each in answers[12].tracks] == [(1, True)]
    assert answers[-1].tracks == ()


@pytest.mark.parametrize(("score", "is_found"), [(0.3, False), (0.6, True)])
def test_a_weak_box_does_not_take_a_track_that_was_lost(score, is_found):
    images = [{"boxes": [box(0)], "scores": [0.9]}] * 5 + [[]] * 8 + [{"boxes": [box(0)], "scores": [score]}]
    assert [each.seen for each in tracked(images)[-1].tracks] == [is_found]


def test_a_followed_box_moves_its_track_but_neither_starts_one_nor_keeps_one_alive():
    start = [{"boxes": [box(0)], "scores": [0.9]}]
    answers = tracked(start + [{"boxes": [], "followed": {1: box(5 * k), 9: box(300)}} for k in range(1, 45)])
    assert [(each.number, each.seen, each.box) for each in answers[3].tracks] == [(1, False, box(15))]
    assert answers[-1].tracks == ()


@pytest.mark.parametrize(("followed_x", "x"), [(8, 2), (35, 0)])
def test_a_found_box_is_averaged_with_the_followed_one_if_they_agree(followed_x, x):
    found = {"boxes": [box(0)], "scores": [0.9]}
    (track,) = tracked([found, found | {"followed": {1: box(followed_x)}}])[-1].tracks
    assert track.box == pytest.approx(box(x))


def test_a_followed_box_is_checked_like_any_other():
    with pytest.raises(InvalidInputError, match="finite"):
        tracked([{"boxes": [], "followed": {1: box(math.nan)}}])


def test_a_hidden_person_gets_their_track_back_and_it_is_improbable_meanwhile():
    answers = tracked([] if 10 <= k < 30 else [box(5 * k)] for k in range(32))
    (hidden,), (back,) = answers[20].tracks, answers[-1].tracks
    assert (hidden.seen, back.number, back.seen) == (False, 1, True)
    assert hidden.probability < 0.2 < 0.9 < back.probability


@pytest.mark.parametrize(("is_told", "matches"), [(True, (1, 2)), (False, (2, 3))])
def test_a_sudden_pan_swaps_no_tracks_if_the_cameras_motion_is_given(is_told, matches):
    still = {"boxes": [box(0), box(100)], "scores": [0.9, 0.9]}
    panned = still | {"boxes": [box(100), box(200)], "camera_motion": ImageMotion(x=100) if is_told else None}
    assert tracked([still] * 10 + [panned])[-1].matches == matches


def test_a_hidden_track_grows_and_moves_with_a_zoom():
    zoomed = {"boxes": [], "camera_motion": ImageMotion(scale=1.5)}
    (track,) = tracked([[box(100)]] * 5 + [zoomed])[-1].tracks
    assert track.box == pytest.approx(tuple(1.5 * edge for edge in box(100)))


def meeting(step):
    """Give two people's distances from where they meet, stand hidden for a second, and turn back."""
    for k in range(45):
        yield None if 15 <= k < 25 else step * (15 - k if k < 15 else k - 22)


@pytest.mark.parametrize(("signatures", "matches"), [([RED, BLUE], (1, 2)), ([], (2, 1))])
def test_appearance_keeps_two_boxes_apart_that_meet_and_turn_back(signatures, matches):
    images = (
        {"boxes": [box(200 - apart), box(200 + apart)], "signatures": signatures} if apart else []
        for apart in meeting(4)
    )
    assert tracked(images)[-1].matches == matches


@pytest.mark.parametrize(("signatures", "matches"), [((RED, BLUE), [1, 2]), ((None, None), [2, 1])])
def test_appearance_keeps_two_people_apart_on_the_floor_who_meet_and_turn_back(signatures, matches):
    tracker = MultiSensorTracker(DEFAULT_CONFIG.filter, itertools.count(1))
    for k, apart in enumerate(meeting(0.08)):
        sides = zip((-apart, apart), signatures, strict=True) if apart else ()
        people = [Observation(3, y, 0.01, 0, 0.01, 0.97, signature) for y, signature in sides]
        found = tracker.step_observations(0, k / 10, people, None)
    assert found == matches


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"scores": [0.5, 0.5]}, "for every box"),
        ({"signatures": [RED, RED]}, "for every box"),
        ({"scores": [math.nan]}, "from 0 to 1"),
        ({"signatures": [RED * 0]}, "not all zero"),
        ({"signatures": [RED * math.nan]}, "finite"),
        ({"signatures": [np.ones(5000)]}, "4096"),
        ({"camera_motion": ImageMotion(scale=0)}, "scale"),
        ({"camera_motion": ImageMotion(x=math.inf)}, "finite"),
    ],
)
def test_an_invalid_field_is_refused_by_name(fields, cause):
    with pytest.raises(InvalidInputError, match=cause):
        tracked([{"boxes": [box(0)], **fields}])


people = st.tuples(st.integers(0, 300), st.floats(0, 1), st.sampled_from([None, RED, BLUE, np.ones(3)]))
motions = st.builds(
    ImageMotion, st.floats(0.5, 2), st.floats(-4, 4), st.floats(-1e5, 1e5), st.floats(-1e5, 1e5)
)


@given(st.lists(st.tuples(st.lists(people, max_size=5), st.none() | motions), max_size=30))
def test_every_match_is_a_seen_track_that_took_no_other_box(images):
    names = "boxes", "scores", "signatures"
    answers = tracked(
        {name: [(box(x), score, look)[k] for x, score, look in found] for k, name in enumerate(names)}
        | {"camera_motion": motion}
        for found, motion in images
    )
    for answer in answers:
        assert sorted(filter(None, answer.matches)) == [each.number for each in answer.tracks if each.seen]
        assert all(np.isfinite(each.box).all() and 0 <= each.probability <= 1 for each in answer.tracks)
