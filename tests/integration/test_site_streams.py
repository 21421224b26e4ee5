"""Tests maps and areas from a robot's readings to its results and events, through real services."""

import csv
import os
import time
from dataclasses import replace

import pytest

from support import hall
from support.bags import writing
from support.gallery import GREEN, views
from support.helpers import LiveRobot, eventually, json_lines, replayed, succeed
from support.site import localised_drive, plain_map, rectangle
from whowhere import (
    EventFilter,
    GatewayClient,
    IdentityClient,
    InvalidInputError,
    Mode,
    SiteClient,
    Transform,
    Visit,
)
from whowhere_tools.operations.local_services import local_services

NORTH = rectangle("north", 12, 0, 14, 5, map="ground", linger_s=1)


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    """Start services whose tracker has a map of its own, on which everything is occupied.

    The paper's method obeys a map strictly. The default one would still find somebody who walks.
    """
    folder = tmp_path_factory.mktemp("site")
    (folder / "solid.png").write_bytes(plain_map("solid", is_occupied=True).png)
    (folder / "solid.yaml").write_text("image: solid.png\nresolution: 0.5\norigin: [-20, -15, 0]")
    changes = [f"tracker.map={folder / 'solid.yaml'}", "tracker.method=minima"]
    with local_services(["tracker", "identity", "gateway"], folder / "gallery.db", changes=changes) as found:
        yield found


@pytest.fixture
def site(running):
    with SiteClient(running["identity"].address) as client:
        client.set_map(plain_map("ground"))
        client.set_map(plain_map("cellar", is_occupied=True))
        client.set_areas([NORTH, replace(NORTH, name="below", map="cellar")], remove_others=True)
        yield client


@pytest.fixture
def gateway(running, site):
    with GatewayClient(running["gateway"].address) as client:
        yield client


def events_of(site, robot):
    return list(site.events(EventFilter(robot=robot), oldest_first=True))


def kinds_of(site, robot):
    return " ".join(each.kind.name.lower() for each in events_of(site, robot))


@pytest.mark.parametrize(
    ("name", "count", "fault"),
    [("ground", 1, ""), ("cellar", 0, ""), ("attic", 1, "no map called 'attic'"), ("", 0, "does not say")],
)
def test_the_tracker_uses_the_map_that_the_robot_names_or_else_its_own(gateway, name, count, fault):
    results, problems = replayed(gateway, localised_drive(1.5, lambda _: name))
    assert (len(results[-1].people), results[-1].map_name) == (count, name)
    assert [fault in each.cause for each in problems] == [True] * bool(fault)
    assert len(results[-1].faults) == bool(fault)


def test_a_change_of_floor_takes_effect_at_its_own_scan_even_in_a_batch(gateway):
    readings = localised_drive(3, lambda seconds: "cellar" if seconds < 1.5 else "ground")
    results, _ = replayed(gateway, readings)
    assert [each.map_name for each in results] == ["cellar"] * 15 + ["ground"] * 15
    assert not any(each.people for each in results[:15])
    assert results[-1].people
    batched = list(gateway.stream("robot", readings, Mode.REPLAY, batched=True))
    assert [repr(each.people) for each in batched] == [repr(each.people) for each in results]


def test_a_recording_gives_area_events_under_the_time_that_it_is_filed_under(gateway, site):
    filed_ns = 1_600_000_000 * 10**9
    results = list(
        gateway.stream("bag", localised_drive(5), Mode.REPLAY, record=True, recorded_unix_ns=filed_ns)
    )
    assert [each.people[0].areas for each in (results[20], results[30])] == [(), ("north",)]
    assert kinds_of(site, "bag") == "appeared entered lingering exited left"
    _, entered, lingering, exited, left = events_of(site, "bag")
    assert (entered.area, entered.sighting.map, entered.sighting.areas) == ("north", "ground", ("north",))
    assert (entered.sighting.unix_ns - filed_ns) / 1e9 == pytest.approx(2.75, abs=0.25)
    assert (lingering.duration_s, exited.duration_s) == pytest.approx((1, 2.15), abs=0.25)
    assert (exited.is_cut_off, left.is_cut_off, left.is_replay) == (True, True, True)
    with pytest.raises(InvalidInputError, match="between 1970 and now"):
        list(gateway.stream("bag", [], Mode.REPLAY, record=True, recorded_unix_ns=time.time_ns() * 2))


