"""Tests background subtraction, in single calls and on a fixed camera's stream."""

import numpy as np
import pytest

from support.helpers import TENTH
from whowhere import Box, DetectorClient, Frame, Image, InvalidInputError, Problem, SensorKind
from whowhere_services.detector.baselines.background import BackgroundModel
from whowhere_tools.simulator.simulation import Simulation

LEFT, RIGHT, ABOVE = Box(40, 120, 70, 220), Box(200, 100, 240, 230), Box(45, 10, 65, 70)


def scene(*boxes, noise=2.0, light=140.0, seed=0):
    pixels = np.random.default_rng(seed).normal(light, noise, (240, 320, 3))
    for x0, y0, x1, y1 in boxes:
        pixels[y0:y1, x0:x1] = 20, 30, 60
    return pixels.clip(0, 255).astype("u1")


def boxes(found):
    return sorted(person.box for person in found.people)


@pytest.fixture
def detector(services):
    with DetectorClient(services["detector"].address) as client:
        yield client


def watched(detector, images):
    return list(detector.detect_stream(Frame.color(k * TENTH, image) for k, image in enumerate(images)))


def test_histograms_separate_people_who_share_rows_or_columns(detector):
    found = detector.detect(scene(LEFT, RIGHT, ABOVE), background=[scene(seed=1)])
    assert found.present
    assert boxes(found) == sorted([LEFT, RIGHT, ABOVE])


def test_an_empty_scene_has_nobody(detector):
    found = detector.detect(scene(), background=[scene(seed=1)])
    assert (found.present, found.people, found.blind) == (False, (), False)


def test_boxes_are_in_the_pixels_of_a_large_frame():
    def large(image):
        return image.repeat(6, axis=0).repeat(6, axis=1)

    (found,) = boxes(BackgroundModel([large(scene(seed=1))]).detect(large(scene(LEFT))))
    assert found == pytest.approx([6 * edge for edge in LEFT], abs=5)


def test_the_threshold_is_learned_from_the_noise():
    noisy = scene(LEFT, noise=18)
    assert boxes(BackgroundModel([scene(noise=18, seed=k) for k in range(1, 6)]).detect(noisy)) == [LEFT]
    assert boxes(BackgroundModel([scene(noise=18, seed=1)]).detect(noisy)) != [LEFT]


def test_a_stream_is_blind_until_it_has_a_background(detector):
    answers = watched(detector, [scene(seed=k) for k in range(5)] + [scene(LEFT)])
    assert [answer.blind for answer in answers] == [True] * 5 + [False]
    assert Box.overlap(boxes(answers[-1])[0], LEFT) > 0.85


def test_somebody_in_the_first_frames_leaves_no_ghost(detector):
    (found,) = boxes(watched(detector, [scene(LEFT)] * 5 + [scene()] * 10 + [scene(RIGHT)])[-1])
    assert Box.overlap(found, RIGHT) > 0.85


def test_a_standing_person_stays_while_the_light_slowly_changes(detector):
    answers = watched(detector, [scene()] * 220 + [scene(LEFT, light=140 + 0.2 * k) for k in range(200)])
    assert [len(answer.people) for answer in answers[220:]] == [1] * 200


def test_switching_the_lights_is_two_seconds_of_blindness_and_no_person(detector):
    answers = watched(detector, [scene()] * 100 + [scene(light=220)] * 25 + [scene(LEFT, light=220)])
    assert all(each.blind for each in answers[100:120])
    assert [(each.blind, each.present) for each in answers[-3:]] == [
        (False, False),
        (False, False),
        (False, True),
    ]
    assert not any(each.present for each in answers[:-1])


def test_most_simulated_walkers_are_found_from_a_parked_robot(detector):
    frames = list(Simulation(seconds=12, kinds=[SensorKind.COLOR], parked=True).with_truth())[1:]
    answers = detector.detect_stream(frame for frame, _ in frames)
    hits = [
        any(Box.overlap(box, person.box) > 0.5 for box in boxes(found))
        for (_, truth), found in list(zip(frames, answers, strict=True))[20:]
        for person in truth
        if person.box and person.box.height > 80
    ]
    assert len(hits) > 100
    assert np.mean(hits) > 0.8


@pytest.mark.parametrize(
    ("color", "background", "cause"),
    [
        (scene(), [scene(), scene()[:100]], "all of one size"),
        (scene(), [scene()[:100]], "320x240, but its background is 320x100"),
        (Image.from_file_bytes(b"junk"), [scene()], "cannot be decoded"),
        (scene(), [scene(), Image.from_file_bytes(b"")], "background frame 2"),
        (scene(), [scene()] * 51, "limit of 50"),
    ],
)
def test_a_bad_call_is_refused_with_the_cause(detector, color, background, cause):
    with pytest.raises(InvalidInputError, match=cause):
        detector.detect(color, background=background)


def test_a_bad_frame_does_not_end_the_stream(detector):
    junk = Frame(7, Image.from_file_bytes(b"junk"), SensorKind.COLOR, "door")
    problem, after = detector.detect_stream([junk, Frame.color(8, scene())])
    assert problem == Problem("door", 7, problem.cause)
    assert "cannot be decoded" in problem.cause
    assert after.blind
