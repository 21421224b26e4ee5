"""Each test runs on SQLite and on PostgreSQL, against two replicas that share the database."""

import dataclasses
import itertools
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import numpy as np
import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from hypothesis import given, settings
from hypothesis import strategies as st

from support.gallery import BLUE, GREEN, YELLOW, event, named, serving, serving_here, sighting, stored, views
from support.helpers import eventually, metric
from support.postgres import postgres
from whowhere import Image, InvalidInputError, LimitError
from whowhere.errors import NotFoundError
from whowhere.identity import Outfit
from whowhere.images import as_image
from whowhere.results.sightings import EventKind
from whowhere.transport import open_channel
from whowhere.v1 import identity_pb2 as pb
from whowhere.v1 import identity_pb2_grpc
from whowhere_services.identity.storage import schema
from whowhere_services.identity.storage.database import Database


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def location(request, tmp_path_factory):
    if request.param == "sqlite":
        yield tmp_path_factory.mktemp("gallery") / "gallery.db"
    else:
        with postgres() as server:
            yield server.url


@pytest.fixture(scope="module")
def replicas(location):
    with serving(location) as first, serving(location) as second:
        yield first, second


@pytest.fixture
def one(replicas):
    """Return a replica of a gallery with nobody in it."""
    first, _ = replicas
    for person in list(first.people()):
        first.forget(person.name)
    return first


@pytest.fixture
def other(replicas):
    return replicas[1]


@pytest.fixture
def stub(one):
    with open_channel(one.address) as channel:
        yield identity_pb2_grpc.IdentityStub(channel)


@pytest.fixture
def start(one):
    """Return the cursor at which this test's events begin."""
    one.record([event()])
    return next(one.events(latest=1)).cursor


def messages(crops):
    return [as_image(crop).message for crop in crops]


def kinds_and_names(client, after):
    return [(each.kind.name.lower(), each.sighting.name) for each in client.events(after, follow=False)]


def test_the_migrations_make_the_schema(location):
    with closing(Database(location)) as database, database.transaction() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []


def test_a_replica_sees_its_own_changes_at_once_and_then_the_other_does(one, other):
    for change, name in [
        (lambda: one.enroll("green", views(GREEN)), "green"),
        (lambda: one.rename("green", "lime"), "lime"),
        (lambda: one.forget("lime"), None),
    ]:
        change()
        assert named(one, GREEN) == [name]
        eventually(lambda name=name: named(other, GREEN) == [name])


def test_a_person_is_named_in_each_of_their_outfits_and_a_repeated_call_adds_nothing(one):
    assert one.enroll("Zoe\u0308", views(GREEN)) == 10
    assert one.enroll(" Zo\u00eb ", views(GREEN)) == 10
    assert one.enroll("Zo\u00eb", views(BLUE)) == 20
    assert one.enroll("Zo\u00eb", views(GREEN)) == 20
    assert named(one, GREEN, BLUE) == ["Zo\u00eb"] * 2
    assert [(each.name, each.outfits, each.views) for each in one.people()] == [("Zo\u00eb", 2, 20)]


def test_enrolling_one_person_retrains_nobody_else(one, location):
    one.enroll("green", views(GREEN))
    before = stored(location, "select * from outfits")
    one.enroll("blue", views(BLUE))
    assert stored(location, "select * from outfits order by id")[: len(before)] == before


def test_two_replicas_lose_none_of_each_others_views(one, other):
    with ThreadPoolExecutor(4) as pool:
        counts = pool.map(lambda k: (one, other)[k % 2].enroll("green", views(GREEN, 1, k)), range(8))
        assert sorted(counts) == list(range(1, 9))


@pytest.mark.parametrize(
    ("name", "pictures", "cause"),
    [
        ("new", [*views(YELLOW), Image.from_file_bytes(b"junk")], "crop 11: the image cannot be decoded"),
        ("new", [], "at least one crop"),
        (" ", views(YELLOW), "name is empty"),
        ("a\x1b[2J", views(YELLOW), "control character"),
        ("n" * 201, views(YELLOW), "limit of 200"),
    ],
)
def test_a_bad_enrolment_is_refused_and_stores_nothing(one, location, name, pictures, cause):
    with pytest.raises(InvalidInputError, match=cause):
        one.enroll(name, pictures)
    assert stored(location, "select * from people") == []


