"""Somebody with no label who stands in front of a labelled person is not enrolled as them."""

import numpy as np
import pytest

from whowhere import Box, Calibration, Detection, Detections, Frame, Pose, SensorKind, Transform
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


def test_somebody_who_is_always_hidden_is_not_enrolled():
    assert enrolled([(3.2, 0.0)] * 3, finds_ann=True) == ([], 3)
