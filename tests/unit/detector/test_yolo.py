"""Tests that each form of YOLO output is decoded, and that other networks are refused."""

import math

import numpy as np
import pytest

from support.yolo_files import RED, YOLO_FORMS, padded, yolo_file, yolox_file
from whowhere import (
    InvalidInputError,
)
from whowhere_services.detector.networks.yolo import Yolo
from whowhere_services.runtime.models.registry import OnnxRuntime


@pytest.mark.parametrize("form", YOLO_FORMS)
def test_each_yolo_form_gives_boxes_in_the_images_own_pixels(form):
    session = OnnxRuntime().open(yolo_file(YOLO_FORMS[form]).SerializeToString())
    found = Yolo(session).find(RED)
    assert found.boxes.tolist() == [pytest.approx([160, 120, 240, 360])]
    assert found.logits.tolist() == [pytest.approx(math.log(9))]
    assert Yolo(session, person_class=1).find(RED).boxes.tolist() == [pytest.approx([460, 200, 540, 280])]


def opened(network, **options):
    return Yolo(OnnxRuntime().open(network.SerializeToString()), **options)


@pytest.mark.parametrize(("height", "width"), [(320, 320), (256, 320), (160, 160)])
@pytest.mark.parametrize("stride", [8, 16, 32])
@pytest.mark.parametrize("classes", [1, 80])
def test_yolox_cells_are_decoded_on_each_grid(height, width, stride, classes):
    counts = {each: (height // each) * (width // each) for each in (8, 16, 32)}
    output = np.zeros((sum(counts.values()), 5 + classes))
    # The person's middle is at (100, 60) in the input, and their box is 40 by 80 pixels.
    (column, right), (row, down) = divmod(100 / stride, 1), divmod(60 / stride, 1)
    index = sum(count for each, count in counts.items() if each < stride) + row * width // stride + column
    output[int(index), :6] = right, down, math.log(40 / stride), math.log(80 / stride), 0.9, 0.5
    found = opened(yolox_file(output, (1, 3, height, width))).find(RED)
    assert (found.boxes * width / 640).tolist() == [pytest.approx([80, 20, 120, 100], abs=1e-3)]
    assert found.logits.tolist() == [pytest.approx(math.log(0.45 / 0.55), abs=1e-5)]


ROW_PER_CELL = padded([(100, 160, 40, 120, 1, 0.9, 0)], 2100)


def test_a_yolox_that_decodes_its_boxes_is_given_bgr_at_the_top_left():
    assert opened(yolox_file(ROW_PER_CELL)).find(RED).boxes.tolist() == [pytest.approx([160, 200, 240, 440])]


def test_a_model_whose_objectness_is_always_one_is_given_centred_rgb():
    objectness = np.eye(7)[4]
    found = opened(yolo_file(ROW_PER_CELL * (1 - objectness), constant=objectness)).find(RED)
    assert found.boxes.tolist() == [pytest.approx([160, 120, 240, 360])]


def test_the_user_can_name_the_input_of_a_model_that_is_taken_for_another():
    found = opened(yolo_file(ROW_PER_CELL), input_form="rgb").find(RED)
    assert found.boxes.tolist() == [pytest.approx([160, 120, 240, 360])]
    found = opened(yolox_file(YOLO_FORMS["v5"]), input_form="bgr").find(RED)
    assert found.boxes.tolist() == [pytest.approx([160, 200, 240, 440])]


@pytest.mark.parametrize(
    ("network", "cause"),
    [
        (yolo_file(np.zeros(1000)), "three axes"),
        (yolo_file(YOLO_FORMS["v8"], (1, 320, 320, 3)), "1 x 3 x rows x columns"),
        (yolo_file(np.zeros((4, 2100))), "no class 0"),
    ],
)
def test_a_network_of_another_form_is_refused(network, cause):
    with pytest.raises(InvalidInputError, match=cause):
        opened(network)


@pytest.mark.parametrize(
    "output",
    [
        # RT-DETR gives shares of the image, for 300 queries.
        np.tile([0.4, 0.5, 0.1, 0.4, *[0.01] * 80], (300, 1)),
        np.tile([0.4, 0.5, 0.1, 0.4, 0.9, 0], (300, 1)),
        # These rows are like YOLOX's, but its grids have 2,100 cells.
        np.tile([0.3, -0.2, 1.5, 2.5, 0.9, *[0.01] * 80], (2125, 1)),
    ],
)
def test_a_detector_whose_boxes_are_not_in_pixels_is_refused(output):
    with pytest.raises(InvalidInputError, match="boxes are not in pixels"):
        opened(yolo_file(output))
