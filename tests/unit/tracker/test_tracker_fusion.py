"""Tests how the tracker uses other sensors' observations, the map and the zones."""

import cmath
import math
from dataclasses import replace
from functools import partial

import numpy as np
import PIL.Image
import pytest

from support.laser_scenes import (
    OFFICE,
    all_numbers,
    box,
    numbers,
    person,
    place_of,
    placed,
    times,
    tracked_in_process,
)
from whowhere import InvalidInputError, Transform, limits
from whowhere.tracker import Coverage, Observation, Observations
from whowhere_services.runtime.map_files import read_map
from whowhere_services.tracker.static_map import OccupancyMap, SiteZones

AHEAD = Coverage(0, 0, 0, 0.7, 0.5, 8)


@pytest.fixture
def track():
    return tracked_in_process


def look(seconds, *places, probability=0.97, along=0.1, coverage=AHEAD):
    """Return a camera's observations from the origin. `along` is the standard deviation along the ray."""
    people = []
    for place in map(complex, places):
        ray = np.array([place.real, place.imag]) / abs(place)
        (xx, xy), (_, yy) = 0.05**2 * np.eye(2) + along**2 * np.outer(ray, ray)
        people.append(Observation(place.real, place.imag, xx, xy, yy, probability))
    return Observations(round(seconds * 1e9), "odom", people, "color", coverage)


def together(seconds, solids_at, look_at, hertz=5):
    return [reading for t in times(seconds, hertz) for reading in (placed(t, solids_at(t)), look_at(t))]


@pytest.mark.parametrize("hertz", [2, 10])
def test_a_camera_alone_starts_keeps_and_ends_tracks(track, hertz):
    answers = track(look(t, *[5 + 1j, 4 - 2j + 0.8j * t] * (t <= 3)) for t in times(5.5, hertz))
    assert {answer.matches for answer in answers[: 3 * hertz + 1]} == {(1, 2)}
    walker = answers[3 * hertz].tracks[1]
    assert (walker.motion.vy, walker.sensors, walker.seen) == (pytest.approx(0.8, abs=0.1), ("color",), True)
    assert not any(each.seen for each in answers[3 * hertz + 1].tracks)
    assert answers[-1].tracks == ()


@pytest.mark.parametrize(("probability", "speed"), [(0.5, 1), (0.88, 0)])
def test_a_weak_observation_needs_repeating(track, probability, speed):
    answers = track(look(t, 3 + speed * t, probability=probability) for t in times(2, 5))
    assert (answers[0].matches, answers[0].doubtful) == ((0,), 1)
    assert (answers[-1].matches, answers[-1].doubtful) == ((1,), 0)


def test_a_thing_at_rest_that_is_half_like_a_person_never_becomes_one(track):
    scores = np.random.default_rng(0).uniform(0.5, 0.85, 300).tolist()
    assert all_numbers(track(look(k / 5, 3, probability=each) for k, each in enumerate(scores))) == set()


@pytest.mark.parametrize("scenery", [[], [box(2.5, 0, 0.05, 2)]], ids=["legs unseen", "behind a desk"])
def test_scans_that_find_nobody_do_not_end_a_cameras_track(track, scenery):
    readings = [each for t in times(5) for each in [placed(t, scenery), *[look(t, 3)] * (t % 0.5 == 0)]]
    answers = track(readings)[1:]
    assert {(each.number, each.seen) for answer in answers for each in answer.tracks} == {(1, True)}
    assert all(answer.tracks for answer in answers)


@pytest.mark.parametrize(("offset", "along"), [(-0.3, 0.05), (0.3j, 0.05), (0.9, 1.0)])
def test_legs_and_body_are_one_person_where_the_laser_puts_them(track, offset, along):
    answers = track(
        together(
            3, lambda t: person(4 - 1j, 0.7j, t), lambda t: look(t, 4 - 1j + 0.7j * t + offset, along=along)
        )
    )
    (walker,) = answers[-1].tracks
    assert (all_numbers(answers), walker.sensors, answers[-1].matches) == ({1}, ("laser", "color"), (1,))
    assert abs(place_of(walker) - (4 + 1.1j)) < 0.2


def test_observations_a_second_late_join_the_right_track_and_do_not_drag_it_back(track):
    readings = [
        each
        for t in times(3)
        for each in [placed(t, person(4 - 2j, 1.2j, t)), *[look(t - 1, 4 - 2j + 1.2j * (t - 1))] * (t >= 2)]
    ]
    *_, scanned, late = answers = track(readings)
    assert (all_numbers(answers), late.matches, late.stamp_ns) == ({1}, (1,), 2 * 10**9)
    assert abs(place_of(scanned.tracks[0]) - (4 + 1.6j)) < 0.15
    assert abs(place_of(late.tracks[0]) - (4 + 0.4j)) < 0.25


def test_a_camera_confirms_what_the_laser_only_suspects(track):
    def scene(t):
        return OFFICE + person(4 + 0j, build="one leg")

    assert all_numbers(track(placed(t, scene(t)) for t in times(2, 5))) == set()
    (found,) = track(together(2, scene, lambda t: look(t, 4.2, probability=0.85)))[-1].tracks
    assert found.sensors == ("laser", "color")


def mannequin(_):
    return person(3 + 0j)


