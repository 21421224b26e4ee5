"""Tests maps, areas, history and robots' states in the identity service, on SQLite and on PostgreSQL."""

import itertools
import random
import shutil
import time
from dataclasses import replace
from functools import partial

import pytest
from prometheus_client import REGISTRY

from support.gallery import BLUE, GREEN, event, sighting, stored, views
from support.helpers import ROOT, eventually
from support.postgres import postgres
from support.site import plain_map, rectangle, site_here
from whowhere import Area, EventFilter, EventKind, InvalidInputError, NotFoundError, RobotStatus, Visit
from whowhere.v1 import identity_pb2
from whowhere_services.identity.storage import history, robots, visits

SECOND = 10**9
NOON = 1_700_000_000 * SECOND
_streams = itertools.count()


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def location(request, tmp_path_factory):
    if request.param == "sqlite":
        yield tmp_path_factory.mktemp("site") / "gallery.db"
    else:
        with postgres() as server:
            yield server.url


@pytest.fixture(scope="module")
def clients(location):
    with site_here(location) as (identity, site):
        identity.enroll("ann", views(GREEN, 2))
        identity.enroll("bob", views(BLUE, 2))
        yield identity, site


@pytest.fixture
def identity(clients, location):
    for table in ("events", "event_areas", "sightings", "robots", "areas", "maps"):
        stored(location, f"delete from {table}")
    return clients[0]


@pytest.fixture
def site(clients, identity):
    return clients[1]


def track(*steps, stream=None, number=1, robot="guard"):
    """Return a track's events. Each step is seconds after noon, a kind, the areas, and more fields."""
    key = {"robot": robot, "stream_id": stream or f"s{next(_streams)}", "track": number}
    return [
        event(
            kind, stamp_ns=at * SECOND, unix_ns=NOON + at * SECOND, areas=tuple(areas.split()), **key, **more
        )
        for at, kind, areas, more in steps
    ]


def spans(found):
    return [(each.area, (each.start_unix_ns - NOON) / SECOND, each.duration_s) for each in found]


def test_maps_and_areas_are_stored_audited_and_versioned(identity, site):
    last_audit, before = list(identity.audit())[-1].number, site.layout().version
    site.set_map(ground := plain_map("ground"))
    store, door = rectangle("store", 0, 0, 2, 2, map="ground"), rectangle("door", 0, 0, 1, 1, frame="laser")
    site.set_areas([store, door])
    layout = site.layout()
    assert (layout.maps, layout.areas) == ((replace(ground, png=b""),), (door, store))
    assert site.map("ground") == ground
    site.set_areas([store])
    assert site.layout().version == layout.version != before
    with pytest.raises(InvalidInputError, match="'store' lies on this map"):
        site.remove_map("ground")
    assert site.set_areas([door], remove_others=True) == ["store"]
    site.remove_map("ground")
    with pytest.raises(NotFoundError, match="no map called 'ground'"):
        site.map("ground")
    assert [f"{each.action} {each.detail}" for each in identity.audit(last_audit)] == [
        *("set_map ground", "set_area store", "set_area door", "remove_area store", "remove_map ground")
    ]


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        (Area("b", ((0, 0), (1, 1), (1, 0), (0, 1))), "edges cross"),
        (rectangle("b", 0, 0, 1, 1, map="attic"), "no map called 'attic'"),
        (rectangle("a", 0, 0, 1, 1), "given twice"),
    ],
)
def test_one_wrong_area_changes_nothing(site, wrong, cause):
    with pytest.raises(InvalidInputError, match=cause):
        site.set_areas([rectangle("a", 0, 0, 1, 1), wrong])
    assert site.layout().areas == ()


def passes(each, chosen):
    seen = each.sighting
    return (
        chosen.name in ("", seen.name)
        and chosen.label in ("", seen.label)
        and chosen.robot in ("", seen.robot)
        and chosen.area in ("", each.area, *seen.areas)
        and (not chosen.kinds or each.kind in chosen.kinds)
        and (seen.is_stranger or not chosen.strangers_only)
        and chosen.since_unix_ns <= seen.unix_ns < (chosen.until_unix_ns or 2**63)
    )


