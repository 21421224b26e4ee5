"""Tests the beliefs, the strangers and the events, with made-up evidence."""

from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.helpers import TENTH
from support.room import GALLERY, Room, track
from whowhere import (
    Event,
    EventKind,
    Identity,
    Mode,
    People,
    Person,
    Tracks,
    Transform,
)
from whowhere_services.gateway.identification.belief import IdentityBelief, assignment_marginals
from whowhere_services.gateway.identification.config import BeliefConfig, DecisionConfig, IdentificationConfig
from whowhere_services.gateway.identification.gallery_names import NameChanges
from whowhere_services.gateway.outputs.events import EventGenerator


def test_it_is_undecided_until_it_knows():
    room = Room(1, 2, 3, 4)
    room.show(1, look=1, green=3)
    room.show(2, look=2, times=5, blue=4)
    room.show(3, look=3, times=3)
    assert room.said() == [None, "blue", "stranger", None]
    assert [each.identity for each in room.resolver.people(room.tracks)][:3] == list(Identity)


@pytest.mark.parametrize(("dissimilarity", "said"), [(7.0, "stranger"), (20.0, None)])
def test_the_evidence_that_a_stranger_needs_can_be_set(dissimilarity, said):
    room = Room(1, config=IdentificationConfig(decision=DecisionConfig(stranger_dissimilarity=dissimilarity)))
    room.show(1, look=1, times=4)
    assert room.said() == [said]


def test_a_faint_resemblance_never_adds_up_to_a_name():
    room = Room(1)
    room.show(1, look=1, times=300, green=1.4)
    assert room.said() == [None]


def test_near_copies_are_no_new_evidence():
    room = Room(1)
    room.show(1, look=1, times=100, view=7, green=3)
    assert room.said() == [None]


def test_poor_crops_count_for_less():
    room = Room(1, 2)
    room.show(1, look=1, times=3, green=4)
    room.show(2, look=2, times=3, quality=0.15, blue=4)
    assert room.said() == ["green", None]


def test_after_a_swap_both_names_are_revised_within_a_few_crops():
    room = Room(1, 2)
    room.show(1, look=1, times=100, green=8)
    room.show(2, look=2, times=100, blue=8)
    room.show(1, look=2, times=2, blue=8)
    room.show(2, look=1, times=2, green=8)
    assert room.said() == ["blue", "green"]


def test_a_close_pass_is_checked_at_once_and_standing_together_is_not():
    room = Room(1, 2)
    room.show(1, look=1, times=9, green=8)
    room.show(2, look=2, times=9, blue=8)
    room.hold(track(1, x=0), track(2, x=0.5), times=600)
    assert (room.said(), room.resolver.is_urgent(1)) == (["green", "blue"], False)
    room.hold(track(1, x=0, vx=1), track(2, x=0.3, vx=-1), times=5)
    assert (room.said(), room.resolver.is_urgent(1)) == (["green", "blue"], True)


@pytest.mark.parametrize(("found_at", "said"), [(3.5, "green"), (4.5, None)])
def test_a_track_that_is_found_again_far_from_its_prediction_loses_its_name(found_at, said):
    room = Room(1)
    room.show(1, look=1, times=9, green=8)
    room.hold(track(1, x=3, seen=False), times=5)
    room.hold(track(1, x=found_at))
    assert room.resolver.people(room.tracks)[0].name == said


def test_a_settled_track_is_checked_less_often():
    room = Room(1, 2)
    room.show(1, look=1, times=5, green=8)
    room.show(2, look=2, blue=3)
    assert [room.resolver.wants_crop(k, room.now + 5 * TENTH) for k in (1, 2)] == [False, True]
    assert room.resolver.wants_crop(1, room.now + 20 * TENTH)


def test_of_two_alike_the_second_is_named_by_elimination():
    room = Room(1, 2)
    room.show(2, look=2, times=5, green=5, blue=5)
    assert room.said() == [None, None]
    room.show(1, look=1, times=5, green=8)
    assert room.said() == ["green", "blue"]


ratios = st.fixed_dictionaries(dict.fromkeys(GALLERY, st.floats(-30, 30)))


@given(st.lists(st.tuples(st.integers(1, 4), ratios), max_size=25))
def test_no_name_is_ever_on_two_tracks(crops):
    room = Room(1, 2, 3, 4)
    for number, own in crops:
        room.show(number, look=number, **own)
        said = [each for each in room.said() if each]
        assert len(said) == len(set(said))