def test_legs_in_which_a_camera_sees_nobody_are_dropped_and_remembered(track):
    watched = together(4, mannequin, look)
    away = [placed(t, []) for t in times(8, 5) if t > 4]
    back = [placed(t, mannequin(t)) for t in times(11, 5) if t > 8]
    answers = track([*watched, *away, *back, look(11, 3)])
    assert numbers(answers[k] for k in (4, 5)) == [[1], [1]]
    assert (answers[len(watched) - 1].tracks, answers[len(watched) - 1].doubtful) == ((), 0)
    assert all_numbers(answers[len(watched) : -1]) == set()
    assert answers[-1].matches == (2,)


@pytest.mark.parametrize(
    "look_at",
    [
        partial(look, coverage=None),
        partial(look, coverage=replace(AHEAD, heading=math.pi)),
        partial(look, coverage=replace(AHEAD, far=2)),
        lambda t: look(t, 1.5),
        lambda t: look(t, *[3] * (t % 1 == 0)),
    ],
    ids=["no coverage", "looks away", "too far", "behind somebody", "found now and then"],
)
def test_a_camera_that_could_not_have_seen_them_or_sometimes_does_drops_nobody(track, look_at):
    answers = track(together(4, mannequin, look_at))
    there = [
        [each.number for each in answer.tracks if abs(place_of(each) - 3) < 0.3] for answer in answers[4:]
    ]
    assert there[0]
    assert there == there[:1] * len(there)


def test_a_cameras_misses_are_no_veto_on_a_walker(track):
    answers = track(together(4, lambda t: person(4 - 2j, 1j, t), look))
    assert numbers(answers[6:]) == [[1]] * len(answers[6:])


def test_tracks_stop_at_their_limit(track):
    crowd = [complex(x, y) for x in range(1, 21) for y in range(25)]
    answers = track([look(0, *crowd), look(0.1, *(-each for each in crowd), coverage=None)])
    assert [len(answer.tracks) for answer in answers] == [limits.TRACKS] * 2
    assert set(answers[1].matches) == {0}


# The odometry frame lies turned and shifted in the map, and so does the map's image.
IN_MAP = Transform.planar(10, 5, math.pi / 2)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Write a map with an obstacle at (3, 0) in the odometry frame, and a zone around (0, 3)."""
    folder = tmp_path_factory.mktemp("site")
    cell = (10 + 8j - (9 + 6j)) * cmath.rect(1, -0.5) / 0.05
    shades = np.full((60, 80), 254, np.uint8)
    row, column = 59 - int(cell.imag), int(cell.real)
    shades[row - 3 : row + 4, column - 3 : column + 4] = 0
    PIL.Image.fromarray(shades).save(folder / "map.pgm")
    (folder / "map.yaml").write_text(
        "image: map.pgm\nresolution: 0.05\norigin: [9, 6, 0.5]\nnegate: 0\nfree_thresh: 0.2\n"
    )
    (folder / "zones.yaml").write_text("zones:\n  mirror: [[6, 4], [8, 4], [8, 6], [6, 6]]\n")
    return folder


@pytest.mark.parametrize("method", ["learned", "minima"])
def test_a_map_and_zones_hide_what_they_hold_once_the_robot_is_localised(site, method):
    scans = [placed(t, person(3 + 0j) + person(3j) + person(-3j)) for t in times(1)]
    track = partial(tracked_in_process, method=method, map=site / "map.yaml", zones=site / "zones.yaml")
    lost = track(scans)
    localised = track([replace(each, map=IN_MAP) for each in scans])
    looks = track([replace(look(t, 3, 3j), map=IN_MAP) for t in times(0.3)])
    assert len(lost[-1].tracks) == 3
    assert [place_of(each) for each in localised[-1].tracks] == [pytest.approx(-3j, abs=0.1)]
    # Somebody may sit at a desk that the map holds.
    assert looks[-1].matches == (1, 0)


@pytest.mark.parametrize(
    ("settings", "shades"),
    [("negate: 0", [0, 205, 254]), ("negate: 1", [255, 50, 0]), ("mode: raw", [100, 255, 0])],
)
def test_only_a_maps_occupied_cells_count(tmp_path, settings, shades):
    PIL.Image.fromarray(np.array([shades], np.uint8).repeat(10, axis=1)).save(tmp_path / "m.png")
    (tmp_path / "m.yaml").write_text(f"image: m.png\nresolution: 0.1\norigin: [0, 0, 0]\n{settings}")
    places = np.array([0.5, 1.5, 2.5, -5, 0.5 + 9j])
    assert OccupancyMap(read_map(tmp_path / "m.yaml")).contains(places).tolist() == [
        True,
        False,
        False,
        False,
        False,
    ]


@pytest.mark.parametrize(
    ("kind", "text", "cause"),
    [
        (read_map, "image: none.pgm\nresolution: 0.05\norigin: [0, 0, 0]", "image cannot be read"),
        (read_map, "image: m.pgm\norigin: [0, 0, 0]", "resolution"),
        (read_map, "", "lines of the form"),
        (SiteZones, "zones: {desk: [[0, 0], [1, 1]]}", "zones: desk"),
        (
            SiteZones,
            "zones:\n  a: [[0, 0], [1, 1], [1, 0]]\n  a: [[5, 5], [6, 6], [6, 5]]",
            'line 3: .*duplicate key "a"',
        ),
        (SiteZones, "zones: [", "line 1: expected"),
    ],
)
def test_a_bad_map_or_zones_file_is_refused_with_its_cause(tmp_path, kind, text, cause):
    (tmp_path / "f.yaml").write_text(text)
    with pytest.raises(InvalidInputError, match=cause):
        kind(tmp_path / "f.yaml")
