"""Tests how the evidence that somebody is a stranger gathers, with made-up crops."""

import pytest

from support.room import Room, track
from whowhere_services.gateway.identification.gallery_names import NameChanges


def test_somebody_who_resembles_a_different_person_in_each_crop_is_a_stranger():
    room = Room(1)
    for name in ("blue", "green", "red") * 3:
        room.show(1, look=1, **{"blue": -2, "green": -2, "red": -2, name: 1.5})
    assert room.said() == ["stranger"]


def test_somebody_who_is_only_a_little_unlike_everybody_is_a_stranger_after_ten_crops():
    room = Room(1)
    room.show(1, look=1, times=10, green=0)
    assert room.said() == ["stranger"]


def test_poor_crops_never_make_a_stranger():
    room = Room(1)
    room.show(1, look=1, times=100, is_clear=False)
    assert room.said() == [None]


@pytest.mark.parametrize(("look", "said"), [(1, "stranger"), (2, None)])
def test_the_evidence_goes_with_the_person_to_their_next_track(look, said):
    room = Room(1)
    room.show(1, look=1, times=2)
    room.hold(track(2))
    room.show(2, look=look, times=2)
    assert room.said() == [said]


@pytest.mark.parametrize(("is_in_view", "said"), [(True, "stranger"), (False, None)])
def test_a_faint_resemblance_is_ruled_out_while_that_person_is_seen_elsewhere(is_in_view, said):
    room = Room(1, 2)
    room.show(1, look=1, times=9, green=8)
    room.hold(*room.tracks, times=30)
    for _ in range(12):
        room.show(1, look=1, times=int(is_in_view), green=8)
        room.show(2, look=2, green=1.2)
    assert room.said() == ["green", said]


def test_a_bad_spell_does_not_make_a_stranger_of_somebody_who_matched_well():
    room = Room(1)
    room.show(1, look=1, times=9, green=8)
    room.show(1, look=1, times=6)
    assert room.said() == [None]


def test_the_evidence_of_an_absent_person_follows_the_gallery():
    room = Room(1)
    room.show(1, look=1, times=5)
    room.hold()
    room.resolver.apply_name_changes(NameChanges({"green": "lime"}, ["red"]))
    for person, name in enumerate(("blue", "green", "lime", "red"), 1):
        room.resolver.gallery_names.confirmed(name, person)
    room.resolver.likely_names()
    assert set(room.resolver.gallery_names.ids) == {"blue", "lime"}


@pytest.mark.parametrize(("look", "times", "said"), [(1, 6, "green"), (1, 12, None), (2, 6, "stranger")])
def test_a_name_lasts_through_a_few_weak_views_of_the_same_person(look, times, said):
    room = Room(1)
    room.show(1, look=1, times=9, green=8)
    room.show(1, look=look, times=times, green=0 if look == 1 else -2)
    assert room.said() == [said]
