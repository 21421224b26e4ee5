"""Tests the parts of the page's server that need no service."""

import math
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import grpc
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from whowhere import Calibration, Frame, Image, Intrinsics, SensorKind, Transform
from whowhere.credentials import NO_CREDENTIALS
from whowhere.errors import NotFoundError, UnavailableError, from_rpc_error
from whowhere.geometry import Box
from whowhere.maps import Area
from whowhere.results import Identity, Mode, People, Person
from whowhere.results.gallery import Profile
from whowhere.results.sightings import Sighting
from whowhere.results.tracks import Motion, Track
from whowhere.scenes import Scene
from whowhere.v1 import gateway_pb2
from whowhere_tools.operations.connect import Endpoint
from whowhere_tools.output.person_picture import best_view
from whowhere_tools.streaming.replay import replay_robot_name
from whowhere_tools.web_view.feed import _fields_of_view
from whowhere_tools.web_view.floors import Floor, FloorView
from whowhere_tools.web_view.keys import Keys
from whowhere_tools.web_view.name_search import NameSearch
from whowhere_tools.web_view.recent_strangers import KEPT_S, MOST_STRANGERS, RecentStrangers
from whowhere_tools.web_view.services import plain_words
from whowhere_tools.web_view.watching import Heard

GROUND = Floor("ground")


def person(track, x=0.0, y=0.0, name=None, label="", is_stranger=False, boxes=None):
    identity = Identity.KNOWN if name else Identity.STRANGER if is_stranger else Identity.UNDECIDED
    motion = Motion(x, y, 0, 0, np.eye(4))
    return Person(Track(track, True, motion, boxes=boxes or {}), identity, name, 0.9, label)


def stranger(track, label=""):
    return person(track, label=label, is_stranger=True)


def result(*people, robot="rover", mode=Mode.LIVE, **fields):
    fields = {"map": Transform(), "map_name": "ground"} | fields
    return People(robot, f"stream of {robot}", mode, 1, "odom", people, False, (), None, **fields)


def heard(*people, age_s=0.0, **fields):
    response = gateway_pb2.WatchResponse(people=result(*people, **fields).to_proto())
    return Heard(response, time.monotonic() - age_s)


def shown(*results, view=None):
    return (view or FloorView()).state(GROUND, results)["people"]


def test_somebody_whom_two_robots_see_appears_once_in_the_maps_frame():
    facing_back = Transform.planar(6, 0, np.pi)
    (only,) = shown(
        heard(person(1, 2.1, 1), robot="a"), heard(person(7, 4, -1, "Ann"), robot="b", map=facing_back)
    )
    assert (only["name"], only["robot"], only["track"], only["seen_by"]) == ("Ann", "b", 7, ["a", "b"])
    assert (only["x"], only["y"]) == pytest.approx((2.05, 1))


@pytest.mark.parametrize(
    ("first", "second", "count"),
    [
        (person(1, name="Ann"), person(1, 0.1, name="Bob"), 2),
        (person(1, name="Ann"), person(1, 1.5, name="Ann"), 1),
        (person(1, name="Ann"), person(1, 5, name="Ann"), 2),
        (person(1, name="Ann"), person(1, 0.6, is_stranger=True), 2),
        (person(1), person(1, 0.6, is_stranger=True), 1),
        (person(1), person(1, 1), 2),
    ],
)
def test_two_robots_tracks_are_merged_only_if_they_can_be_one_person(first, second, count):
    assert len(shown(heard(first, robot="a"), heard(second, robot="b"))) == count


def test_a_merged_person_does_not_flicker_at_the_limit():
    view = FloorView()
    gaps = [0.9, 0.7, 0.9, 0.8, 1.2, 0.9]
    counts = [
        len(shown(heard(person(1), robot="a"), heard(person(1, x), robot="b"), view=view)) for x in gaps
    ]
    assert counts == [2, 1, 1, 1, 2, 2]


@given(st.lists(st.lists(st.tuples(st.floats(0, 2), st.floats(0, 2)), max_size=4), max_size=4))
def test_merging_loses_no_track_and_never_joins_two_of_one_robot(robots):
    results = [
        heard(*(person(track, *place) for track, place in enumerate(places)), robot=str(number))
        for number, places in enumerate(robots)
    ]
    groups = [each["seen_by"] for each in shown(*results)]
    assert sum(map(len, groups)) == sum(map(len, robots))
    assert all(len(set(group)) == len(group) for group in groups)


