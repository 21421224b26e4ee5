"""A forgotten person is in no file, in no replica's memory, and in no call that was under way."""

import gc
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from google.protobuf.message import Message

from support.gallery import BLUE, GREEN, event, named, serving, serving_here, sighting, views
from support.helpers import eventually
from whowhere import WhowhereError
from whowhere_services.identity.recognition import Outfit, Recogniser

BACKWARDS = "nettogrof yletelpmoC"


def name():
    """Return the name as a new string each time, so that no test keeps it in memory."""
    return BACKWARDS[::-1]


def fill(client):
    client.enroll(name(), views(GREEN))
    client.enroll("blue", views(BLUE))
    for _ in range(5):
        theirs = {"name": name(), "frame": "their room"}
        events = [each for _ in range(40) for each in (event("identified", **theirs), event("left", "blue"))]
        client.record(events, [sighting(**theirs)])
    assert named(client, GREEN) == [name()]


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_no_byte_of_theirs_stays_in_the_file_or_beside_it(tmp_path, journal):
    path = tmp_path / "gallery.db"

    with serving_here(path) as client, closing(sqlite3.connect(path)) as other_program:
        other_program.execute(f"pragma journal_mode = {journal}")
        fill(client)
        # This leaves copies in free pages, as an older release did where SQLite lacked secure_delete.
        other_program.executescript(
            "pragma secure_delete = off; create table t as select * from outfits, people; drop table t"
        )
        (outfit,) = client.export_outfits([name()])
        traces = [name().encode(), b"their room", outfit.views[:64], outfit.prototypes[-64:]]

        def found():
            everything = b"".join(each.read_bytes() for each in tmp_path.iterdir())
            return [trace in everything for trace in traces]

        assert found() == [True] * 4
        client.forget(name())
        assert found() == [False] * 4
        assert named(client, BLUE) == ["blue"]


def in_memory():
    """Return how many live objects hold the name, and how many outfits there are."""
    gc.collect()
    holders = gc.get_objects()
    # Python does not track a tuple or dict that holds only text and numbers.
    held = gc.get_referents(*holders)
    held += gc.get_referents(
        *(each for each in held if type(each) in (tuple, dict) and not gc.is_tracked(each))
    )
    texts = (str(each) for each in held if issubclass(type(each), str | Message))
    return sum(name() in text for text in texts), sum(type(each) is Outfit for each in holders)


def test_a_replica_drops_a_person_whom_another_forgets(tmp_path):
    path = tmp_path / "gallery.db"

    with serving_here(path) as client:
        _, outfits_before = in_memory()
        fill(client)
        client.locate(name())
        watcher = client.events(latest=2)
        assert [next(watcher).sighting.name for _ in range(2)] == [name(), "blue"]
        names, outfits = in_memory()
        assert (names > 0, outfits) == (True, outfits_before + 2)
        with serving(path) as other:
            other.forget(name())
            other.record([event()])
        next(watcher)
        eventually(lambda: in_memory() == (0, outfits_before + 1))
        watcher.close()


def test_an_enrolment_holds_up_no_call_and_does_not_undo_a_forgetting(tmp_path, monkeypatch):
    reached, may_go_on, learn = threading.Event(), threading.Event(), Recogniser.learn

    def slowly(*args):
        if not reached.is_set():
            reached.set()
            may_go_on.wait(60)
        return learn(*args)

    with serving_here(tmp_path / "gallery.db") as client:
        client.enroll("green", views(GREEN))
        monkeypatch.setattr(Recogniser, "learn", slowly)
        with ThreadPoolExecutor(1) as pool:
            late = pool.submit(client.enroll, "green", views(GREEN, 3, 20))
            assert reached.wait(60)
            client.enroll("blue", views(BLUE))
            client.record([event("identified", "green")])
            assert named(client, GREEN, BLUE) == ["green", "blue"]
            client.forget("green")
            assert not late.done()
            may_go_on.set()
            with pytest.raises(WhowhereError, match="forgotten, renamed or merged during the call"):
                late.result()
        assert [each.name for each in client.people()] == ["blue"]


def test_a_running_service_deletes_what_expires(tmp_path):
    with serving_here(tmp_path / "gallery.db", keep_days=1 / 86400) as client:
        client.enroll("green", views(GREEN, 1))
        client.record([event("identified", "green")])
        eventually(lambda: not client.locate("green") and not list(client.events(follow=False)))
