"""Tests how faces name tracks and teach outfits, with a made-up identity service."""

import asyncio

import numpy as np
import pytest

from support.room import Room, track, unit
from whowhere import Box, Identification, Image, UnavailableError
from whowhere.results.identifications import signature_bytes
from whowhere.v1 import identity_pb2 as pb
from whowhere_services.common.person_view import has_own_face
from whowhere_services.common.stream_policy import LIVE
from whowhere_services.gateway.backends.identity import IdentitySession
from whowhere_services.gateway.identification.appearance import ClearCrop
from whowhere_services.gateway.identification.face_answers import split_answer
from whowhere_services.gateway.identification.track_identity import CropEvidence

IDS = {"ann": 1, "bob": 2, "eve": 3}


class Site(Room):
    """A room with a gallery. `outfits` gives the look of each person who has clothes enrolled."""

    def __init__(self, *numbers, faces=tuple(IDS), outfits=None, teaches=True):
        super().__init__(*numbers)
        self.faces, self.outfits, self.enrolments = set(faces), outfits or {}, []
        self.is_read_only, self.faces_sought, self._seen = False, 0, None
        self.session = IdentitySession(self, LIVE, self.resolver)
        if teaches:
            self.session.start_teaching("robot")

    def see(self, number, look, times=1, face=None, match=7.0):
        """Show crops of somebody in the clothes `look`. `face` is whose face they show, if any."""

        async def one_frame():
            self.hold(*self.tracks)
            is_sought = self.resolver.wants_face(number, self.now)
            self.faces_sought += is_sought
            self._seen = look, face if is_sought else None, match
            crop = ClearCrop(*(Image.from_file_bytes(bytes([look, part])) for part in (0, 1)))
            response = await self.session.identify([crop.body])
            clothes, found = split_answer(Identification.from_proto(response.identifications[0]))
            evidence = CropEvidence(self.now, clothes, response.enrolled, 1.0, True, crop, found)
            self.resolver.add_evidence(number, evidence)
            await self.session.teach()
            self.said()

        async def frames():
            for _ in range(times):
                await one_frame()

        asyncio.run(frames())

    async def identify(self, request, timeout_s):
        ids = {name: IDS[name] for name in IDS if name in self.faces or name in self.outfits}
        return pb.IdentifyResponse(
            identifications=[self._answer(ids, *self._seen) for _ in request.crops],
            enrolled=len(ids),
            with_face=len(self.faces),
            without_clothes=len(self.faces - self.outfits.keys()),
            ids=ids,
            names={person: name for name, person in ids.items()},
            newest_person=max(IDS.values()),
        )

    async def enroll(self, request):
        if self.is_read_only:
            raise UnavailableError("the gallery is read-only")
        self.enrolments.append(request)
        return pb.EnrollResponse(person=IDS.get(request.name, 0))

    def taught(self):
        """Return the looks that were taught, by the person's id."""
        looks = {}
        for request in self.enrolments:
            looks.setdefault(request.teaching.person, set()).update(crop.file[0] for crop in request.crops)
        return looks

    def _answer(self, names, look, face, match):
        signature = 0.9 * unit(look) + 0.436 * unit(self.now)
        answer = pb.Identification(signature=signature_bytes(signature / np.linalg.norm(signature)))
        for name in names:
            each = answer.candidates.add(name=name, has_face=name in self.faces)
            if name in self.outfits:
                each.has_clothes = True
                each.log_ratio = each.clothes_log_ratio = 8 if self.outfits[name] == look else -8
            if face and each.has_face:
                each.face_log_ratio = match if face == name else -7
        if face:
            named = face if face in self.faces and match > 3 else None
            answer.face.CopyFrom(pb.Face(weight=1, is_clear=True, name=named, others_log_ratio=-7))
        return answer


def test_a_face_gives_the_name_and_the_clothes_carry_it_to_the_next_track():
    site = Site(1, 2, teaches=False)
    site.see(2, look=2, times=9)
    site.see(1, look=1, times=4, face="ann")
    site.see(1, look=1, times=300)
    assert site.said() == ["ann", None]
    site.hold(track(2), times=100)
    site.hold(track(2), track(3))
    site.see(3, look=1, times=2)
    assert (site.said(), site.enrolments) == ([None, "ann"], [])


def test_a_face_wins_over_a_change_of_clothes():
    site = Site(1, outfits={"ann": 5, "bob": 6, "eve": 7})
    site.see(1, look=1, times=30)
    assert site.said() == ["stranger"]
    site.see(1, look=1, times=2, face="ann")
    site.see(1, look=1, times=100)
    assert site.said() == ["ann"]


@pytest.mark.parametrize(("face", "said"), [("mallory", "stranger"), ("bob", "bob"), ("ann", "ann")])
def test_a_clear_face_overrules_matching_clothes(face, said):
    site = Site(1, outfits={"ann": 1})
    site.see(1, look=1, times=30)
    assert site.said() == ["ann"]
    site.see(1, look=1, times=2, face=face)
    assert (site.said() == ["ann"]) == (face == "ann")
    site.see(1, look=1, face=face)
    site.see(1, look=1, times=30)
    assert site.said() == [said]


def test_a_face_says_nothing_about_somebody_who_has_none_enrolled():
    site = Site(1, faces=["bob"], outfits={"ann": 1})
    site.see(1, look=1, times=30, face="ann")
    assert site.said() == ["ann"]


