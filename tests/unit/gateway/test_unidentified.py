"""Tests the event for somebody who stays undecided."""

from support.room import track
from whowhere import Event, EventKind, Identity, Mode, People, Person, SensorKind, SensorState, SensorStatus
from whowhere_services.gateway.outputs.events import EventGenerator

UNDECIDED, GREEN = Person(track(1)), Person(track(1), Identity.KNOWN, "green", 0.9)


def events_of(people, sensor=SensorKind.COLOR):
    """Return the second and the kind of each event, for a track that is each of these people for a second."""
    generator, sensors = EventGenerator(), (SensorStatus("sensor", sensor, SensorState.OK, 0),)
    return [
        (second, note.kind)
        for second, person in enumerate(people)
        for note in generator.update(
            People("robot", "s", Mode.LIVE, second * 10**9, "odom", (person,), False, sensors, None)
        )
        if isinstance(note, Event) and note.kind is not EventKind.APPEARED
    ]


def test_somebody_who_stays_undecided_is_reported_once():
    assert events_of([UNDECIDED] * 40) == [(10, EventKind.UNIDENTIFIED)]


def test_the_verdict_that_ends_the_doubt_is_reported_even_if_it_is_the_old_one():
    assert events_of([GREEN, *[UNDECIDED] * 5, GREEN, *[UNDECIDED] * 11, GREEN]) == [
        (0, EventKind.IDENTIFIED),
        (17, EventKind.UNIDENTIFIED),
        (18, EventKind.IDENTIFIED),
    ]


def test_a_track_that_is_only_predicted_is_not_reported():
    assert events_of([UNDECIDED] * 8 + [Person(track(1, seen=False))] * 5) == []


def test_a_robot_with_no_colour_camera_reports_nobody():
    assert events_of([UNDECIDED] * 40, SensorKind.LASER) == []
