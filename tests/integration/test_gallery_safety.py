"""Reading a gallery changes nothing, and changing one touches only the person who was meant."""

import shutil
import sqlite3
import stat
import time
from contextlib import closing

import pytest

from support import hall
from support.bags import writing
from support.gallery import BLUE, GREEN, event, named, serving_here, sighting, stored, views
from support.helpers import ROOT, json_lines, run, succeed
from whowhere import Image, NotFoundError, RefusedError, UnavailableError
from whowhere.v1 import identity_pb2
from whowhere_services.identity.storage import dialects, scrubbing

SAMPLES = ROOT / "tests/data/galleries"


def contents(folder):
    return {each.name: each.read_bytes() for each in folder.iterdir() if each.is_file()}


@pytest.fixture
def backup(tmp_path):
    """Return a gallery whose history is from 1970."""
    with serving_here(path := tmp_path / "backup.db") as client:
        client.enroll("green", views(GREEN))
        client.record([event("identified", "green")])
    for table in ("events", "sightings", "audit"):
        stored(path, f"update {table} set stored_ns = 1")
    return path


def test_commands_that_only_read_change_no_byte_and_show_old_history(backup, tmp_path_factory):
    crop = tmp_path_factory.mktemp("crop") / "crop.jpg"
    crop.write_bytes(Image.jpeg(views(GREEN)[0]).message.file)
    before = contents(backup.parent)
    for words, said in (
        ("people list", "last seen"),
        ("people locate green", "last seen"),
        ("people events", "identified"),
        ("people audit", "enroll"),
        (f"identify {crop}", "green"),
    ):
        assert said in succeed(*words.split(), "--gallery", backup)
    assert contents(backup.parent) == before


def test_a_replay_that_does_not_record_changes_no_byte(backup, tmp_path_factory):
    with writing(bag := tmp_path_factory.mktemp("bag") / "hall") as writer:
        writer.robot(hall.drive(1))
    before = contents(backup.parent)
    assert len(json_lines(succeed("replay", bag, "--gallery", backup))) == 10
    assert contents(backup.parent) == before


