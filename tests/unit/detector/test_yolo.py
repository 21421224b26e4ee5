"""Tests that each form of YOLO output is decoded, and that other networks are refused."""

import math

import numpy as np
import pytest

from support.yolo_files import RED, YOLO_FORMS, yolo_file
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
        Yolo(OnnxRuntime().open(network.SerializeToString()))


@pytest.mark.parametrize(
    "output",
    [
        # RT-DETR gives shares of the image, for 300 queries.
        np.tile([0.4, 0.5, 0.1, 0.4, *[0.01] * 80], (300, 1)),
        np.tile([0.4, 0.5, 0.1, 0.4, 0.9, 0], (300, 1)),
        # YOLOX gives offsets from each cell, and the logarithms of sizes.
        np.tile([0.3, -0.2, 1.5, 2.5, 0.9, *[0.01] * 80], (2100, 1)),
    ],
)
def test_a_detector_whose_boxes_are_not_in_pixels_is_refused(output):
    with pytest.raises(InvalidInputError, match="boxes are not in pixels"):
        Yolo(OnnxRuntime().open(yolo_file(output).SerializeToString()))
