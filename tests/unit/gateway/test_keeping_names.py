"""Tests when a name lasts through poor views, and when it must not, with made-up crops."""

import pytest

from support.room import Room, track


def room_with_green(*others):
    """Return a room in which track 1 has matched "green" well."""
    room = Room(1, *others)
    room.show(1, look=1, times=9, green=8)
    return room


def test_a_name_lasts_through_a_change_of_light_that_costs_the_label():
    room = room_with_green()
    room.show(1, look=2, times=5, green=0)
    assert room.said() == ["green"]
    room.show(1, look=2, times=6, green=0)
    assert room.said() != ["green"]


def test_one_clear_mismatch_ends_that():
    room = room_with_green()
    room.show(1, look=2, green=-3)
    room.show(1, look=2, times=4, green=0)
    assert room.said() == [None]


@pytest.mark.parametrize("is_seen", [True, False])
def test_so_does_a_time_in_which_the_track_may_have_passed_to_somebody_else(is_seen):
    room = room_with_green()
    if is_seen:
        room.hold(track(1), times=25)
    else:
        for _ in range(2):
            room.hold(track(1, seen=False), times=12)
            room.hold(track(1))
            room.show(1, look=1, green=1, quality=0.1)
    room.show(1, look=2, times=5, green=0)
    assert room.said() == [None]


@pytest.mark.parametrize(("is_clear", "said"), [(True, None), (False, "green")])
def test_a_partly_hidden_person_is_not_held_to_a_mismatch(is_clear, said):
    room = Room(1)
    room.show(1, look=1, times=2, green=-4, is_clear=is_clear)
    room.show(1, look=1, green=6)
    assert room.said() == [said]


def test_somebody_does_not_take_the_name_of_a_person_who_walks_in_front_of_them():
    room = Room(1, 2)
    room.show(1, look=1, times=2, green=3.5)
    room.show(2, look=2, times=4, green=8, is_clear=False)
    assert room.said() == ["green", None]


@pytest.mark.parametrize(("had_name", "said"), [(False, "stranger"), (True, None)])
def test_a_track_that_had_a_name_takes_longer_to_be_called_a_stranger(had_name, said):
    room = room_with_green() if had_name else Room(1)
    room.show(1, look=2, times=4)
    assert room.said() == [said]
    room.show(1, look=2, times=3)
    assert room.said() == ["stranger"]