def test_every_search_gives_what_testing_each_event_gives(identity, site, monkeypatch):
    """Many events share a time, and a call tests so few rows that most searches are cut short."""
    monkeypatch.setattr(history, "_MAX_ROWS_TESTED", 24)
    draw, kinds = random.Random(0), [EventKind.APPEARED, EventKind.EXITED, EventKind.LEFT]
    values = {"name": ["ann", "bob"], "label": ["person 1", "person 2"], "robot": ["r1", "r2"]}

    def drawn_event():
        fields = {key: draw.choice(options) for key, options in values.items()}
        fields |= {"unix_ns": NOON + draw.randrange(20), "is_stranger": draw.random() < 0.5}
        drawn = event(draw.choice(kinds).name, areas=("Hall", "store")[: draw.randrange(3)], **fields)
        return replace(drawn, area=draw.choice(["", "hall", "store"]))

    identity.record([drawn_event() for _ in range(150)])
    everything = sorted(identity.events(follow=False), key=lambda each: (each.sighting.unix_ns, each.cursor))
    values |= {"area": ["hall", "Hall", "store"], "kinds": [kinds[:1], kinds[1:]], "strangers_only": [True]}
    values |= {"since_unix_ns": [NOON + 5], "until_unix_ns": [NOON + 15]}
    for _ in range(25):
        chosen = EventFilter(
            **{key: draw.choice(values[key]) for key in draw.sample(list(values), draw.randrange(5))}
        )
        oldest_first, found, token = draw.random() < 0.5, [], None
        while token != "":
            page = site.events_page(chosen, token or "", 17, oldest_first=oldest_first)
            assert len(page.events) == 17 or not page.next_token
            found, token = [*found, *page.events], page.next_token
        assert found == [each for each in everything if passes(each, chosen)][:: 1 if oldest_first else -1], (
            chosen
        )


def test_a_wrong_search_is_refused_with_its_cause(site):
    with pytest.raises(NotFoundError, match="nobody in the gallery is called 'eve'"):
        site.events_page(EventFilter(name="eve"))
    with pytest.raises(InvalidInputError, match="before its start"):
        site.visits("ann", NOON, NOON - 1)
    with pytest.raises(InvalidInputError, match="page token"):
        site.events_page(token="9" * 19 + "-1")


def test_an_event_is_stored_once_and_keeps_its_id(identity, site):
    entered = event("entered", "ann", track=1, areas=("hall", "store"))
    both = [replace(entered, area="hall"), replace(entered, area="store")]
    identity.record(both)
    identity.record(both)
    ids = [each.id for each in site.events(oldest_first=True)]
    assert ids == [each.id for each in identity.events(follow=False)]
    # An id must be the same in every release.
    assert ids == ["bc767888cb0c7317e3c76ac393633070", "bc5c7d81579707edcdc444ca8844e5bf"]


def test_visits_include_the_time_before_a_person_was_named_and_no_other_persons_time(identity, site):
    ann, bob, stranger = {"name": "ann"}, {"name": "bob"}, {"label": "person 1", "is_stranger": True}
    as_stranger = (0, "appeared", "hall", {}), (2, "stranger", "hall", stranger), (10, "left", "", stranger)
    named = (
        (100, "appeared", "hall", {}),
        (110, "entered", "store", {}),
        (115, "identified", "store", ann | {"label": "person 1"}),
        (120, "exited", "", ann),
        (125, "identified", "", bob),
        (140, "left", "", bob),
    )
    another = (
        (50, "appeared", "store", {}),
        (52, "stranger", "store", {"label": "person 2"}),
        (60, "left", "", {}),
    )
    for number, steps in enumerate((as_stranger, another, named), 1):
        identity.record(track(*steps, stream="day", number=number))
    # The same label in another stream is somebody else.
    identity.record(track(*((at + 200, *rest) for at, *rest in as_stranger)))
    identity.record(
        sightings=[
            sighting("ann", stream_id="day", track=3, stamp_ns=124 * SECOND, unix_ns=NOON + 124 * SECOND)
        ]
    )
    assert spans(site.visits("ann")) == [("hall", 0, 10), ("hall", 100, 10), ("store", 110, 10), ("", 120, 4)]
    assert spans(site.visits("bob")) == [("", 125, 15)]
    assert spans(site.visits("ann", NOON + 105 * SECOND, NOON + 112 * SECOND)) == [
        ("hall", 105, 5),
        ("store", 110, 2),
    ]


