"""Tests the rules file, and when a rule raises an alert."""

import itertools
import textwrap
from contextlib import closing
from dataclasses import replace
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.alerts import rules_file
from support.examples import examples
from support.receivers import SECRET
from whowhere import InvalidInputError
from whowhere.results.sightings import Event, EventKind, Sighting
from whowhere_tools.alerts.actions import alerts_of
from whowhere_tools.alerts.engine import RuleEngine
from whowhere_tools.alerts.messages import describe
from whowhere_tools.alerts.rule_file import read_rule_file
from whowhere_tools.alerts.schedule import Schedule, parse_days, parse_hours
from whowhere_tools.alerts.state import State, StateFolder

BERLIN = ZoneInfo("Europe/Berlin")
STORE = ("store",)
_ids = itertools.count()


def ns(text):
    return int(datetime.fromisoformat(text).timestamp()) * 10**9


# This is a Monday.
START = ns("2026-03-02T18:59+01:00")


def at(seconds, kind, who="", areas=(), track=1, robot="guard", stream="s", label=""):
    """Return an event. `who` is "stranger", a name, or empty for somebody who is undecided."""
    unix_ns, is_stranger = START + round(seconds * 1e9), who == "stranger"
    name, track = None if is_stranger else who or None, 0 if kind.startswith("robot") else track
    seen = Sighting(
        robot, stream, track, unix_ns, name, unix_ns=unix_ns, areas=areas, is_stranger=is_stranger
    )
    return Event(EventKind[kind.upper()], replace(seen, label=label), id=str(next(_ids)))


@pytest.fixture
def rules(tmp_path):
    return lambda **rule: read_rule_file(rules_file(tmp_path, {"rule": rule})).rules


def seconds_of(alerts):
    return [(each.unix_ns - START) / 1e9 for each in alerts]


def raised(rules, *events, end=3600):
    return seconds_of(alerts_of(rules, events, START + end * 10**9))


@pytest.mark.parametrize(
    ("chosen", "expected"),
    [
        ({"who": "strangers"}, [2]),
        ({"who": "unidentified"}, [12]),
        ({"who": ["strangers", "unidentified"]}, [2, 12]),
        ({"who": "known"}, [3, 4]),
        ({"names": "Zoe\u0308"}, [4]),
        ({"who": "strangers", "names": ["007"]}, [2, 3]),
        ({"who": "anybody"}, [0, 0, 0, 0]),
        ({"who": "anybody", "robots": "porter"}, []),
        ({"who": "anybody", "areas": "hall"}, []),
    ],
)
def test_a_rule_chooses_who_and_where(rules, chosen, expected):
    events = [at(0, "appeared", areas=STORE, track=track) for track in (1, 2, 3, 4)]
    events += [at(2, "stranger", "stranger", STORE), at(3, "identified", "007", STORE, 2)]
    events += [at(4, "identified", "Zo\xeb", STORE, 3), at(12, "unidentified", "", STORE, 4)]
    assert raised(rules(**chosen, cool_down=0), *events) == expected


def test_a_stranger_who_is_found_while_inside_counts_from_when_they_entered(rules):
    events = at(0, "appeared"), at(5, "entered", "", STORE), at(20, "stranger", "stranger", STORE)
    (alert,) = alerts_of(rules(who="strangers", areas="store", **{"for": "10s"}), events, START + 10**12)
    assert seconds_of([alert]) == [20]
    assert describe(alert) == "A stranger has been in store for 0:00:15, seen by guard."
    assert raised(rules(who="strangers", areas="store", **{"for": "1m"}), *events) == [65]


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        ([at(9, "exited", "stranger")], []),
        ([at(11, "exited", "stranger")], [10]),
        ([at(9, "left", "stranger")], []),
        ([at(9, "identified", "alice", STORE)], []),
        ([at(9, "robot_offline")], []),
        ([at(9, "robot_offline"), at(12, "robot_online", stream="new")], []),
        ([at(9, "robot_offline"), at(9.5, "robot_online")], [10]),
        ([at(9, "appeared", stream="new")], []),
        ([at(9, "left", stream="old")], [10]),
        ([at(9, "robot_blind")], [10]),
        ([at(5, "exited", "stranger"), at(7, "entered", "stranger", STORE)], [17]),
        ([at(60, "lingering", "stranger", STORE)], [10]),
    ],
)
def test_a_duration_counts_an_unbroken_stay(rules, ending, expected):
    rule = rules(who="strangers", areas="store", cool_down=0, **{"for": 10})
    assert raised(rule, at(0, "stranger", "stranger", STORE), *ending) == expected


