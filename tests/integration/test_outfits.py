"""Enrolment stays clean, single outfits are listed and removed, and those that a face taught expire."""

import shutil
import time
from contextlib import nullcontext

import PIL.Image
import pytest

from support.faces import import_face
from support.gallery import BLUE, GREEN, YELLOW, event, named, serving_here, stored, views
from support.helpers import ROOT, eventually, json_lines, run, succeed
from support.postgres import postgres
from whowhere import InvalidInputError, NotFoundError
from whowhere.images import as_messages
from whowhere.v1 import identity_pb2 as pb


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def location(request, tmp_path_factory):
    with postgres() if request.param == "postgresql" else nullcontext() as server:
        yield server.url if server else tmp_path_factory.mktemp("gallery") / "gallery.db"


@pytest.fixture(scope="module")
def service(location):
    with serving_here(location) as client:
        yield client


@pytest.fixture
def client(service):
    for person in list(service.people()):
        service.forget(person.person)
    return service


def enroll(client, crops, **fields):
    with client._calling():
        return client._stub.Enroll(pb.EnrollRequest(crops=as_messages(crops), **fields))


def confirm(client, name, crops, corrects=0, caller="guard"):
    confirmation = pb.Confirmation(caller=caller, robot="guard", corrects=corrects)
    return enroll(client, crops, name=name, confirmation=confirmation)


def teach(client, person, crops):
    return enroll(client, crops, teaching=pb.Teaching(person=person, robot="guard"))


def held(client):
    return {each.name: each.views for each in client.people()}


def kinds(client, name):
    return [("face" if each.is_face else "clothes", each.origin) for each in client.outfits(name)]


def test_a_passer_by_is_left_out_but_a_second_outfit_is_kept(client):
    enrolled = client.enroll_crops("ann", [*views(GREEN, 9), *views(YELLOW, 3), *views(GREEN, 9, 9)])
    assert (enrolled.views, list(enrolled.left_out)) == (18, [9, 10, 11])
    assert client.enroll_crops("bob", [*views(BLUE, 15), *views(YELLOW, 5, 20)]).left_out == {}
    assert (named(client, GREEN, BLUE, YELLOW), len(client.outfits("bob"))) == (["ann", "bob", "bob"], 2)


@pytest.mark.parametrize("again", [views(GREEN), views(GREEN, 10, 4)], ids=["same", "overlapping"])
def test_the_same_crops_under_another_name_replace_the_mistyped_one(client, again):
    client.enroll("Mihcael", views(GREEN))
    client.record([event("identified", "Mihcael")])
    assert client.enroll_crops("Michael", again).merged == ("Mihcael",)
    assert (held(client), named(client, GREEN)) == ({"Michael": 10}, ["Michael"])
    assert client.locate("Michael") is not None
    assert [each.action for each in client.audit()][-3:] == ["correct", "merge", "enroll"]


def test_somebody_who_was_given_anothers_crops_keeps_their_own(client):
    client.enroll("ann", views(GREEN))
    client.enroll("ann", views(BLUE))
    enrolled = client.enroll_crops("bob", views(BLUE))
    assert (enrolled.taken_from, enrolled.merged) == (("ann",), ())
    assert (held(client), named(client, GREEN, BLUE)) == ({"ann": 10, "bob": 10}, ["ann", "bob"])


def test_people_who_only_dress_alike_or_share_a_stray_crop_both_stay(client):
    client.enroll("ann", views(GREEN))
    assert client.enroll_crops("bob", views(GREEN, 10, 9)).taken_from == ()
    assert held(client) == {"ann": 10, "bob": 10}


def test_a_corrected_confirmation_takes_the_outfit_even_with_later_crops(client):
    mistyped = confirm(client, "Mihcael", views(GREEN, 6)).person
    (correction,) = confirm(client, "Michael", views(GREEN, 6, 6), mistyped).corrections
    assert (correction.name, correction.merged, held(client)) == ("Mihcael", True, {"Michael": 6})


@pytest.mark.parametrize("known", ["for long", "from another confirmation", "to another caller"])
def test_a_corrected_confirmation_never_merges_somebody_who_was_known(client, location, known):
    ann = confirm(
        client, "ann", views(GREEN, 6), caller="desk" if known == "to another caller" else "guard"
    ).person
    client.record([event("identified", "ann")])
    if known == "for long":
        stored(location, "update audit set stored_ns = stored_ns - 3600000000000")
    elif known == "from another confirmation":
        confirm(client, "ann", views(GREEN, 6, 6))
    (correction,) = confirm(client, "bob", views(GREEN, 6, 6), ann).corrections
    assert (correction.merged, held(client), named(client, GREEN)) == (False, {"ann": 0, "bob": 6}, ["bob"])
    assert (client.locate("ann").name, client.locate("bob")) == ("ann", None)
    client.merge("ann", "bob")
    assert (held(client), client.locate("bob").name) == ({"bob": 6}, "bob")


