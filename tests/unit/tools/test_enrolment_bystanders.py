"""Somebody with no label who stands in front of a labelled person is not enrolled as them."""

import numpy as np
import pytest

from whowhere import (
    Box,
    Calibration,
    Detection,
    Detections,
    Frame,
    InvalidInputError,
    Pose,
    SensorKind,
    Transform,
)
from whowhere_tools.gallery.enrolment import crops_by_person
from whowhere_tools.gallery.labels import Label
from whowhere_tools.simulator.sensors import CAMERA_MOUNT, COLOR

GREEN, RED = (40, 170, 70), (200, 40, 40)
ANN = 4.0, 0.0


def box_at(x, y):
    """Return the box of a person 1.72 m tall and 0.5 m wide, seen by a level camera 1 m above the floor."""
    return Box(320 - 400 * (y + 0.25) / x, 240 - 400 * 0.72 / x, 320 - 400 * (y - 0.25) / x, 240 + 400 / x)


def enrolled(bystanders, *, finds_ann):
    """Film Ann with a bystander at each place in turn. Return her crops, and how often she was hidden."""
    readings, labels, answers = [Calibration("color", SensorKind.COLOR, CAMERA_MOUNT, COLOR)], [], []
    rng = np.random.default_rng(0)
    for number, place in enumerate(bystanders, 1):
        pixels, boxes = np.full((480, 640, 3), 130.0), [box_at(*ANN), box_at(*place)]
        for box, colour in zip(boxes, (GREEN, RED), strict=True):
            pixels[int(box.y0) : int(box.y1), int(box.x0) : int(box.x1)] = colour
        rgb = (pixels + rng.normal(0, 12, (480, 640, 1))).clip(0, 255).astype("u1")
        readings += [Pose(number * 10**9, Transform()), Frame.color(number * 10**9, rgb)]
        labels.append(Label(number * 10**9, "ann", *ANN))
        is_seen = finds_ann and boxes[0].intersection(boxes[1]).area < 0.7 * boxes[0].area
        answers.append(Detections(True, tuple(Detection(box, 0.9) for box in boxes[not is_seen :])))
    hidden = []
    crops = crops_by_person(readings, labels, pytest.fail, lambda _: answers.pop(0), hidden.append)
    return [crop.rgb().astype(int) for crop in crops["ann"]], len(hidden)


@pytest.mark.parametrize("finds_ann", [True, False])
@pytest.mark.parametrize("in_front", [(3.2, 0.0), (2.5, 0.1), (3.0, 0.3)])
def test_a_frame_is_left_out_while_a_bystander_hides_the_person(in_front, finds_ann):
    crops, hidden = enrolled([(3.0, 1.5), in_front, (3.0, -1.5)], finds_ann=finds_ann)
    assert (len(crops) >= 2, hidden) == (True, 1)
    assert max(np.mean(crop[..., 0] - crop[..., 1] > 100) for crop in crops) <= 0.1


def crops_of_ann(box, *, frames=1, labelled=(1,)):
    """Film Ann at 5 Hz, with a detector that always finds this box. Any reported problem fails the test."""
    rgb = np.random.default_rng(0).integers(60, 200, (480, 640, 3), np.uint8)
    readings = [Calibration("color", SensorKind.COLOR, CAMERA_MOUNT, COLOR)]
    for number in range(1, frames + 1):
        stamp_ns = number * 200_000_000
        readings += [Pose(stamp_ns, Transform()), Frame.color(stamp_ns, np.roll(rgb, number, axis=1))]
    labels = [Label(number * 200_000_000, "ann", *ANN) for number in labelled]
    found = Detections(True, (Detection(box, 0.9),))
    return [crop.rgb() for crop in crops_by_person(readings, labels, pytest.fail, lambda _: found)["ann"]]


@pytest.mark.parametrize(("shift_px", "is_hers"), [(0, True), (25, False)])
def test_a_person_seen_from_the_side_gets_their_narrow_box(shift_px, is_hers):
    front = box_at(*ANN)
    side = Box(307 + shift_px, front.y0, 333 + shift_px, front.y1)
    # Without a detected box of her own, a frame gives three crops that are cut by the label alone.
    assert len(crops_of_ann(side)) == (1 if is_hers else 3)


def test_a_gap_in_the_labels_is_no_fault_of_the_camera():
    assert len(crops_of_ann(box_at(*ANN), frames=40, labelled=[*range(1, 11), 39, 40])) == 12


def crops_of_companions(yaw, labelled):
    """Film two people who walk side by side, with a camera whose stated mount is turned by `yaw` radians."""
    rgb = np.random.default_rng(0).integers(60, 200, (480, 640, 3), np.uint8)
    mount = Transform.planar(0, 0, yaw) @ CAMERA_MOUNT
    readings, labels, answers = [Calibration("color", SensorKind.COLOR, mount, COLOR)], [], []
    for number in range(1, 16):
        stamp_ns, x = number * 200_000_000, 5.5 - 0.15 * number
        places = {"ann": (x, 0.1 * x), "bob": (x, -0.1 * x)}
        readings += [Pose(stamp_ns, Transform()), Frame.color(stamp_ns, np.roll(rgb, number, axis=1))]
        labels += [Label(stamp_ns, name, *places[name]) for name in labelled]
        answers.append(Detections(True, tuple(Detection(box_at(*each), 0.9) for each in places.values())))
    return crops_by_person(readings, labels, pytest.fail, lambda _: answers.pop(0))


def test_a_wrong_mount_that_puts_one_label_on_the_other_person_is_refused():
    with pytest.raises(InvalidInputError, match=r"'color' sees people elsewhere .* `whowhere calibrate`"):
        crops_of_companions(0.2, ["ann", "bob"])


@pytest.mark.parametrize("labelled", [["ann", "bob"], ["ann"]])
def test_a_right_mount_is_accepted_even_if_a_companion_has_no_label(labelled):
    assert [len(each) for each in crops_of_companions(0, labelled).values()] == [15] * len(labelled)


def test_somebody_who_is_always_hidden_is_not_enrolled():
    assert enrolled([(3.2, 0.0)] * 3, finds_ann=True) == ([], 3)