def test_doubt_does_not_hide_a_stranger_but_holds_a_name_back(rules):
    entering = at(5, "entered", "", STORE)
    assert raised(rules(who="strangers", areas="store"), at(0, "stranger", "stranger"), entering) == [5]
    alice, named = rules(names="alice", areas="store"), at(0, "identified", "alice")
    assert raised(alice, named, entering) == [16]
    assert raised(alice, named, entering, at(8, "identified", "bob", STORE)) == []
    assert raised(alice, named, entering, at(14, "unidentified", "", STORE)) == []


def test_somebody_who_is_still_there_when_the_hours_begin_counts(rules):
    rule, inside = rules(who="strangers", hours="19:00-07:00"), at(0, "stranger", "stranger")
    assert raised(rule, inside) == [60]
    assert raised(rule, inside, at(59, "left")) == []


def test_a_cool_down_delays_those_who_stay(rules):
    strangers = [at(second, "stranger", "stranger", STORE, track=second) for second in (1, 10, 20)]
    rule = rules(who="strangers", areas="store", cool_down="5m")
    assert raised(rule, *strangers) == [1, 301, 601]


def visit(start, end, track, who="stranger", label=""):
    kind = "stranger" if who == "stranger" else "identified"
    return [at(start, kind, who, STORE, track, label=label), at(end, "left", track=track)]


WAS = "A stranger was in store for 0:00:05 during the cool-down, seen by guard."
IS = "A stranger is in store, seen by guard."


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        (visit(10, 15, 2), [(60, WAS)]),
        ([at(10, "stranger", "stranger", STORE, 2), at(15, "exited", "stranger", track=2)], [(60, WAS)]),
        ([at(10, "stranger", "stranger", STORE, 2), at(15, "robot_offline")], [(60, WAS)]),
        ([*visit(10, 15, 2), *visit(70, 75, 3)], [(60, WAS), (120, WAS)]),
        ([*visit(10, 15, 2), *visit(200, 205, 3)], [(60, WAS), (200, IS)]),
        (
            [each for n in range(2, 252) for each in visit(10, 15, n)],
            [(60, f"{WAS} 249 other people came and went since the last alert.")],
        ),
        (
            [*visit(10, 15, 2), *visit(59.9, 99, 3)],
            [(60, f"{IS} One other person came and went since the last alert.")],
        ),
        # The first stranger's track breaks, or they step out and in again. That is what a cool-down is for.
        (visit(10, 15, 2, label="person 1"), []),
        (visit(10, 15, 1), []),
        (
            [*visit(10, 15, 2, label="person 2"), *visit(20, 22, 3, label="person 2")],
            [(60, WAS.replace("stranger", "stranger (person 2)"))],
        ),
        ([at(10, "stranger", "stranger", STORE, 2), *visit(12, 15, 2, "alice")], []),
    ],
)
def test_those_who_come_and_go_in_a_cool_down_are_reported_in_one_alert_at_its_end(rules, later, expected):
    events = [*visit(0, 5, 1, label="person 1"), *later]
    _, *alerts = alerts_of(rules(who="strangers", areas="store"), events, START + 10**12)
    assert list(zip(seconds_of(alerts), map(describe, alerts), strict=True)) == expected


def test_a_cool_down_adds_no_alert_that_the_rule_would_not_raise_or_has_raised(rules):
    rule = rules(who="strangers", areas="store", **{"for": 10})
    assert raised(rule, *visit(0, 15, 1), *visit(20, 29, 2)) == [10]
    assert raised(rule, *visit(0, 15, 1), *visit(20, 31, 2)) == [10, 70]
    assert raised(rules(who="known"), *visit(0, 5, 1, "alice"), *visit(10, 15, 2, "alice")) == [0]
    blind = [at(second, f"robot_{kind}") for second, kind in enumerate(["blind", "seeing"] * 2)]
    assert raised(rules(robot_is="blind", **{"for": 0}), *blind) == [0]


def test_a_missed_person_outlasts_a_restart_unless_they_are_forgotten(rules, tmp_path):
    rule, events = rules(who="strangers"), [*visit(0, 5, 1), *visit(10, 15, 2, label="person 2")]
    engine = RuleEngine(rule)
    for event in events:
        engine.follow(event)
    with closing(StateFolder(tmp_path / "state")) as folder:
        folder.save(State(1, 4, 0, cooling=engine.cooling, missed=engine.missed))
        saved = folder.load()
    assert "person 2" not in (tmp_path / "state/alerts-state.json").read_text()
    stored = {each.id: each for each in events}
    for revisions, expected in ((stored, engine.advance(START + 10**12)), (dict.fromkeys(stored), [])):
        resumed = RuleEngine(rule, saved.subjects, saved.cooling, saved.missed)
        resumed.revise({each.id: revisions[each.id] for each in saved.events})
        assert resumed.advance(START + 10**12) == expected
    assert seconds_of(saved.missed) == [60]