def test_identify_rates_the_expected_and_knows_of_those_just_enrolled_elsewhere(one, other, stub):
    other.enroll("blue", views(BLUE))
    request = pb.IdentifyRequest(
        crops=messages(views(GREEN, 1)), expected=["blue", "gone"], with_signatures=True
    )
    response = stub.Identify(request)
    (answer,) = response.identifications
    assert (response.missing, response.enrolled) == (["gone"], 1)
    assert [(each.name, each.log_ratio < 0) for each in answer.candidates] == [("blue", True)]
    assert np.linalg.norm(np.frombuffer(answer.signature, "<f4")) == pytest.approx(1, abs=1e-3)


def test_a_claim_is_accepted_only_of_its_person(one):
    one.enroll("green", views(GREEN))
    one.enroll("blue", views(BLUE))
    true, false = one.verify("green", views(GREEN, 1, 50) + views(BLUE, 1, 50))
    assert (true.accepted, false.accepted) == (True, False)
    assert true.score > 0.5 > false.score > 0


def test_an_unknown_name_is_not_found(one):
    one.enroll("green", views(GREEN, 1))
    for call in (
        one.locate,
        one.forget,
        lambda name: one.verify(name, views(GREEN, 1)),
        lambda name: one.rename(name, "new"),
        lambda name: one.merge(name, "green"),
        lambda name: one.merge("green", name),
        lambda name: list(one.export_outfits(["green", name])),
    ):
        with pytest.raises(NotFoundError, match="nobody in the gallery is called 'Green'"):
            call("Green")
    assert [each.name for each in one.people()] == ["green"]


def test_pages_hold_everybody_once_in_code_point_order(one):
    names = ["%_", "Zed", "a'); drop table people; --", "zed", "\u674e", "\U0001f600"]
    for name in reversed(names):
        one.enroll(name, views(GREEN, 1))
    first = one.people_page(size=3)
    one.forget(names[2])
    second = one.people_page(first.next_token, 3)
    assert [each.name for each in first.people + second.people] == names
    assert (first.enrolled, second.enrolled, second.next_token) == (6, 5, "")
    with pytest.raises(LimitError, match="limit of 1000"):
        one.people_page(size=1001)


def test_renaming_keeps_the_history_and_takes_nobodys_name(one, start):
    one.enroll("green", views(GREEN, 1))
    one.enroll("blue", views(BLUE, 1))
    one.record([event("identified", "green", x=7.0)])
    with pytest.raises(InvalidInputError, match="already; if they are one person, merge"):
        one.rename("green", " blue")
    one.rename("green", "lime")
    assert one.locate("lime").x == 7
    assert kinds_and_names(one, start) == [("identified", "lime")]


def test_merging_gives_one_person_the_outfits_and_history_of_both(one, start):
    one.enroll("green", views(GREEN))
    one.enroll("blue", views(BLUE))
    one.record(
        [event("identified", "blue", track=0), event("identified", "green", track=0, stamp_ns=2, x=5.0)]
    )
    with pytest.raises(InvalidInputError, match="into themselves"):
        one.merge("blue", "blue")
    one.merge("green", "blue")
    assert [(each.name, each.outfits, each.views, each.last_seen.x) for each in one.people()] == [
        ("blue", 2, 20, 5)
    ]
    assert named(one, GREEN, BLUE) == ["blue"] * 2
    assert kinds_and_names(one, start) == [("identified", "blue")] * 2


def test_an_export_comes_back_whole_and_only_once(one):
    one.enroll("green", views(GREEN))
    one.enroll("blue", views(BLUE))
    answers, outfits = one.identify(views(GREEN, 2, 50)), list(one.export_outfits())
    assert list(one.export_outfits(["green"])) == outfits[1:]
    one.forget("green")
    assert [one.import_outfits(outfits), one.import_outfits(outfits)] == [1, 0]
    assert list(one.export_outfits()) == outfits
    assert one.identify(views(GREEN, 2, 50)) == answers


