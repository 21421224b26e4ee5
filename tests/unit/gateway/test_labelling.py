"""Tests that a label follows its person, with made-up evidence."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.room import Room, track, unit
from whowhere import Identity, Person
from whowhere_services.gateway.identification.config import (
    IdentificationConfig,
    LabelConfig,
    LabelMemoryConfig,
)
from whowhere_services.gateway.identification.gallery_names import NameChanges
from whowhere_services.gateway.identification.label_belief import LabelBelief
from whowhere_services.gateway.identification.label_memory import LabelMemory
from whowhere_tools.output.text_output import caption


def two_people(second_look=2):
    room = Room(1, 2)
    for _ in range(9):
        room.show(1, look=1)
        room.show(2, look=second_look)
    assert room.labels() == ["person 1", "person 2"]
    return room


def pass_closely(room):
    room.hold(track(1, x=0, vx=1), track(2, x=0.3, vx=-1), times=30)
    room.hold(track(1), track(2))


def test_the_first_clear_crop_gives_a_label_that_outlasts_the_verdict():
    room = Room(1)
    room.show(1, look=1, times=2, is_clear=False)
    assert room.labels() == [""]
    room.show(1, look=1)
    assert (room.said(), room.labels()) == ([None], ["person 1"])
    room.show(1, look=1, times=4)
    assert (room.said(), room.labels()) == (["stranger"], ["person 1"])
    room.show(1, look=1, times=9, green=8)
    assert (room.said(), room.labels()) == (["green"], [""])
    assert room.resolver.former_labels() == {1: "person 1"}
    room.show(1, look=1, times=9)
    assert (room.said(), room.labels()) == (["stranger"], ["person 1"])


def test_a_label_that_was_never_a_strangers_is_not_given_for_storage():
    room = Room(1)
    room.show(1, look=1, times=9, green=8)
    assert room.resolver.former_labels() == {}


@pytest.mark.parametrize(("needs_gallery", "verdict"), [(False, "stranger"), (True, None)])
def test_labels_need_no_gallery(needs_gallery, verdict):
    room = Room(1, strangers_need_gallery=needs_gallery)
    room.show(1, look=1, times=9, gallery=())
    assert (room.said(), room.labels()) == ([verdict], ["person 1"])


def test_a_label_comes_back_for_minutes_and_goes_to_nobody_else():
    room = Room(1)
    room.show(1, look=1, times=4)
    room.hold(times=1200)
    room.hold(track(2), track(3))
    room.show(2, look=2, times=4)
    room.show(3, look=1, times=4)
    assert room.labels() == ["person 2", "person 1"]
    room.hold(times=6100)
    room.hold(track(4))
    room.show(4, look=1, times=4)
    assert room.labels() == ["person 3"]


@pytest.mark.parametrize(("look", "labels"), [(1, ["person 1", "person 2"]), (2, ["person 2", "person 1"])])
def test_after_a_pass_labels_are_withheld_until_one_of_the_two_is_seen(look, labels):
    room = two_people()
    pass_closely(room)
    assert room.labels() == ["", ""]
    assert room.resolver.is_urgent(1)
    room.show(1, look=look)
    assert room.labels() == labels


def test_a_swap_with_no_sign_in_the_tracks_moves_the_labels():
    room = two_people()
    for _ in range(6):
        room.show(1, look=2)
        room.show(2, look=1)
    assert room.labels() == ["person 2", "person 1"]


def test_two_who_look_the_same_keep_their_labels_but_never_guess_after_a_pass():
    room = two_people(second_look=1)
    pass_closely(room)
    for _ in range(9):
        room.show(1, look=1)
        room.show(2, look=1)
        assert {"person 1", "person 2"}.isdisjoint(room.labels())
    assert all(room.labels())


def test_one_odd_crop_costs_no_label():
    room = two_people()
    room.show(1, look=3)
    room.show(1, look=1)
    assert room.labels() == ["person 1", "person 2"]


@pytest.mark.parametrize(("look", "label"), [(1, "person 1"), (3, "person 3")])
def test_a_predicted_track_keeps_its_label_but_is_checked_when_it_is_found_again(look, label):
    room = two_people()
    room.hold(track(1, seen=False), times=25)
    assert room.labels() == ["person 1"]
    room.hold(track(1))
    assert room.labels() == [""]
    room.show(1, look=look, times=2)
    assert room.labels() == [label]


def test_a_label_leaves_a_predicted_track_for_the_one_that_has_its_person():
    room = two_people()
    room.hold(track(1, seen=False), track(3), times=10)
    room.show(3, look=1, times=2)
    assert room.labels() == ["", "person 1"]


def test_a_new_label_gives_way_to_the_earlier_one_once_the_views_show_it():
    room = two_people()
    room.hold(track(2), times=20)
    room.hold(track(2), track(3))
    room.show(3, look=3)
    assert room.labels() == ["person 2", "person 3"]
    room.show(3, look=1, times=12)
    assert room.labels() == ["person 2", "person 1"]


@pytest.mark.parametrize("has_left", [False, True])
def test_nothing_of_a_forgotten_person_leads_to_their_label(has_left):
    room = two_people()
    room.show(1, look=1, times=9, green=8)
    room.resolver.apply_name_changes(NameChanges({"green": "verdant"}, []))
    if has_left:
        room.hold(track(2), times=2)
    else:
        room.resolver.apply_name_changes(NameChanges({}, ["verdant"]))
        assert room.labels() == ["", "person 2"]
    room.hold(track(2), track(3))
    room.show(3, look=1, times=4)
    assert room.labels() == ["person 2", "person 3"]


def test_labels_outlast_a_restart_of_the_tracks_but_not_the_stream_id():
    room = two_people()
    for end, label in [(room.resolver.end_all_tracks, "person 1"), (room.resolver.reset, "person 3")]:
        end()
        room.hold(track(5))
        room.show(5, look=1, times=2)
        assert room.labels() == [label]


def test_only_the_latest_of_the_absent_are_remembered():
    memory = LabelMemoryConfig(most_absent_people=2)
    room = Room(config=IdentificationConfig(labels=LabelConfig(memory=memory)))
    given_labels = []
    for number, look in enumerate([1, 2, 3, 2, 1], 1):
        room.hold(track(number))
        room.show(number, look=look, times=3)
        given_labels += room.labels()
    assert given_labels == [f"person {k}" for k in (1, 2, 3, 2, 4)]


def test_what_everybody_at_a_site_shares_does_not_make_them_alike():
    def view(look, seed):
        vector = 1.5 * unit(100) + unit(look) + 0.5 * unit(1000 + seed)
        return vector / np.linalg.norm(vector)

    memory = LabelMemory(LabelMemoryConfig(most_views=8))
    for look in range(1, 5):
        label = memory.add_person(look, 0)
        for seed in range(20):
            memory.add_view(label, look, 0, view(look, 20 * look + seed))
    assert [len(each.views) for each in memory] == [8] * 4
    assert view(1, 0) @ view(5, 1) > 0.6
    assert max(memory.similarities(view(5, 1)).values()) < LabelConfig().even_similarity
    assert memory.similarities(view(1, 0))["person 1"] > 0.7


steps = st.one_of(
    st.tuples(st.just("show"), st.integers(1, 3), st.integers(1, 4), st.booleans(), st.floats(-8, 8)),
    st.tuples(st.just("hold"), st.lists(st.tuples(st.booleans(), st.booleans()), max_size=3)),
    st.tuples(st.just("forget")),
)


@given(st.lists(steps, max_size=40))
def test_no_label_is_ever_on_two_tracks_or_beside_a_name(history):
    room = Room(1, 2, 3)
    for kind, *values in history:
        if kind == "show":
            number, look, is_clear, green = values
            room.show(number, look=look, times=2, is_clear=is_clear, green=green)
        elif kind == "hold":
            places = enumerate(values[0], 1)
            room.hold(*(track(k, 0 if near else None, 3 * k, seen) for k, (near, seen) in places), times=3)
        else:
            room.resolver.apply_name_changes(NameChanges({}, ["green"]))
        people = room.resolver.people(room.tracks)
        labels = [each.label for each in people if each.label]
        assert len(labels) == len(set(labels))
        assert not any(each.name and each.label for each in people)


@given(st.lists(st.tuples(st.floats(-5, 5), st.floats(0, 1), st.floats(0, 1)), max_size=20))
def test_a_belief_always_adds_up_to_one(history):
    belief = LabelBelief()
    for log_ratio, probability, most in history:
        belief.update({"a": 0.3, "b": 0.2}, {"a": log_ratio})
        belief.decay(probability / 2)
        belief.mix(LabelBelief({"c": 1.0}, anybody=0), probability)
        belief.limit("c", most)
        assert belief.labels["c"] <= most
        belief.drop("b")
        assert belief.anybody + belief.newcomer + sum(belief.labels.values()) == pytest.approx(1)


def test_only_a_stranger_is_shown_as_one():
    people = [
        Person(track(7), identity, label=label)
        for identity in (Identity.UNDECIDED, Identity.STRANGER)
        for label in ("", "person 3")
    ]
    assert list(map(caption, people)) == ["#7", "person 3", "stranger", "stranger (person 3)"]