def test_each_area_and_each_name_has_its_own_cool_down(rules):
    people = ("alice", STORE), ("bob", STORE), ("alice", ("hall",)), ("alice", STORE)
    events = [at(number, "identified", *each, track=number) for number, each in enumerate(people, 1)]
    assert raised(rules(who="known", areas=["store", "hall"]), *events) == [1, 2, 3, 61]


def test_an_event_that_was_held_up_is_not_lost_to_a_later_cool_down(rules):
    engine = RuleEngine(rules(who="strangers", areas="store"))
    events = at(500, "stranger", "stranger", STORE), at(100, "stranger", "stranger", STORE, robot="porter")
    assert [seconds_of(engine.follow(each)) for each in events] == [[500], [100]]


def test_a_robot_that_stays_offline_or_blind_is_reported_and_one_that_reconnects_is_not(rules):
    kinds = {
        0: "online",
        5: "offline",
        6: "online",
        100: "blind",
        200: "seeing",
        300: "blind",
        305: "offline",
    }
    events = [at(second, f"robot_{kind}") for second, kind in kinds.items()]
    assert raised(rules(robot_is="offline"), *events) == [315]
    assert raised(rules(robot_is=["offline", "blind"]), *events) == [110, 315]
    assert raised(rules(robot_is="blind", cool_down=0, **{"for": 0}), *events) == [100, 300]
    assert raised(rules(who="anybody"), *events) == []


def test_an_event_of_a_newer_kind_is_ignored(rules):
    assert raised(rules(who="anybody"), replace(at(0, "appeared"), kind=EventKind(99))) == []


@pytest.mark.parametrize(
    ("days", "hours", "now", "expected"),
    [
        ("fri", "19:00-07:00", "2026-03-07T06:59+01:00", "2026-03-07T06:59+01:00"),
        ("fri", "19:00-07:00", "2026-03-07T07:00+01:00", "2026-03-13T19:00+01:00"),
        ("fri", "19:00-07:00", "2026-03-06T03:00+01:00", "2026-03-06T19:00+01:00"),
        ("Sunday", "22:00 \u2013 6:00", "2026-03-02T05:00+01:00", "2026-03-02T05:00+01:00"),
        ("sat-mon", "00:00-24:00", "2026-03-03T00:00+01:00", "2026-03-07T00:00+01:00"),
        # The clocks go from 02:00 to 03:00 on 29 March, and from 03:00 back to 02:00 on 25 October.
        ("mon-sun", "19:00-20:00", "2026-03-28T20:00+01:00", "2026-03-29T19:00+02:00"),
        ("sun", "02:30-04:00", "2026-03-29T00:00+01:00", "2026-03-29T03:00+02:00"),
        ("sun", "02:10-02:20", "2026-03-29T00:00+01:00", "2026-04-05T02:10+02:00"),
        ("sun", "02:10-02:20", "2026-10-25T02:30+02:00", "2026-10-25T02:10+01:00"),
        ("sat", "19:00-07:00", "2026-10-25T06:30+01:00", "2026-10-25T06:30+01:00"),
    ],
)
def test_hours_follow_the_wall_clock_across_midnight_and_daylight_saving(days, hours, now, expected):
    assert Schedule(parse_days(days), [parse_hours(hours)], BERLIN).next_ns(ns(now)) == ns(expected)


@given(
    st.sampled_from(
        [("Europe/Berlin", "03-28"), ("Australia/Lord_Howe", "04-03"), ("Asia/Kathmandu", "01-01")]
    ),
    *(st.integers(0, 1439), st.integers(31, 1439), st.integers(0, 3000)),
)
def test_the_next_moment_is_the_first_minute_in_the_hours(place, start, length, offset):
    zone, first = ZoneInfo(place[0]), ns(f"2026-{place[1]}T00:00+00:00") // (60 * 10**9) + offset
    clocks = ((minute, datetime.fromtimestamp(60 * minute, zone)) for minute in itertools.count(first))
    expected = next(minute for minute, t in clocks if (60 * t.hour + t.minute - start) % 1440 < length)
    schedule = Schedule(range(7), [range(start, start + length)], zone)
    assert schedule.next_ns(first * 60 * 10**9) == expected * 60 * 10**9