def test_a_correction_takes_neither_other_clothes_nor_what_a_user_enrolled(client):
    client.enroll("ann", views(GREEN, 4))
    confirm(client, "ann", views(BLUE, 6))
    ann = confirm(client, "ann", views(GREEN, 6, 20)).person
    confirm(client, "bob", views(GREEN, 8, 20), ann)
    assert sorted((each.origin, each.views) for each in client.outfits("ann")) == [
        ("confirm", 6),
        ("enroll", 4),
    ]


def test_one_outfit_is_removed_but_never_the_last_or_anothers(client, location):
    client.enroll("bob", views(YELLOW))
    for top in (GREEN, BLUE):
        client.enroll("ann", views(top))
    green, blue = client.outfits("ann")
    assert abs(green.stored_unix_ns - time.time_ns()) < 600 * 10**9
    for wrong in (client.outfits("bob")[0].id, 2**64 - 1):
        with pytest.raises(NotFoundError):
            client.remove_outfit("ann", wrong)
    client.remove_outfit("ann", green.id)
    assert (named(client, GREEN, BLUE), list(client.audit())[-1].action) == ([None, "ann"], "remove")
    with pytest.raises(InvalidInputError, match="forget them"):
        client.remove_outfit("ann", blue.id)
    client.forget("ann")
    assert stored(location, "select count(*) from view_checksums") == [(10,)]


def test_a_taught_outfit_stays_apart_from_a_users_and_is_not_exported(client):
    ann = import_face(client, "ann", 0)
    expires_ns = teach(client, ann, views(BLUE)).expires_unix_ns
    assert (expires_ns - time.time_ns()) / 3600e9 == pytest.approx(24, abs=0.1)
    answer = client._stub.Identify(pb.IdentifyRequest())
    assert (named(client, BLUE), answer.with_face, answer.without_clothes) == (["ann"], 1, 1)

    client.enroll("ann", views(GREEN))
    exported = list(client.export_outfits())
    teach(client, ann, views(GREEN, 10, 5))
    assert (list(client.export_outfits()), len(exported)) == (exported, 2)
    assert kinds(client, "ann") == [
        ("face", "import"),
        ("clothes", "face"),
        ("clothes", "enroll"),
        ("clothes", "face"),
    ]
    assert (
        teach(client, ann, views(BLUE)).expires_unix_ns
        == client.outfits("ann")[1].expires_unix_ns
        > expires_ns
    )

    client.remove_outfit("ann", client.outfits("ann")[0].id)
    assert (kinds(client, "ann"), named(client, BLUE)) == ([("clothes", "enroll")], [None])


def test_a_face_teaches_only_its_own_person_and_takes_nothing_from_a_user(client):
    bob = client.enroll_crops("bob", views(BLUE)).person
    ann = import_face(client, "ann", 0)
    assert (list(teach(client, ann, views(BLUE)).corrections), held(client)["bob"]) == ([], 10)
    # An operator overrules a face.
    confirm(client, "bob", views(BLUE, 6, 20), ann)
    assert kinds(client, "ann") == [("face", "import")]
    client.forget("ann")
    for person in (ann, bob):
        with pytest.raises(NotFoundError):
            teach(client, person, views(GREEN))


def test_a_taught_outfit_reaches_another_replica_and_expires_there_too(tmp_path):
    path = tmp_path / "gallery.db"
    with serving_here(path) as writer, serving_here(path, access="read") as reader:
        teach(writer, import_face(writer, "ann", 0), views(BLUE))
        eventually(lambda: named(reader, BLUE) == ["ann"])
    with serving_here(path, taught_hours=1 / 3600) as writer:
        teach(writer, 1, views(BLUE))
    with serving_here(path, access="read") as reader:
        eventually(lambda: named(reader, BLUE) == [None])
        assert (held(reader), len(reader.outfits("ann"))) == ({"ann": 1}, 1)
    with serving_here(path):
        eventually(lambda: stored(path, "select count(*) from outfits") == [(1,)])


def test_a_name_is_corrected_in_a_gallery_of_an_earlier_format(tmp_path):
    path = shutil.copy(ROOT / "tests/data/galleries/0001.db", tmp_path)
    with serving_here(path, method="esom") as client:
        assert [(each.origin, each.stored_unix_ns) for each in client.outfits("green")] == [("enroll", None)]
        assert client.enroll_crops("Green", views(GREEN)).merged == ("green",)


def test_the_commands_name_the_files_left_out_and_remove_an_outfit(tmp_path):
    (folder := tmp_path / "crops" / "ann").mkdir(parents=True)
    for number, crop in enumerate([*views(YELLOW, 1), *views(GREEN, 6), *views(BLUE, 6)]):
        PIL.Image.fromarray(crop).save(folder / f"{number}.png")
    with serving_here(tmp_path / "gallery.db") as client:
        where = "--identity", client.address
        said = run("enroll", folder.parent, *where).stderr
        assert ("left out 1 crop" in said, said.split()[-1]) == (True, str(folder / "0.png"))
        first, second = json_lines(succeed("people", "outfits", "ann", *where, "--json"))
        succeed("people", "remove-outfit", "ann", first["id"], *where)
        assert [each.id for each in client.outfits("ann")] == [second["id"]]