def test_a_floor_leaves_out_old_results_other_floors_and_recordings():
    others = [
        heard(person(1, 3), robot="old", age_s=3),
        heard(person(1, 5), robot="upstairs", map_name="first"),
        heard(person(1, 7), robot="lost", map=None),
        heard(person(1, 9), robot="hall.bag", mode=Mode.REPLAY),
    ]
    assert [each["robot"] for each in shown(heard(person(1)), *others)] == ["rover"]
    assert [each["robot"] for each in shown(*others)] == ["hall.bag"]


def test_a_fixed_sensors_floor_shows_the_areas_of_its_frame():
    floor = Floor.from_key(Floor("", "door/laser", "a/b 100%").key)
    areas = [("door/laser", ""), ("door/laser", "a/b 100%"), ("door/laser", "other"), ("map", "")]
    is_shown = [floor.shows(Area("mat", (), frame=frame, robot=robot)) for frame, robot in areas]
    assert is_shown == [True, True, False, False]


class Clock:
    now_s = 0.0

    def __call__(self):
        return self.now_s


def reviewed(strangers):
    return [(each.label, each.person.track.number) for each in strangers.to_review()]


def test_a_stranger_has_one_entry_which_follows_their_label():
    strangers = RecentStrangers(Clock())
    strangers.update(result(stranger(1), person(2, label="person 2")))
    strangers.update(result(stranger(1, "person 1")))
    strangers.update(result(stranger(1)))
    assert reviewed(strangers) == [("person 1", 1)]
    # The tracks swap with those of a known person.
    strangers.update(result(person(1, name="Ann"), stranger(2, "person 1")))
    strangers.update(result(stranger(9)))
    strangers.update(result(stranger(9, "person 1")))
    assert reviewed(strangers) == [("person 1", 9)]
    strangers.update(result(person(9, name="Bob")))
    assert reviewed(strangers) == []


def test_a_stranger_is_kept_for_some_minutes_though_their_track_passes_on():
    strangers = RecentStrangers(clock := Clock())
    strangers.update(result(stranger(1, "person 1")))
    clock.now_s = KEPT_S - 1
    strangers.update(result(person(1, name="Ann")))
    strangers.expire()
    assert reviewed(strangers) == [("person 1", 1)]
    clock.now_s = KEPT_S + 1
    strangers.expire()
    assert reviewed(strangers) == []


def test_a_stranger_who_comes_back_on_a_new_track_and_is_named_leaves_no_picture():
    strangers, seen = RecentStrangers(Clock()), result(stranger(1, "person 1"), stranger(2))
    strangers.update(seen)
    named = Sighting(seen.robot, seen.stream_id, 9, seen.stamp_ns + 1, "Ann", "person 1")
    others = {"stream_id": "another"}, {"stamp_ns": seen.stamp_ns - 1}, {"label": ""}
    strangers.remove_identified(replace(named, **change) for change in others)
    assert reviewed(strangers) == [("", 2), ("person 1", 1)]
    strangers.remove_identified([named])
    assert reviewed(strangers) == [("", 2)]


def test_a_dismissed_stranger_loses_their_picture_and_stays_away():
    strangers, seen = RecentStrangers(Clock()), result(stranger(1, "person 1"))
    strangers.update(seen)
    (entry,) = strangers.to_review()
    entry.keep_picture(b"picture", 100)
    assert [entry.wants_picture(quality) for quality in (110, 150)] == [False, True]
    strangers.dismiss([entry.id])
    strangers.update(seen)
    entry.keep_picture(b"a picture that was being cut", 200)
    assert (strangers.to_review(), entry.picture) == ([], b"")


def test_a_crowd_of_strangers_takes_bounded_memory():
    strangers = RecentStrangers(clock := Clock())
    for track in range(2 * MOST_STRANGERS):
        clock.now_s += 0.1
        strangers.update(result(stranger(track, f"person {track}")))
        strangers.expire()
    assert sorted(track for _, track in reviewed(strangers)) == list(
        range(MOST_STRANGERS, 2 * MOST_STRANGERS)
    )


def test_a_picture_comes_upright_from_the_camera_that_shows_the_whole_person():
    pixels = np.zeros((600, 400, 3), "u1")
    # The rear camera is upside down, so the white head is at the bottom.
    pixels[450:550, 100:200] = 255
    front, rear = (Frame(5, Image.lossless(pixels), SensorKind.COLOR, name) for name in ("front", "rear"))
    mount = Transform.level_camera(0, 0, 1) @ Transform.planar(0, 0, np.pi)
    scene = Scene(np.empty((0, 2), "f4"), front, (Calibration("rear", SensorKind.COLOR, mount),), (rear,))
    boxes = {"front": Box(-20, -50, 200, 600), "rear": Box(100, 50, 200, 550)}
    seen = result(person(1, boxes=boxes), person(2), image_stamps_ns={"front": 5, "rear": 5})
    picture = Image.from_file_bytes(best_view(seen, scene, 1).picture()).rgb()
    assert picture.shape[0] == 320
    assert picture[:100].mean() > 50 > picture[100:].mean()
    assert best_view(seen, scene, 2) is None


