"""Tests the default detector and the multiclassifier's wrapper, with stand-ins for the networks."""

import numpy as np
import pytest

from whowhere import InvalidInputError, SensorKind, UnavailableError
from whowhere.detector import request
from whowhere_services.detector.baselines.multiclassifier.classifiers import QuadraticClassifier
from whowhere_services.detector.baselines.multiclassifier.detector import MulticlassifierDetector
from whowhere_services.detector.baselines.multiclassifier.framing import Framing
from whowhere_services.detector.baselines.multiclassifier.model import Choice, Multiclassifier, Node
from whowhere_services.detector.boxes import ScoredBoxes
from whowhere_services.detector.detector import Detector
from whowhere_services.detector.service import answer

COLOR = np.random.default_rng(0).integers(0, 256, (48, 64, 3), "u1")
HEAT = np.random.default_rng(0).normal(20, 1, (48, 64)).astype("f4")
LEFT, RIGHT = (2, 4, 20, 44), (40, 4, 58, 44)


class FixedNetwork:
    """Finds the same boxes in every image, and notes which kinds of image it was given."""

    def __init__(self, *boxes):
        self.found = ScoredBoxes(np.reshape(boxes, (-1, 4)).astype(float), np.full(len(boxes), 3.0))
        self.kinds = []

    def find(self, kind, pixels, color_factor=1.0):
        self.kinds.append(kind)
        self.color_factor = color_factor
        return self.found


class FixedYolo(FixedNetwork):
    def find(self, pixels):
        return super().find(SensorKind.COLOR, pixels)


def missing_network():
    raise UnavailableError("the model is missing")


def finding(*boxes):
    return Detector(lambda: FixedNetwork(*boxes), 81_920)


def always_saying(present, cue, wrapped):
    """Wrap a detector in a model that gives one answer to every image of its cue."""
    classifier = QuadraticClassifier(np.zeros(768), np.zeros(768), np.array([1.0 if present else -1.0]))
    root = Node(Choice(cue, "original", "SVM"), classifier, {})
    return MulticlassifierDetector(Multiclassifier(Framing(thermal_element="float32"), (root,)), wrapped)


def test_a_yolo_model_replaces_the_network_for_colour_only():
    network = FixedNetwork(RIGHT)
    detector = Detector(lambda: network, 81_920, FixedYolo(LEFT))
    found = answer(detector, request(COLOR, thermal=HEAT))
    assert sorted(person.box for person in found.people) == [pytest.approx(LEFT), pytest.approx(RIGHT)]
    assert network.kinds == [SensorKind.THERMAL]


@pytest.mark.parametrize(("high_resolution", "factor"), [(False, 1), (True, 1.5)])
def test_high_resolution_gives_the_network_more_pixels(high_resolution, factor):
    network = FixedNetwork(RIGHT)
    answer(Detector(lambda: network, 81_920), request(COLOR, high_resolution=high_resolution))
    assert network.color_factor == factor


def test_only_the_default_network_lets_a_large_jpeg_be_decoded_smaller():
    assert finding().enough_color_pixels == 81_920
    assert Detector(missing_network, 81_920, FixedYolo()).enough_color_pixels is None
    assert always_saying(True, "color", finding()).enough_color_pixels is None


def test_a_missing_network_fails_the_check_unless_another_model_can_answer():
    default = Detector(missing_network, 81_920)
    with pytest.raises(UnavailableError, match="missing"):
        default.check()
    for detector in (
        Detector(missing_network, 81_920, FixedYolo(LEFT)),
        always_saying(True, "color", default),
    ):
        detector.check()
        assert answer(detector, request(COLOR)).present


@pytest.mark.parametrize(
    ("present", "boxes", "count"), [(True, [LEFT, RIGHT], 2), (True, [], 1), (False, [LEFT], 0)]
)
def test_the_multiclassifier_decides_presence_and_keeps_the_boxes(present, boxes, count):
    found = answer(always_saying(present, "color", finding(*boxes)), request(COLOR))
    assert (found.present, found.count, found.blind) == (present, count, False)
    assert [person.box for person in found.people] == boxes


def test_without_any_of_its_cues_the_multiclassifier_changes_nothing():
    default = finding(LEFT)
    assert answer(always_saying(False, "depth", default), request(COLOR)) == answer(default, request(COLOR))


def test_without_the_network_the_multiclassifier_answers_blind_if_it_has_a_cue():
    default = Detector(missing_network, 81_920)
    found = answer(always_saying(True, "color", default), request(COLOR))
    assert (found.present, found.count, found.blind, found.people) == (True, 1, True, ())
    with pytest.raises(UnavailableError, match="missing"):
        answer(always_saying(True, "depth", default), request(COLOR))


def test_heat_in_a_unit_that_the_multiclassifier_did_not_learn_is_an_invalid_image():
    detector = always_saying(False, "thermal", finding(LEFT))
    message = request(COLOR, thermal=HEAT.astype("u2"))
    with pytest.raises(InvalidInputError, match="of float32, not uint16") as refused:
        answer(detector, message)
    message.skip_invalid_images = True
    found = answer(detector, message)
    assert [(each.sensor, each.cause) for each in found.problems] == [("thermal", str(refused.value))]
    assert (found.present, found.evidence.thermal) == (True, None)
