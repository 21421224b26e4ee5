"""Tests that what a misaligned camera has shown of a track gives no verdict and no outfit later."""

from support.room import Room, track


def test_a_withdrawn_track_has_no_crops_to_enrol_and_is_no_stranger():
    room = Room(1, 2)
    room.show(1, look=1, times=12)
    room.show(2, look=2, times=12)
    assert room.said() == ["stranger", "stranger"]
    room.resolver.withdraw(1)
    assert (room.said(), room.resolver.clear_crops(1)) == ([None, "stranger"], [])
    # One crop brings the label back, and must not bring the verdict with it.
    room.show(1, look=1)
    assert (room.said()[0], room.labels()[0], len(room.resolver.clear_crops(1))) == (None, "person 1", 1)


def test_a_track_that_has_ended_is_withdrawn_too():
    room = Room(1)
    room.show(1, look=1, times=12)
    room.hold(track(2))
    assert room.resolver.can_confirm(1)
    room.resolver.withdraw(1)
    assert not room.resolver.can_confirm(1)