def test_a_live_sensor_follows_a_new_area_and_goes_blind_sees_and_goes_offline(gateway, site):
    robot, readings = LiveRobot(gateway, "door"), iter(hall.drive(60, has_pose=lambda _: False))
    results = robot.play(readings)
    eventually(lambda: next(results).people)
    site.set_areas([rectangle("porch", 0, -5, 6, 5, frame="laser", robot="door")])
    eventually(lambda: [each.areas for each in next(results).people] == [("porch",)])
    eventually(lambda: kinds_of(site, "door").endswith("entered robot_blind"))
    next(results)
    eventually(lambda: "robot_seeing" in kinds_of(site, "door"))
    robot.close()
    eventually(lambda: kinds_of(site, "door").endswith("exited left robot_offline"))
    assert kinds_of(site, "door").startswith("robot_online appeared")
    assert ("door", False) in [(each.robot, each.is_online) for each in site.robots()]


def test_somebody_who_is_named_late_has_visits_from_the_start_of_their_track(running, gateway, site):
    with IdentityClient(running["identity"].address) as identity:
        identity.enroll("ann", views(GREEN, 2))
    robot = LiveRobot(gateway, "guard")
    results = robot.play(localised_drive(5))
    inside = next(result for result in results if result.people and result.people[0].areas)
    gateway.confirm("guard", inside.stream_id, inside.people[0].track.number, "ann")
    assert list(results)[-1].people[0].name == "ann"
    robot.close()
    eventually(lambda: kinds_of(site, "guard").endswith("robot_offline"))
    _, appeared, entered, *_, left, _ = (each.sighting for each in events_of(site, "guard"))
    assert (appeared.name, entered.name) == (None, None)
    assert site.visits("ann") == [
        Visit("", "ground", ("guard",), appeared.unix_ns, entered.unix_ns),
        Visit("north", "ground", ("guard",), entered.unix_ns, left.unix_ns),
    ]


def test_the_commands_set_a_site_up_replay_a_bag_on_it_and_search_its_events(running, site, tmp_path):
    identity, gateway = (("--" + name, running[name].address) for name in ("identity", "gateway"))
    (tmp_path / "m.png").write_bytes(plain_map("m").png)
    (tmp_path / "m.yaml").write_text("image: m.png\nresolution: 0.5\norigin: [-20, -15, 0]")
    (tmp_path / "a.yaml").write_text(
        "map: 007\nareas:\n  =hall: {corners: [[0, -5], [20, -5], [20, 5], [0, 5]]}"
    )
    with writing(tmp_path / "bag") as bag:
        bag.tf("/tf_static", hall.START, "map", "odom", Transform(x=10))
        bag.robot(hall.drive(1))
    assert succeed("maps", "add", "007", tmp_path / "m.yaml", *identity).startswith("007: 40.0 m by 30.0 m")
    assert succeed("areas", "set", tmp_path / "a.yaml", *identity).startswith("=hall: 4 corners on 007")
    filing = "--map-name", "007", "--record", "--recorded-at", "2019-05-01T23:00Z"
    *_, last = json_lines(succeed("replay", tmp_path / "bag", *filing, *gateway))
    assert (last["map_name"], last["people"][0]["areas"]) == ("007", ["=hall"])
    search = "history", "events", "--day", "2019-05-02", "--area", "=hall", "--kind", "entered", "--csv"
    (row,) = csv.DictReader(succeed(*search, *identity, env=os.environ | {"TZ": "UTC-9"}).splitlines())
    assert (row["time"], row["area"], row["map"]) == ("2019-05-02T08:00:00+09:00", "'=hall", "007")
