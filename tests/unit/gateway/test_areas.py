"""Tests which areas a stream's people are in, the events that this gives, and a live robot's status."""

import asyncio
import itertools
import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from support.site import rectangle
from whowhere import Area, Box, Event, Identity, Mode, Motion, People, Person, Track, Transform
from whowhere_services.gateway.outputs.event_writer import EventWriter
from whowhere_services.gateway.outputs.events import EventGenerator
from whowhere_services.gateway.outputs.robot_status import StatusReporter
from whowhere_services.gateway.site.layout_cache import SiteLayout
from whowhere_services.gateway.site.robot_site import RobotSite

STORE = rectangle("store", 0, 0, 4, 4, linger_s=2)
NOBODY = People("guard", "s", Mode.LIVE, 0, "map", (), False, (), None)


def at(x, y=2.0, seen=True, **fields):
    return Person(Track(1, seen, Motion(x, y, 0, 0, np.eye(4))), **fields)


class Stream:
    """Passes results at 10 Hz through a robot's site and its generator of events."""

    def __init__(self, *areas):
        self.site, self._stamps = RobotSite(), itertools.count(0, 10**8)
        self.generator, self.events = EventGenerator(self.site.linger_s), []
        self.set_areas(*areas)

    def set_areas(self, *areas):
        layout = SiteLayout("version", {}, {area.name: area for area in areas})
        self.site.layout = lambda: layout

    def show(self, *people, times=1, **fields):
        """Give the same people in several results, and return their areas in the last."""
        for _ in range(times):
            result = replace(NOBODY, stamp_ns=next(self._stamps), people=people, **fields)
            result = self.site.placed(result, None)
            self.events += [each for each in self.generator.update(result) if isinstance(each, Event)]
        return [person.areas for person in result.people]

    @property
    def kinds(self):
        return " ".join(event.kind.name.lower() for event in self.events)


def test_a_walk_through_an_area_gives_one_event_of_each_kind():
    stream = Stream(STORE)
    for step in range(70):
        stream.show(at(-1.05 + step / 10))
    stream.show()
    assert stream.kinds == "appeared entered lingering exited left"
    _, entered, lingering, exited, left = stream.events
    assert (entered.sighting.x, exited.sighting.x) == pytest.approx((0.25, 4.85))
    assert (lingering.duration_s, exited.duration_s) == pytest.approx((2, 4.6))
    assert [each.sighting.areas for each in stream.events] == [(), ("store",), ("store",), (), ()]
    assert not left.is_cut_off


@pytest.mark.parametrize("seed", range(3))
def test_somebody_who_stands_on_a_border_for_a_minute_enters_once(seed):
    stream, random = Stream(STORE), np.random.default_rng(seed)
    for step in range(600):
        stream.show(at(0.15 * math.sin(step / 10) + random.normal(0, 0.1)))
    assert stream.kinds == "appeared entered lingering"


def test_neither_one_stray_position_nor_a_prediction_nor_blindness_crosses_a_border():
    stream = Stream(STORE)
    for person, times in ((at(-1), 3), (at(1), 1), (at(-1), 1), (at(1, seen=False), 10)):
        assert stream.show(person, times=times) == [()]
    stream.show(at(1), times=3)
    stream.show(times=10, blind=True, frame="")
    assert stream.show(at(-1, seen=False), times=10) == [("store",)]
    assert stream.kinds == "appeared entered"


def test_a_verdict_names_the_areas_that_the_track_is_already_in():
    stream = Stream(STORE, rectangle("shelf", 0, 0, 2, 3))
    stream.show(at(1))
    stream.show(at(1, identity=Identity.STRANGER))
    assert stream.kinds == "appeared entered entered stranger"
    assert (stream.events[-1].sighting.areas, stream.events[-1].sighting.is_stranger) == (
        ("shelf", "store"),
        True,
    )


def test_a_removed_area_is_exited_and_a_redrawn_one_is_not():
    stream = Stream(STORE)
    stream.show(at(1))
    stream.set_areas(rectangle("store", 0, 0, 3, 3))
    stream.show(at(1), times=10)
    assert stream.kinds == "appeared entered"
    stream.set_areas()
    stream.show(at(1, seen=False))
    assert stream.kinds == "appeared entered exited"


def test_a_new_stream_cuts_the_old_tracks_off_and_does_not_inherit_their_areas():
    stream = Stream(STORE)
    stream.show(at(1))
    assert stream.show(at(-0.1), stream_id="new") == [()]
    assert stream.kinds == "appeared entered exited left appeared"
    assert [each.is_cut_off for each in stream.events[2:4]] == [True, True]


def test_an_area_applies_only_in_its_own_frame_on_its_own_map_and_to_its_own_robot():
    areas = [
        replace(STORE, name=name, **fields)
        for name, fields in {
            "unnamed map": {},
            "ground": {"map": "ground"},
            "odom": {"frame": "odom"},
            "own": {"frame": "odom", "robot": "guard"},
            "other's": {"frame": "odom", "robot": "door"},
        }.items()
    ]
    assert Stream(*areas).show(at(1), frame="odom") == [("odom", "own")]
    turned = {"frame": "odom", "map": Transform.planar(10, 0, math.pi / 2)}
    assert Stream(*areas).show(at(1, 8), **turned) == [("unnamed map",)]
    assert Stream(*areas).show(at(1, 8), map_name="ground", **turned) == [("ground",)]


def test_a_concave_area_far_from_the_origin_is_exact_to_a_centimetre():
    east, north = 500_000.0, 6_000_000.0
    corners = (0, 0), (4, 0), (4, 1), (1, 1), (1, 4), (0, 4)
    area = Area("l", tuple((east + x, north + y) for x, y in corners))
    assert [Stream(area).show(at(east + 3, north + y)) for y in (0.99, 1.01, 3)] == [[("l",)], [()], [()]]


def test_in_an_image_the_feet_count_and_the_margin_goes_by_the_persons_height():
    stream = Stream(rectangle("mat", 100, 300, 300, 400, frame="image"))
    found = [
        stream.show(Person(Track(1, True, box=Box(180, feet - 170, 220, feet))), times=10, frame="image")
        for feet in (450, 350, 425, 435)
    ]
    assert found == [[()], [("mat",)], [("mat",)], [()]]


def statuses(*blind_each_second):
    clock = SimpleNamespace(ns=0)
    reporter, reports = StatusReporter(lambda: clock.ns), []
    for blind in blind_each_second:
        clock.ns += 10**9
        reports += reporter.update(replace(NOBODY, blind=bool(blind)))
    clock.ns += 10**9
    return [*reports, *reporter.close()]


def states(reports):
    return [
        ((each.unix_ns - each.connected_unix_ns) // 10**9, "off" if not each.is_online else each.is_blind)
        for each in reports
    ]


def test_a_robot_is_reported_at_each_change_and_in_between_but_not_for_a_moments_blindness():
    expected = [(1, False), (5, True), (6, False), (11, False), (12, "off")]
    assert states(statuses(0, 1, 0, 1, 1, 0, 0, 0, 0, 0, 0)) == expected
    assert states(statuses(1, 1, 1, 0)) == [(4, False), (5, "off")]
    assert states(statuses(1, 1, 1, 1, 1)) == [(5, True), (6, "off")]


def test_in_an_outage_each_change_of_status_is_held_but_no_repeat():
    stored = []

    async def record(request):
        stored.extend(request.robots)

    writer = EventWriter(SimpleNamespace(record=record))
    writer.add(statuses(*[0] * 20, *[1] * 20))
    asyncio.run(writer.flush())
    assert states(stored) == [(1, False), (22, True), (41, "off")]