def test_an_import_with_one_bad_outfit_stores_nothing(one):
    one.enroll("green", views(GREEN, 2))
    (good,) = one.export_outfits()
    one.forget("green")
    not_numbers = np.full(good.dimensions, np.nan, "<f4").tobytes()
    for field, value in [
        ("name", ""),
        ("descriptor", "other\0"),
        ("dimensions", 0),
        ("views", b"123"),
        ("views", b""),
        ("views", not_numbers),
        ("prototypes", b""),
        ("spacing", np.nan),
    ]:
        bad = Outfit.FromString(good.SerializeToString())
        setattr(bad, field, value)
        with pytest.raises(InvalidInputError):
            one.import_outfits([good, bad])
    assert list(one.people()) == []


def test_locate_gives_the_last_sighting_whatever_the_order_of_arrival_and_the_robots_clocks(one, other):
    one.enroll("green", views(GREEN, 1))
    assert one.locate("green") is None
    early = sighting("green", robot="old", stamp_ns=10**18)
    last = sighting("green", stamp_ns=5, frame="image", x=None, y=None, confidence=0.5)
    other.record(sightings=[last])
    one.record(sightings=[early, dataclasses.replace(last, stamp_ns=4, x=9.0)])
    assert one.locate("green") == last


def test_a_gateways_clock_in_the_future_does_not_pin_a_person(one):
    one.enroll("green", views(GREEN, 1))
    one.record(sightings=[sighting("green", unix_ns=2**62)])
    one.record(sightings=[sighting("green", x=4.0)])
    assert one.locate("green").x == 4


def test_events_come_back_as_recorded_and_a_repeated_call_adds_none(one, other, start):
    one.enroll("green", views(GREEN, 1))
    events = [event(), event("identified", "green"), event("stranger", label="stranger 1"), event("left")]
    strangers = metric(one, "whowhere_stored_events_total", kind="stranger")
    for replica in (one, one, other):
        replica.record(events + events[:1])
    assert [dataclasses.replace(each, cursor=0) for each in other.events(start, follow=False)] == events
    assert [each.kind for each in one.events(latest=2, follow=False)] == [EventKind.STRANGER, EventKind.LEFT]
    assert metric(one, "whowhere_stored_events_total", kind="stranger") == strangers + 1


def test_a_watcher_who_keeps_reconnecting_misses_nothing_while_both_replicas_write(one, other, start):
    batches = [[event() for _ in range(1 + 600 * (k == 20))] for k in range(80)]
    sent, seen, cursor = [each.sighting.track for batch in batches for each in batch], [], start
    with ThreadPoolExecutor(6) as pool:
        writes = [pool.submit((one, other)[k % 2].record, batch) for k, batch in enumerate(batches)]
        for replica in itertools.cycle([one, other]):
            was_done = all(write.done() for write in writes)
            for each in replica.events(cursor, follow=False):
                seen.append(each.sighting.track)
                cursor = each.cursor
            if was_done:
                break
    assert sorted(seen) == sent


def test_a_watcher_from_now_gets_a_cursor_at_once_and_then_another_replicas_events(other, stub, start):
    call = stub.WatchEvents(pb.WatchEventsRequest(latest=0))
    assert next(call) == pb.WatchEventsResponse(cursor=start)
    other.record([event(x=3.0)])
    assert next(each.sighting.x for response in call for each in response.events) == 3
    call.cancel()


def test_a_cursor_of_another_gallery_is_refused(one, start):
    with pytest.raises(InvalidInputError, match="not this gallery's"):
        next(one.events(start + 1))


def test_forgetting_takes_the_history_and_late_calls_do_not_bring_the_name_back(one, other, stub, start):
    one.enroll("green", views(GREEN, 1))
    one.enroll("blue", views(BLUE, 1))
    own = [event(track=1), event("identified", "green", track=1)]
    one.record([*own, event(), event("identified", "blue")], [sighting("green")])
    one.forget("green")
    other.record([own[1], event("left", "green", track=1)], [sighting("green")])
    with pytest.raises(Exception, match="NOT_FOUND"):
        stub.Enroll(pb.EnrollRequest(name="green", crops=messages(views(GREEN, 1)), known_only=True))
    assert kinds_and_names(one, start) == [("appeared", None), ("identified", "blue"), ("left", None)]
    assert [each.name for each in one.people()] == ["blue"]
    one.enroll("green", views(GREEN, 1))
    assert one.locate("green") is None


