"""Tests that the tuning values reach the code that they are meant for."""

from dataclasses import replace

import pytest

from support.laser_scenes import OFFICE, all_numbers, box, person, placed, scan, times, tracked_in_process
from whowhere import Box, ImageBoxes
from whowhere.tracker import Coverage, Observation, Observations
from whowhere_services.tracker.config import DEFAULT_CONFIG

WALK = [placed(t, person(3 - 1j, 1j, t)) for t in times(1.5)]
DRIVE = [scan(t, OFFICE + person(3 + 0.5j), (0.3 * t, 0, 0.8 * t)) for t in times(1.5)]
BOXES = [ImageBoxes(k * 10**8, [Box(10 * k, 50, 10 * k + 40, 170)]) for k in range(5)]


def camera(seconds, *people):
    return Observations(round(seconds * 1e9), "odom", people, "color", Coverage(0, 0, 0, 0.7, 0.5, 8))


# A camera sees nobody in a mannequin. The mannequin is then taken away, and comes back with no camera on it.
MANNEQUIN = [each for t in times(4, 5) for each in (placed(t, person(3 + 0j)), camera(t))] + [
    placed(t, person(3 + 0j) * (t > 6)) for t in times(8, 5) if t > 4
]


def changed(config, path, value):
    name, _, rest = path.partition(".")
    return replace(config, **{name: changed(getattr(config, name), rest, value) if rest else value})


def tracked_with(path, value, readings, **settings):
    return tracked_in_process(readings, changed(DEFAULT_CONFIG, path, value), **settings)


def test_a_higher_bias_keeps_a_weak_observation_from_becoming_a_track():
    readings = [camera(t, Observation(3, 0, 0.01, 0, 0.01, 0.88)) for t in times(2, 5)]
    assert all_numbers(tracked_in_process(readings)) == {1}
    assert all_numbers(tracked_with("filter.existence.static_observation_bias", 2.5, readings)) == set()


@pytest.mark.parametrize("max_coast_s", [0.55, 2.55])
def test_a_hidden_track_coasts_for_as_long_as_it_is_told_to(max_coast_s):
    screen = [box(1.5, 0, 0.05, 3)]
    readings = [placed(t, person(3 + 0j) + screen * (t > 2)) for t in times(5)]
    answers = tracked_with("filter.lifecycle.max_coast_s", max_coast_s, readings)
    assert sum(len(answer.tracks) for answer in answers[21:]) == int(10 * max_coast_s)


@pytest.mark.parametrize(
    ("path", "value", "readings", "method"),
    [
        ("filter.motion.person_process_noise", 5, WALK, "learned"),
        ("filter.measurement.range_std_m", 0.3, WALK, "learned"),
        ("filter.association.gate", 0.01, WALK, "learned"),
        ("filter.initiation.log_odds", -3, WALK, "learned"),
        ("filter.existence.birth_bias", 4, WALK, "learned"),
        ("filter.static_clutter.memory_s", 1, MANNEQUIN, "learned"),
        ("leg_detector.votes.min_log_odds", 50, WALK, "learned"),
        ("leg_detector.max_pause_s", 0.05, DRIVE, "learned"),
        ("leg_detector.ego_motion.min_translation_m", 0, WALK, "learned"),
        ("leg_detector.ego_motion.matcher.min_points", 1000, DRIVE, "learned"),
        ("image_tracker.confirm_log_odds", 5, BOXES, "learned"),
        ("local_minima.min_width_m", 0.5, WALK, "minima"),
        ("cielniak.hits_to_confirm", 6, WALK, "minima"),
    ],
)
def test_a_value_in_each_part_of_the_config_changes_the_tracks(path, value, readings, method):
    default = tracked_in_process(readings, method=method)
    assert tracked_in_process(readings, method=method) == default
    assert tracked_with(path, value, readings, method=method) != default