NAMES = ["Zoë Müller", "Łukasz Weiß", "Anne-Marie O\u2019Neil", "Søren", "İpek", "山田 太郎", "zoe"]


@pytest.mark.parametrize(
    ("search", "found"),
    [
        ("zoe", ["zoe", "Zoë Müller"]),
        ("MULLER  zo", ["Zoë Müller"]),
        ("weiss, lukasz", ["Łukasz Weiß"]),
        ("o'neil marie", ["Anne-Marie O\u2019Neil"]),
        ("soren", ["Søren"]),
        ("ipek", ["İpek"]),
        ("太郎\u3000山田", ["山田 太郎"]),
        ("zoe weiss", []),
    ],
)
def test_a_search_ignores_accents_case_and_word_order(search, found):
    names = NameSearch(lambda: [Profile(name, 1, 1, None) for name in NAMES])
    assert [each.name for each in names.find(search)] == found


DEAD = "failed to connect to all addresses; last error: UNKNOWN: ipv4:127.0.0.1:1"


def failed(status, details, title="the identity service at db:1"):
    nothing = grpc.aio.Metadata()
    return from_rpc_error(grpc.aio.AioRpcError(grpc.StatusCode[status], nothing, nothing, details), title)


def test_an_error_has_the_parts_of_its_failed_call():
    error = failed("DEADLINE_EXCEEDED", "Deadline Exceeded", "the tracker, asked with no credentials,")
    assert isinstance(error, UnavailableError)
    assert error.call == ("the tracker", grpc.StatusCode.DEADLINE_EXCEEDED, "Deadline Exceeded")
    assert UnavailableError("there is no model").call is None


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (
            failed("UNAVAILABLE", DEAD, "the identity service at db:1, asked with no credentials,"),
            "The identity service at db:1 does not answer.",
        ),
        (
            failed("UNAVAILABLE", "the database is locked"),
            "The identity service at db:1 reports: the database is locked.",
        ),
        (
            failed("PERMISSION_DENIED", "guard may not call Identity/Enroll: it needs the right change"),
            "These credentials may not do this. It needs the right change.",
        ),
        (failed("NOT_FOUND", "the stream has ended"), "The stream has ended."),
        (UnavailableError("the room answered NO: twice"), "The room answered NO: twice."),
        (NotFoundError("van Dijk is not in the gallery"), "van Dijk is not in the gallery."),
    ],
)
def test_errors_are_put_into_plain_words(error, words):
    assert plain_words(error) == words


@pytest.mark.parametrize(("fisheye", "degrees"), [(False, 116), (True, 183)])
def test_a_fisheye_is_drawn_with_its_wider_view(fisheye, degrees):
    lens = Intrinsics(640, 480, 200, 200, 320, 240, fisheye=fisheye)
    camera = Calibration("color", SensorKind.COLOR, Transform.level_camera(0, 0, 1), lens)
    (view,) = _fields_of_view(SimpleNamespace(base=Transform()), SimpleNamespace(calibrations=[camera]))
    assert round(math.degrees(view["width"])) == degrees


def test_a_ticket_is_a_secret_of_one_user_and_one_port_and_a_key_of_one_run(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "ann"))
    first, again, elsewhere = map(Keys.for_port, (7490, 7490, 7491))
    assert first.ticket == again.ticket != elsewhere.ticket
    assert first.key != again.key
    assert (tmp_path / "ann/whowhere/view-secret").stat().st_mode & 0o777 == 0o600
    # This home cannot be written, because it is a file.
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "ann/whowhere/view-secret"))
    assert Keys.for_port(7490).ticket != first.ticket


@pytest.mark.parametrize(
    ("file", "robot"), [("bags/hall.bag", "hall.bag"), ("a\x1b[2J\n", "a[2J"), ("\u200b", "replay")]
)
def test_a_replay_is_named_after_its_recording(file, robot):
    assert replay_robot_name(Endpoint("127.0.0.1:1", NO_CREDENTIALS), Path(file)) == robot