def test_each_change_and_export_leaves_an_audit_record_that_outlives_the_name(one, other, stub):
    after = max((each.number for each in one.audit()), default=0)
    one.enroll("green", views(GREEN, 2))
    confirmation = pb.Confirmation(caller="front desk", robot="guard")
    stub.Enroll(pb.EnrollRequest(name="blue", crops=messages(views(BLUE, 1)), confirmation=confirmation))
    assert stub.Enroll(pb.EnrollRequest(name="nobody", confirmation=confirmation)).views == 0
    outfits = list(one.export_outfits(["green"]))
    one.merge("green", "blue")
    list(one.export_outfits())
    one.forget("blue")
    one.import_outfits(outfits)
    one.rename("green", "lime")
    records = list(other.audit(after))
    first = records[0].person
    assert [(each.action, each.caller, each.person, each.name, each.detail) for each in records] == [
        ("enroll", "local", first, None, "crops: 2"),
        ("confirm", "front desk", first + 1, None, "new person, crops: 1, robot: guard"),
        ("confirm", "front desk", None, None, "crops: 0, robot: guard"),
        ("export", "local", first, None, ""),
        ("merge", "local", first, None, f"into person {first + 1}"),
        ("export", "local", None, None, "everybody (1)"),
        ("forget", "local", first + 1, None, ""),
        ("import", "local", first + 2, "lime", "new outfits: 1"),
        ("rename", "local", first + 2, "lime", ""),
    ]
    assert abs(records[0].unix_ns - time.time_ns()) < 600 * 10**9


TEXTS = st.text(max_size=3) | st.just("green")
SIGHTINGS = st.builds(
    sighting,
    name=st.none() | TEXTS,
    robot=TEXTS,
    stream_id=TEXTS,
    frame=TEXTS,
    track=st.integers(0, 2**64 - 1),
    stamp_ns=st.integers(-(2**63), 2**63 - 1),
    unix_ns=st.integers(-(2**63), 2**63 - 1),
    x=st.none() | st.floats(),
    confidence=st.floats(0, 1) | st.floats(width=32),
)


def test_any_request_is_answered_or_refused_as_invalid(one):
    one.enroll("green", views(GREEN, 1))

    @settings(max_examples=40)
    @given(SIGHTINGS, TEXTS, st.integers(0, 2**64 - 1), st.integers(0, 2**32 - 1))
    def holds(seen, text, large, small):
        for call in (
            lambda: one.record([dataclasses.replace(event("left"), sighting=seen)], [seen]),
            lambda: one.locate(text),
            lambda: one.people_page(text, small),
            lambda: next(one.events(large, follow=False), None),
            lambda: next(one.events(latest=small, follow=False), None),
            lambda: next(one.audit(large), None),
        ):
            with suppress(InvalidInputError):
                call()

    holds()


def test_old_rows_expire_by_the_servers_clock_and_the_gallery_remembers_how_soon(one, location, start):
    def age(table, days, rows="true"):
        stored(location, f"update {table} set stored_ns = stored_ns - {days * 86400 * 10**9} where {rows}")

    assert stored(location, "select keep_days, audit_days from state") == [(30, 365)]
    with serving_here(location, keep_days=90, audit_days=50):
        pass
    for name, days in [("blue", 89), ("green", 91)]:
        one.enroll(name, views(GREEN, 1))
        one.record([event("identified", name, robot=name, stamp_ns=0, unix_ns=1)])
        for table in ("events", "sightings"):
            age(table, days, f"robot = '{name}'")
    age("audit", 51)
    with serving_here(location) as restarted:
        assert kinds_and_names(restarted, start) == [("identified", "blue")]
        assert [each.last_seen is None for each in restarted.people()] == [False, True]
        assert list(restarted.audit()) == []