def test_the_marginals_are_close_to_those_of_counting_every_assignment():
    rows = [(0.7, 0.2, 0.1), (0.6, 0.1, 0.3), (0.1, 0.1, 0.8)]
    beliefs = {
        k: IdentityBelief(BeliefConfig(), {"a": a, "b": b}, none, 0) for k, (a, b, none) in enumerate(rows)
    }
    assignments = set(permutations([0, 1, 2, 2, 2], 3))
    weights = {each: np.prod([rows[k][name] for k, name in enumerate(each)]) for each in assignments}
    exact = sum(weight for each, weight in weights.items() if each[1] == 0) / sum(weights.values())
    assert assignment_marginals(beliefs)[1] == ("a", pytest.approx(exact, abs=0.08))


def test_a_confirmation_holds_in_unknown_clothes_takes_the_name_and_yields_to_a_swap():
    room = Room(1, 2)
    room.show(1, look=1, times=9, green=8)
    room.show(2, look=2, times=9)
    room.resolver.confirm(2, "green", 1.0, person=1)
    room.show(2, look=2, times=30)
    assert room.said() == [None, "green"]
    room.show(2, look=3, times=4, red=8)
    assert room.said() == [None, "red"]


def test_an_unsure_confirmation_gives_no_name():
    room = Room(1)
    room.resolver.confirm(1, "green", 0.3, person=1)
    assert room.said() == [None]


def test_only_the_crops_of_the_present_person_would_be_learned():
    room = Room(1)
    room.show(1, look=1, times=8)
    room.show(1, look=2, times=5)
    assert [crop.body.message.file for crop in room.resolver.clear_crops(1)] == [b"\2"] * 5


def test_a_name_that_left_the_gallery_is_dropped():
    room = Room(1)
    room.show(1, look=1, times=9, green=8)
    room.resolver.apply_name_changes(NameChanges({}, ["green"]))
    assert (room.said(), room.resolver.likely_names()) == ([None], [])


def result(tenth, *people, blind=False):
    in_map = Transform.planar(10, 0, np.pi / 2)
    return People("robot", "s", Mode.LIVE, tenth * TENTH, "odom", people, blind, (), None, map=in_map)


def test_each_change_is_one_event_at_the_place_in_the_map_where_it_was_seen():
    def green(**fields):
        return Person(track(1, **fields), Identity.KNOWN, "green", 0.9)

    generator = EventGenerator()
    results = [
        result(0, Person(track(1, x=1))),
        result(1, green(x=2), Person(track(2), Identity.STRANGER, label="person 1")),
        result(2, Person(track(1, x=2))),
        result(3, blind=True),
        result(4, green(x=3)),
        result(5, green(x=9, seen=False)),
    ]
    notes = [note for each in results for note in generator.update(each)] + generator.close()
    events = [(each.kind, each.sighting.track) for each in notes if isinstance(each, Event)]
    appeared, identified, stranger, left, *_ = EventKind
    assert events == [(appeared, 1), (identified, 1), (appeared, 2), (stranger, 2), (left, 2), (left, 1)]
    last = notes[-1].sighting
    assert (last.name, last.frame, last.stamp_ns) == ("green", "map", 4 * TENTH)
    assert (last.x, last.y) == pytest.approx((10, 3))


def events_of(*people):
    """Return the kind and the label of each event, for a track that is each of these people in turn."""
    generator = EventGenerator()
    notes = [note for k, each in enumerate(people) for note in generator.update(result(k, each))]
    return [(each.kind, each.sighting.label) for each in notes + generator.close() if isinstance(each, Event)]


def test_the_label_of_somebody_undecided_is_not_stored():
    assert events_of(Person(track(1), label="person 1")) == [(EventKind.APPEARED, ""), (EventKind.LEFT, "")]


def test_a_stranger_is_reported_without_waiting_for_a_label_and_again_for_each_other_label():
    labels = "", "person 1", "", "person 1", "person 2"
    events = events_of(*(Person(track(1), Identity.STRANGER, label=each) for each in labels))
    assert [label for kind, label in events if kind is EventKind.STRANGER] == ["", "person 1", "person 2"]


def test_a_name_is_tied_to_an_earlier_label_even_if_that_is_found_later():
    generator, green = EventGenerator(), Person(track(1), Identity.KNOWN, "green", 0.9)
    formers = [{}, {1: "person 4"}, {}, {1: "person 4"}]
    notes = [note for k, each in enumerate(formers) for note in generator.update(result(k, green), each.copy)]
    identified = [each for each in notes if isinstance(each, Event) and each.kind is EventKind.IDENTIFIED]
    assert [each.sighting.label for each in identified] == ["", "person 4"]


def test_a_cameras_late_answers_do_not_hasten_doubt():
    def confidence(late_ns):
        room = Room(1)
        room.show(1, look=1, times=9, green=8)
        for _ in range(20):
            room.hold(track(1, seen=False))
            room.resolver.update_tracks(Tracks(room.now - late_ns, "odom", room.tracks))
        return room.resolver.people(room.tracks)[0].confidence

    assert confidence(3 * TENTH) == confidence(0) > 0.8
