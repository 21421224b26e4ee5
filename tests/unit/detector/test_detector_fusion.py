"""Tests the depth check and the fusion, with each camera's boxes given and no network."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from whowhere import Calibration, Intrinsics, Transform
from whowhere.readings import CAMERAS
from whowhere_services.detector.boxes import ScoredBoxes, pairwise_iou, weighted_nms
from whowhere_services.detector.fusion import box_fusion
from whowhere_services.detector.fusion.camera_group import camera_images
from whowhere_tools.simulator import sensors
from whowhere_tools.simulator.figures import CAST, body
from whowhere_tools.simulator.raycast import Solid

COLOR, DEPTH, THERMAL = CAMERAS
LENS = sensors.DEPTH
WALL = Solid(4.5, 0, 0.1, 30, 0, 2.7, (200, 200, 200))
TEXTURE = np.random.default_rng(0).integers(0, 256, (24, 32, 3), np.uint8).repeat(10, 0).repeat(10, 1)
HEAT = np.random.default_rng(0).normal(20, 1, (24, 32)).astype("f4")
CALIBRATIONS = [Calibration(str(kind), kind, sensors.CAMERA_MOUNT, LENS) for kind in (COLOR, DEPTH)]


def person(x, y, index=0, scale=1.0):
    parts = body(CAST[index], 0, 0)
    sized = [Solid(*(scale * value for value in part[:6]), part.color, round=True) for part in parts]
    return [part.placed(x, y, math.pi)._replace(person=index) for part in sized]


def seen(solids, robot=None, lens=LENS):
    """Return the rendered depth in metres, and each person's box."""
    picture = sensors.render([WALL, *solids], robot or Transform(), lens)
    owners = np.array([-1, *(solid.person for solid in solids), -1, -1]).take(picture.solid)
    places = [np.nonzero(owners == index) for index in range(owners.max() + 1)]
    return picture.depth, [(u.min(), v.min(), u.max() + 1, v.max() + 1) for v, u in places]


def fused(images, calibrations=(), **found):
    """Fuse the given boxes. `found` holds each camera's pairs of a box and a logit, by the camera's kind."""

    def find(kind, _):
        pairs = found.get(str(kind), [])
        return ScoredBoxes(
            np.reshape([box for box, _ in pairs], (-1, 4)), np.array([logit for _, logit in pairs])
        )

    return box_fusion.detect(camera_images(images, calibrations), find)


def placed(depth, boxes, calibrations=CALIBRATIONS):
    """Return the x and y, or None, of each person that these colour boxes give."""
    found = fused(
        {COLOR: TEXTURE, DEPTH: depth}, calibrations, color=[(box, 3 - k / 10) for k, box in enumerate(boxes)]
    )
    return [each.position and each.position[:2] for each in found.people]


@given(st.floats(1.2, 4), st.floats(-0.5, 0.5), st.booleans())
def test_a_box_gets_the_place_of_its_body(x, bearing, in_millimetres):
    depth, boxes = seen(person(x, x * bearing))
    (place,) = placed((1000 * depth).astype("u2") if in_millimetres else depth, boxes)
    assert math.dist(place, (x, x * bearing)) < 0.12


@pytest.mark.parametrize("aside", [0.3, 0.4, 0.5])
def test_somebody_half_hidden_is_not_placed_at_the_one_in_front(aside):
    depth, boxes = seen(person(3.2, aside, 0) + person(2, 0, 1))
    behind, in_front = placed(depth, boxes)
    assert math.dist(behind, (3.2, aside)) < 0.25
    assert math.dist(in_front, (2, 0)) < 0.12


def test_two_boxes_on_one_body_are_one_person():
    depth, ((x0, y0, x1, y1),) = seen(person(2.5, 0))
    assert len(placed(depth, [(x0, y0, x1, y1), (x0, y0, x1, (y0 + y1) / 2)])) == 1


def test_a_crowd_seen_from_above_is_placed():
    rng, errors = np.random.default_rng(0), []
    lens, raised = Intrinsics(320, 240, 200, 200, 160, 20), Transform(z=1.35)
    calibrations = [Calibration("depth", DEPTH, raised @ sensors.CAMERA_MOUNT, lens)]
    for _ in range(10):
        places = np.array([(x, y) for x in (2.3, 3.1, 3.9) for y in (-0.4, 0.4)]) + rng.uniform(
            -0.17, 0.17, (6, 2)
        )
        depth, boxes = seen(
            [part for k, place in enumerate(places) for part in person(*place, k)], raised, lens
        )
        found = np.array([each for each in placed(depth, boxes, calibrations) if each])
        errors += np.linalg.norm(places[:, None] - found, axis=-1).min(axis=1).tolist()
    assert np.mean(np.less(errors, 0.25)) >= 0.95


def test_a_desk_in_front_does_not_take_the_place():
    depth, _ = seen([*person(3.5, 0), Solid(2, 0, 0.5, 2, 0, 1.0, (0, 0, 0))])
    _, whole = seen(person(3.5, 0))
    assert placed(depth, whole) == [pytest.approx((3.5, 0), abs=0.15)]