@pytest.mark.parametrize("outfits", [{}, {"ann": 5}])
def test_only_a_face_makes_a_stranger_while_somebody_is_known_by_face_alone(outfits):
    site = Site(1, outfits=outfits)
    site.see(1, look=1, times=100)
    assert site.said() == [None]
    site.see(1, look=1, times=3, face="mallory")
    assert site.said() == ["stranger"]
    site.see(1, look=2, times=5)
    assert site.said() == [None]


def test_a_face_that_matches_cancels_those_that_did_not():
    site = Site(1)
    site.see(1, look=1, times=5, face="the back of a head")
    site.see(1, look=1, face="ann")
    assert site.said() == ["ann"]


def test_a_faint_likeness_of_a_face_never_adds_up_to_a_name():
    site = Site(1)
    site.see(1, look=1, times=100, face="ann", match=1.8)
    assert (site.said(), site.enrolments) == ([None], [])


@pytest.mark.parametrize(("faces", "sought"), [([], 0), (IDS, 3)])
def test_faces_are_sought_only_while_somebody_has_one_and_the_answer_is_open(faces, sought):
    site = Site(1, faces=faces, outfits={"eve": 5})
    site.see(1, look=1, times=70, face="ann")
    assert site.faces_sought == sought


def test_faces_teach_the_clothes_from_before_and_after_in_a_few_calls():
    site = Site(1)
    site.see(1, look=1, times=9)
    site.see(1, look=1, times=2, face="ann")
    assert [len(each.crops) for each in site.enrolments] == [11]
    site.see(1, look=1, times=300)
    assert (len(site.enrolments), site.taught()) == (4, {1: {1}})


def test_neither_clothes_nor_one_face_teach():
    site = Site(1, 2, outfits={"ann": 1})
    site.see(1, look=1, times=30)
    site.see(2, look=2, face="bob", match=9)
    site.see(2, look=2, times=30)
    assert site.said() == ["ann", "bob"]
    site.hold()
    asyncio.run(site.session.teach())
    assert site.enrolments == []


def test_clothes_that_the_gallery_knows_are_not_taught_again():
    site = Site(1, outfits={"ann": 1})
    site.see(1, look=1, times=30, face="ann")
    assert (site.said(), site.enrolments) == (["ann"], [])


def test_the_clothes_of_whoever_had_the_track_before_or_after_are_not_taught():
    site = Site(1)
    site.see(1, look=2, times=20)
    site.see(1, look=1, times=8)
    site.see(1, look=1, times=4, face="ann")
    site.see(1, look=3, times=30)
    assert (site.taught(), site.said()) == ({1: {1}}, [None])


def test_nothing_is_taught_after_the_track_may_have_swapped():
    site = Site(1)
    site.see(1, look=1, times=8, face="ann")
    site.hold(track(1, seen=False), times=15)
    site.hold(track(1))
    site.see(1, look=1, times=30)
    assert (site.said(), len(site.enrolments)) == (["ann"], 1)


def test_the_faces_and_crops_of_a_withdrawn_track_neither_name_nor_teach():
    site = Site(1)
    site.see(1, look=1, times=2)
    site.see(1, look=1, times=2, face="ann")
    assert (site.said(), site.enrolments) == (["ann"], [])
    site.resolver.withdraw(1)
    site.see(1, look=1, times=20)
    assert site.said() == [None]
    site.hold()
    asyncio.run(site.session.teach())
    assert (site.enrolments, site.resolver.can_confirm(1)) == ([], False)


def test_a_gallery_that_cannot_be_taught_costs_no_name(caplog):
    site = Site(1)
    site.is_read_only = True
    site.see(1, look=1, times=40, face="ann")
    assert (site.said(), caplog.text.count("read-only")) == (["ann"], 1)


def test_forgetting_reaches_somebody_who_is_absent():
    site = Site(1)
    site.see(1, look=1, times=9, face="ann")
    site.hold(times=2)
    site.faces.remove("ann")
    site.session._last_call_s -= 1
    asyncio.run(site.session.refresh_names())
    site.hold(track(2))
    site.see(2, look=1, times=4)
    assert (site.said(), site.labels()) == ([None], ["person 2"])


@pytest.mark.parametrize("with_face", [False, True])
def test_a_confirmation_overrules_faces_corrects_the_last_and_sends_heads_only_if_asked(with_face):
    site = Site(1, teaches=False)
    site.see(1, look=1, times=9, face="ann")
    for name in ("bob", "bob", "eve"):
        asyncio.run(site.session.confirm(1, name, 1.0, pb.Confirmation(), with_face=with_face))
        site.see(1, look=1, times=5, face="ann")
        assert site.said() == [name]
    assert [each.confirmation.corrects for each in site.enrolments] == [IDS["ann"], 0, IDS["bob"]]
    assert len(site.enrolments[0].heads) == 9 * with_face


@pytest.mark.parametrize(
    ("other", "is_own"),
    [
        (Box(160, 100, 210, 230), True),
        (Box(110, 150, 170, 300), True),
        (Box(105, 40, 145, 150), True),
        (Box(110, 90, 170, 250), False),
        (Box(105, 100, 150, 215), False),
    ],
    ids=["beside", "in front and lower", "behind and higher", "in front", "just behind"],
)
def test_a_face_is_not_sought_where_it_could_be_somebody_elses(other, is_own):
    assert has_own_face(Box(100, 100, 150, 230), [other]) == is_own