def test_an_export_adds_only_its_audit_record_and_none_to_a_read_only_file(backup, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports")
    succeed("people", "export", folder / "1.jsonl", "--gallery", backup)
    assert stored(backup, "select action from audit") == [("enroll",), ("export",)]
    assert stored(backup, "select count(*) from events") == [(1,)]
    backup.chmod(0o400)
    before = contents(backup.parent)
    done = run("people", "export", folder / "2.jsonl", "--gallery", backup)
    assert (done.returncode, "no audit record" in done.stderr) == (0, True)
    assert (contents(backup.parent), (folder / "2.jsonl").read_text()) == (
        before,
        (folder / "1.jsonl").read_text(),
    )


@pytest.mark.parametrize("access", ["read", "export"])
def test_an_older_format_is_read_whole_without_being_migrated(tmp_path, access):
    path = shutil.copy(SAMPLES / "0001.db", tmp_path / "odd ?#%20 name.db")
    before = contents(tmp_path)
    with serving_here(path, access=access) as client:
        assert (
            {each.name for each in client.export_outfits()}
            == {each.name for each in client.people()}
            != set()
        )
        with pytest.raises(RefusedError, match="reading only"):
            client.forget(next(client.people()).name)
    assert contents(tmp_path) == before


def test_a_migration_first_keeps_a_private_copy(tmp_path):
    def dump(path):
        with closing(sqlite3.connect(path)) as database:
            return list(database.iterdump())

    path = shutil.copy(SAMPLES / "0001.db", tmp_path / "staff.db")
    before = dump(path)
    for _ in range(2):
        with serving_here(path):
            pass
    (copy,) = tmp_path.glob("staff.db.format-0001-*.db")
    assert (dump(copy) == before != dump(path), stat.S_IMODE(copy.stat().st_mode)) == (True, 0o600)
    name = stored(path, "select name from people")[0][0]
    assert copy.name in run("people", "forget", name, "--gallery", path).stderr


def test_a_ninth_outfit_costs_no_earlier_one(tmp_path):
    tops = [(red, green, blue) for red in (20, 230) for green in (20, 230) for blue in (20, 230)]
    looks = [[crop[::step] for crop in views(top, 5)] for step in (1, -1) for top in tops]
    with serving_here(tmp_path / "gallery.db") as client:
        counts = [client.enroll("ann", crops) for crops in looks]
        assert (counts[-1], next(client.people()).outfits > 8) == (5 * len(looks), True)


def test_forgetting_removes_what_they_left_as_a_stranger(tmp_path):
    def track(number, label, *more, **fields):
        kinds = ("appeared", ""), ("stranger", label), *more
        return [event(kind, track=number, label=own, **fields) for kind, own in kinds]

    with serving_here(tmp_path / "gallery.db") as client:
        client.enroll("Zelda", views(GREEN))
        theirs = [
            *track(1, "stranger 3", ("left", "stranger 3")),
            *track(2, "stranger 3"),
            event("identified", "Zelda", track=2),
        ]
        # On this track they were named at once, and the gateway knew them for the stranger of track 5.
        theirs += [*track(5, "stranger 5"), event("identified", "Zelda", track=6, label="stranger 5")]
        # On this track they had a new label at first, until the gateway knew them again.
        theirs += track(7, "stranger 7", ("left", "stranger 5"))
        others = [
            *track(3, "stranger 4"),
            *track(1, "stranger 3", stream_id="other"),
            event("left", track=5, label="stranger 6"),
        ]
        client.record([*theirs, *others])
        client.forget("Zelda")
        left = [(each.kind, each.sighting) for each in client.events(follow=False)]
    assert left == [(each.kind, each.sighting) for each in others]


def test_an_id_never_leads_to_somebody_else(tmp_path):
    with serving_here(tmp_path / "gallery.db") as client:
        client.enroll("stripes", views(GREEN))
        client.enroll("other", views(BLUE))
        other, stripes = (each.person for each in client.people())
        client.rename(stripes, "Sam")
        client.rename(other, "stripes")
        client.forget(stripes)
        assert [(each.name, each.person) for each in client.people()] == [("stripes", other)]
        for gone in (stripes, 2**64 - 1):
            for action in (
                client.forget,
                lambda who: client.rename(who, "x"),
                lambda who: client.merge(other, who),
            ):
                with pytest.raises(NotFoundError):
                    action(gone)


def test_forgetting_a_mistyped_name_rewrites_nothing(tmp_path):
    with serving_here(path := tmp_path / "gallery.db") as client:
        client.enroll("green", views(GREEN))
        before = path.read_bytes(), path.stat().st_mtime_ns
        with pytest.raises(NotFoundError):
            client.forget("grene")
        assert (path.read_bytes(), path.stat().st_mtime_ns) == before


def test_a_forgetting_that_broke_off_is_finished_by_repeating_it(tmp_path, monkeypatch):
    def failing(database):
        raise database.unavailable("the disk is full")

    with serving_here(path := tmp_path / "gallery.db") as client:
        client.enroll("green", views(GREEN))
        with monkeypatch.context() as patch:
            patch.setattr(scrubbing, "_rewrite_sqlite", failing)
            with pytest.raises(UnavailableError, match="disk is full"):
                client.forget("green")
        assert stored(path, "pragma freelist_count") != [(0,)]
        with pytest.raises(NotFoundError):
            client.forget("green")
        assert stored(path, "pragma freelist_count") == stored(path, "pragma user_version") == [(0,)]


def test_naming_and_health_go_on_while_a_rewrite_locks_the_file(tmp_path, monkeypatch):
    # The lock outlasts this wait several times, as the rewrite of a large gallery outlasts the real one.
    monkeypatch.setattr(dialects, "_LOCK_WAIT_S", 0.2)
    with serving_here(path := tmp_path / "gallery.db") as client, closing(sqlite3.connect(path)) as rewriter:
        client.enroll("green", views(GREEN))
        assert named(client, GREEN) == ["green"]
        rewriter.execute("begin exclusive")
        for _ in range(15):
            time.sleep(0.1)
            # Naming fails on the same check as health does.
            assert named(client, GREEN) == ["green"]
        assert client._stub.Identify(identity_pb2.IdentifyRequest(expected=["new"])).missing == ["new"]


def test_one_crop_needs_no_list(tmp_path):
    crop = views(GREEN)[0]
    with serving_here(tmp_path / "gallery.db") as client:
        assert client.enroll("green", crop) == 1
        for one in (crop, Image.jpeg(crop), crop[None]):
            assert [each.name for each in client.identify(one)] == ["green"]
            assert len(client.verify("green", one)) == 1
        assert len(client.identify(crop[..., 0])) == len(list(client.export_outfits("green"))) == 1


@pytest.mark.parametrize("odd", ["gr\u200been", "\u200b", "\u0915\u093c" * 101])
def test_a_name_that_an_earlier_release_stored_stays_in_reach(tmp_path, odd):
    with serving_here(path := tmp_path / "gallery.db") as client:
        client.enroll("placeholder", views(GREEN))
    stored(path, f"update people set name = '{odd}'")
    with serving_here(path) as client:
        assert named(client, GREEN) == [odd]
        client.record(sightings=[sighting(odd)])
        assert (client.locate(odd).name, client.verify(odd, views(GREEN, 1))[0].accepted) == (odd, True)
        outfits = list(client.export_outfits([odd]))
        client.rename(odd, "Greta")
        assert (client.import_outfits(outfits), len(list(client.people()))) == (1, 2)