def test_unregistered_depth_is_carried_over_by_the_calibrations():
    beside, lens = Transform.planar(0, -0.3, 0.25), Intrinsics(212, 160, 150, 150, 100, 85)
    depth, (own,) = seen(person(2.5, 0.2), beside, lens)
    _, (box,) = seen(person(2.5, 0.2))
    calibrations = [CALIBRATIONS[0], Calibration("depth", DEPTH, beside @ sensors.CAMERA_MOUNT, lens)]
    (found,) = fused({COLOR: TEXTURE, DEPTH: depth}, calibrations, color=[(box, 1)], depth=[(own, 1)]).people
    assert found.position[:2] == pytest.approx((2.5, 0.2), abs=0.12)
    assert found.evidence.depth > 0


def test_a_place_is_in_the_optical_frame_without_a_mount_and_absent_without_a_lens():
    depth, boxes = seen(person(3, 1))
    (found,) = fused({DEPTH: depth}, [Calibration("d", DEPTH, None, LENS)], depth=[(boxes[0], 3)]).people
    assert (found.position.x, found.position.z) == pytest.approx((-1, 3), abs=0.12)
    assert placed(depth, boxes, ()) == [None]


def test_a_base_frame_at_the_camera_is_not_taken_for_the_floor():
    depth, boxes = seen([part for part in person(2, 0) if part.top < 1])
    calibrations = [Calibration("depth", DEPTH, Transform.level_camera(0, 0, 0), LENS)]
    assert placed(depth, boxes, calibrations) == [pytest.approx((2, 0), abs=0.15)]


@pytest.mark.parametrize("turn", [0, 0.6])
def test_a_poster_is_nobody_unless_it_is_warm(turn):
    depth, _ = seen([Solid(2.5, 0, 0.05, 3, 0, 2.7, (0, 0, 0), yaw=turn)])
    images, box = {COLOR: TEXTURE, DEPTH: depth}, (135, 60, 185, 195)
    assert not fused(images, CALIBRATIONS, color=[(box, 9)]).present
    assert fused(images | {THERMAL: HEAT}, color=[(box, 9)], thermal=[(np.divide(box, 10), 3)]).present


def test_a_doll_is_nobody_and_a_child_is_somebody():
    for scale, x, is_somebody in ((0.2, 2.2, False), (0.5, 2.2, True)):
        depth, (box,) = seen(person(x, 0, scale=scale), Transform(z=-0.7))
        calibrations = [Calibration("depth", DEPTH, None, LENS)]
        assert fused({COLOR: TEXTURE, DEPTH: depth}, calibrations, color=[(box, 3)]).present == is_somebody


def test_somebody_who_gives_no_depth_readings_is_not_refuted():
    depth, (box,) = seen(person(1.2, 0))
    (found,) = fused({COLOR: TEXTURE, DEPTH: depth * (depth > 1.5)}, CALIBRATIONS, color=[(box, 2)]).people
    assert found.score > 0.85
    assert found.position is None


@given(st.fixed_dictionaries({}, optional=dict.fromkeys(["color", "depth", "thermal"], st.floats(-4, 8))))
def test_the_parts_add_up_and_a_sure_sensor_cannot_be_vetoed(logits):
    depth, (box,) = seen(person(2.5, 0))
    images = {COLOR: TEXTURE, DEPTH: depth, THERMAL: HEAT.repeat(10, 0).repeat(10, 1)}
    found = fused(images, **{sensor: [(box, logit)] for sensor, logit in logits.items()})
    assert found.score == pytest.approx(1 / (1 + math.exp(-sum(found.evidence.parts().values()))))
    assert found.count == found.present
    assert found.present or max(logits.values(), default=0) < 3
    if "color" in logits:
        assert found.score >= fused({COLOR: TEXTURE}, color=[(box, logits["color"])]).score - 1e-9


def test_a_narrow_thermopile_has_no_say_outside_its_view():
    calibrations = [
        CALIBRATIONS[0],
        Calibration("thermal", THERMAL, None, Intrinsics(32, 24, 60, 60, 16, 12)),
    ]
    middle, edge = fused(
        {COLOR: TEXTURE, THERMAL: HEAT},
        calibrations,
        color=[((140, 20, 180, 220), 1), ((5, 20, 45, 220), 1)],
        thermal=[((10, 0, 22, 24), 1)],
    ).people
    assert middle.evidence.thermal > 0
    assert edge.evidence.thermal is None


@given(st.lists(st.tuples(*[st.floats(-50, 150)] * 4, st.floats(-6, 6)), max_size=30))
def test_weighted_nms_keeps_the_best_box_and_clips_to_the_image(rows):
    rows = np.reshape(rows, (-1, 5))
    found = weighted_nms(
        ScoredBoxes(np.vstack([rows[:, :4], (10, 10, 50, 90)]), np.append(rows[:, 4], 7)), 100, 100
    )
    assert list(found.logits) == sorted(found.logits, reverse=True)
    assert found.logits[0] == 7
    assert pairwise_iou(found.boxes[:1], np.array([(10.0, 10, 50, 90)])) > 0.65
    assert ((found.boxes >= 0) & (found.boxes <= 100 + 1e-9)).all()
