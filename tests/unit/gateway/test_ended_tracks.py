"""Tests the confirming of people who have left."""

import asyncio

import pytest

from support.room import Room, track
from whowhere.errors import NotFoundError
from whowhere.v1 import identity_pb2
from whowhere_services.common.stream_policy import LIVE
from whowhere_services.gateway.backends.identity import IdentitySession


class Gallery:
    """Stands for the identity service, and keeps the looks of the crops that were enrolled."""

    def __init__(self, room):
        self.looks, self._session = {}, IdentitySession(self, LIVE, room.resolver)

    async def enroll(self, request):
        self.looks[request.name] = [crop.file[0] for crop in request.crops]
        return identity_pb2.EnrollResponse(person=len(self.looks))

    def confirm(self, whom, name):
        return asyncio.run(self._session.confirm(whom, name, 1.0, identity_pb2.Confirmation()))


def two_strangers():
    room = Room(1, 2)
    room.show(1, look=1, times=20)
    room.show(2, look=2, times=5)
    return room, Gallery(room)


@pytest.mark.parametrize("whom", [1, "person 1"])
def test_somebody_who_left_can_be_named_once(whom):
    room, gallery = two_strangers()
    room.hold(track(2), times=2900)
    assert (gallery.confirm(whom, "ann"), gallery.looks) == (12, {"ann": [1] * 12})
    assert room.said() == ["stranger"]
    with pytest.raises(NotFoundError):
        gallery.confirm(whom, "ann")


def test_a_label_names_the_track_that_has_it_now():
    room, gallery = two_strangers()
    gallery.confirm("person 2", "ann")
    assert (room.said(), gallery.looks) == (["stranger", "ann"], {"ann": [2] * 5})


def test_the_crops_go_after_five_minutes():
    room, gallery = two_strangers()
    room.hold(times=3010)
    with pytest.raises(NotFoundError, match="nobody with the label 'person 1'"):
        gallery.confirm("person 1", "ann")


def test_no_crop_is_kept_of_somebody_who_has_had_a_name_on_any_track():
    room, _ = two_strangers()
    room.hold(track(3))
    room.show(3, look=1, times=9, green=8)
    room.hold(times=2)
    assert [number for number in (1, 2, 3) if room.resolver.clear_crops(number)] == [2]


def test_the_oldest_tracks_make_room():
    room = Room()
    for number in range(1, 26):
        room.hold(track(number))
        room.show(number, look=number, times=13)
    room.hold()
    assert [number for number in range(1, 26) if room.resolver.can_confirm(number)] == list(range(6, 26))


def test_the_sides_that_somebody_showed_earlier_are_learned_too():
    room = Room(1)
    # Each crop is like the one before it, and the last is unlike the first.
    for step in range(20):
        room.show(1, look=1, turn=step / 14)
    assert (room.labels(), len(room.resolver.clear_crops(1))) == (["person 1"], 20)