def test_two_robots_and_a_broken_track_give_one_visit_however_the_answer_is_divided(
    identity, site, monkeypatch
):
    for start, end, robot in ((0, 20, "a"), (10, 40, "b"), (45, 60, "a"), (200, 210, "b"), (300, 310, "b")):
        steps = (start, "identified", "store", {"name": "ann"}), (end, "left", "", {"name": "ann"})
        identity.record(track(*steps, robot=robot))
    whole = site.visits("ann")
    assert whole[0] == Visit("store", "", ("a", "b"), NOON, NOON + 60 * SECOND)
    assert spans(whole[1:]) == [("store", 200, 10), ("store", 300, 10)]
    monkeypatch.setattr(visits, "_MAX_TRACKS", 0)
    assert site.visits("ann") == whole


def test_forgetting_leaves_nothing_of_a_person_in_the_index_by_area(identity, site, location):
    identity.enroll("eve", views((200, 30, 30), 2))
    identity.record(track((0, "entered", "store", {}), (1, "identified", "store", {"name": "eve"})))
    identity.record(track((5, "entered", "store", {})))
    identity.forget("eve")
    assert stored(location, "select area, unix_ns from event_areas") == [("store", NOON + 5 * SECOND)]
    assert len(list(site.events(EventFilter(area="store")))) == 1


def report(identity, *statuses):
    """Send reports, each as the second at which its stream began, its own second, and a state."""
    messages = [
        RobotStatus(
            "r", f"s{began}", state != "offline", state == "blind", "", NOON + began, NOON + at
        ).to_proto()
        for began, at, state in statuses
    ]
    identity._stub.Record(identity_pb2.RecordRequest(robots=messages))


def robot_events(identity):
    return " ".join(each.kind.name.lower().removeprefix("robot_") for each in identity.events(follow=False))


@pytest.mark.parametrize(
    ("statuses", "expected"),
    [
        ([(0, 1, "ok"), (0, 2, "blind"), (0, 3, "blind"), (0, 4, "ok")], "online blind seeing"),
        ([(0, 1, "blind"), (0, 2, "offline"), (3, 4, "ok")], "online blind offline online"),
        # The robot moves to another gateway, and the first one notices that late.
        ([(0, 1, "ok"), (2, 3, "ok"), (0, 4, "blind"), (0, 5, "offline")], "online"),
        # The first gateway could not report until the robot was on the second.
        ([(2, 3, "ok"), (0, 1, "ok"), (0, 2, "offline")], "online"),
        # The second gateway's clock is behind.
        ([(5, 6, "ok"), (0, 1, "ok"), (5, 7, "offline"), (0, 2, "ok")], "online offline online"),
    ],
)
def test_a_robot_that_streams_ends_up_online_and_a_repeated_call_adds_nothing(
    identity, site, statuses, expected
):
    report(identity, *statuses)
    report(identity, *statuses)
    assert robot_events(identity) == expected
    assert [(each.is_online, each.is_blind) for each in site.robots()] == [(True, False)]


def test_a_robot_whose_gateway_is_silent_goes_offline_and_stays_listed(identity, site, monkeypatch):
    monkeypatch.setattr(robots, "TIMEOUT_S", 0)
    counted = partial(REGISTRY.get_sample_value, "whowhere_stored_events_total", {"kind": "robot_offline"})
    before = counted()
    report(identity, (0, 1, "ok"))
    eventually(lambda: (robot_events(identity), counted()) == ("online offline", before + 1))
    assert [(each.robot, each.is_online) for each in site.robots()] == [("r", False)]


def test_all_history_expires_but_maps_and_areas_do_not(tmp_path):
    with site_here(path := tmp_path / "gallery.db") as (identity, site):
        site.set_areas([rectangle("store", 0, 0, 1, 1)])
        identity.record(track((0, "entered", "store", {})))
        report(identity, (0, 1, "ok"), (0, 2, "offline"))
    for table in ("events", "robots"):
        stored(path, f"update {table} set stored_ns = {time.time_ns() - 31 * 86_400 * SECOND}")
    with site_here(path) as (_, site):
        assert (list(site.events()), site.robots(), len(site.layout().areas)) == ([], [], 1)
    assert stored(path, "select * from event_areas") == []


def test_an_older_gallerys_events_can_be_searched(tmp_path):
    with site_here(shutil.copy(ROOT / "tests/data/galleries/0002.db", tmp_path)) as (identity, site):
        first, second = identity.events(follow=False)
        assert list(site.events(oldest_first=True)) == [first, second]
        assert list(site.events(EventFilter(name="green"))) == [second]