def test_the_saved_state_is_private_names_nobody_and_continues_the_work(rules, tmp_path):
    rule, folder = rules(who="known", **{"for": 10}), tmp_path / "state"
    events = [at(0, "identified", "alice"), at(8, "identified", "alice", track=2)]
    engine = RuleEngine(rule)
    first = [*engine.follow(events[0]), *engine.follow(events[1]), *engine.advance(START + 11 * 10**9)]
    with closing(StateFolder(folder)) as state:
        state.save(State(1, 2, 0, list(engine.presence), engine.cooling, {"hook": first}))
        with pytest.raises(InvalidInputError, match="another"):
            StateFolder(folder)
    (folder / "alerts-state.partial-x.json").write_text("left by a kill")
    with closing(StateFolder(folder)) as state:
        saved = state.load()
    (file,) = folder.iterdir()
    assert (folder.stat().st_mode & 0o777, file.stat().st_mode & 0o777) == (0o700, 0o600)
    assert "alice" not in file.read_text()
    assert [each.id for each in saved.waiting["hook"]] == [each.id for each in first]
    resumed = RuleEngine(rule, saved.subjects, saved.cooling)
    resumed.revise({each.id: each for each in events})
    later = resumed.advance(START + 10**12)
    assert later == engine.advance(START + 10**12)
    assert seconds_of([*first, *later]) == [10, 70]
    file.write_text("{")
    with closing(StateFolder(folder)) as state, pytest.raises(InvalidInputError, match="is damaged"):
        state.load()


GOOD = f"""\
time_zone: Europe/Berlin
receivers:
  hook: json://user:{SECRET}@127.0.0.1:9/x
rules:
  night:
    who: strangers
    hours: 19:00-07:00
"""


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("Europe/Berlin", "Berlin", 1, "not the name of a time zone"),
        ("Europe/Berlin", "../Europe", 1, "not the name of a time zone"),
        ("time_zone: Europe/Berlin", "", 7, "time_zone"),
        ("json:", "nosuch:", 3, "Apprise cannot use"),
        ("json://user", "json://${WHOWHERE_UNSET}", 3, "WHOWHERE_UNSET is not set"),
        ("json://user", "mqtt://127.0.0.1/{nme}?x=", 3, "a topic can hold only"),
        ("json://user", "mqtt://127.0.0.1/a/%23?x=", 3, r"no \+ or #"),
        ("rules:", f"  hook: json://{SECRET}\nrules:", 4, "duplicate key"),
        ("  hook: ", "  - ", 2, "name: value"),
        ("hook: json://user:", f"json://{SECRET}: ", 3, "a receiver's name"),
        ("who: strangers", "who: alice", 6, "under `names`"),
        ("who: strangers", "whom: strangers", 6, "no such key"),
        ("who: strangers", "areas: store", 5, "needs `who`"),
        ("hours: 19:00-07:00", "hours: 7pm-7am", 7, "range of hours"),
        ("hours: 19:00-07:00", "hours: 19:00-19:00", 7, "whole day"),
        ("hours: 19:00-07:00", "hours: 19:00-24:30", 7, "range of hours"),
        ("hours: 19:00-07:00", "days:\n      - mon\n      - fry", 9, "not a day"),
        ("hours: 19:00-07:00", "for: -1s", 7, "not a duration"),
        ("hours: 19:00-07:00", "for: [1s]", 7, "single value"),
        ("hours: 19:00-07:00", "areas: []", 7, "is empty"),
        ("hours: 19:00-07:00", "robot_is: offline", 6, "cannot go with"),
        ("hours: 19:00-07:00", "to: [hook, mail]", 7, "no receiver called 'mail'"),
        ("hours: 19:00-07:00", f"to: json://{SECRET}", 7, "no receiver called"),
        ("    hours", "\thours", 7, "cannot start"),
    ],
)
def test_a_mistake_is_reported_with_its_line_and_no_secret(tmp_path, old, new, line, cause, caplog):
    (path := tmp_path / "rules.yaml").write_text(GOOD.replace(old, new))
    with pytest.raises(InvalidInputError, match=f"rules.yaml: line {line}: .*{cause}") as error:
        read_rule_file(path)
    assert SECRET not in str(error.value)


def test_the_manuals_files_are_valid_and_pictures_are_off_by_default(tmp_path, monkeypatch):
    monkeypatch.setenv("MAIL_PASSWORD", "p@ss/word#")
    files = []
    for text in [
        GOOD,
        *(each for each in examples("docs/reference/alerts.md", "yaml", {}) if "rules:" in each),
    ]:
        (path := tmp_path / "rules.yaml").write_text(textwrap.dedent(text))
        files.append(read_rule_file(path))
    assert [file.rules[0].has_picture for file in files] == [False, True]
