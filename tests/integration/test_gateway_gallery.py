"""Names on tracks follow the gallery, and no event is lost in silence."""

import asyncio
import json
import signal
import threading
import time
from contextlib import aclosing, closing
from dataclasses import replace

import pytest

from support import hall
from support.gallery import BLUE, GREEN, event, serving_here, views
from support.helpers import ENROLLED, NO_ONE, LiveRobot, eventually, replayed, started
from whowhere import (
    EventKind,
    GatewayClient,
    Identity,
    IdentityClient,
    LimitError,
    Mode,
    People,
)
from whowhere_services import NAMES
from whowhere_services.gateway.backends.channels import GrpcIdentity
from whowhere_services.gateway.outputs.event_writer import EventWriter
from whowhere_tools.operations.local_services import local_services
from whowhere_tools.simulator.simulation import Simulation


@pytest.fixture(scope="module")
def services(tmp_path_factory):
    with local_services(NAMES, tmp_path_factory.mktemp("site") / "gallery.db") as running:
        yield running


@pytest.fixture
def identity(services):
    with IdentityClient(services["identity"].address) as client:
        yield client
        for person in list(client.people()):
            client.forget(person.person)


class Walk:
    """A robot with no camera, whose one track stays in view for as long as a test needs."""

    def __init__(self, gateway, mode):
        self._gateway, self._is_over, self.newest = gateway, threading.Event(), None
        self._thread = threading.Thread(target=self._run, args=[mode])
        self._thread.start()
        eventually(lambda: self.newest and self.newest.people)

    def _scans(self):
        for tick in range(10_000):
            if self._is_over.wait(0.05):
                return
            yield hall.scan(tick / 10)

    def _run(self, mode):
        for outcome in self._gateway.stream("walk", self._scans(), mode):
            if isinstance(outcome, People) and not outcome.blind:
                self.newest = outcome

    def confirm(self, name):
        self._gateway.confirm("walk", self.newest.stream_id, self.newest.people[0].track.number, name)
        self.becomes(name)

    def becomes(self, name):
        """It must take under 2 s of the robot's own ticks, which slow down with a busy machine."""
        since_ns = self.newest.stamp_ns
        eventually(lambda: [each.name for each in self.newest.people] == [name])
        assert self.newest.stamp_ns - since_ns <= 40 * 10**8

    def close(self):
        self._is_over.set()
        self._thread.join()


@pytest.fixture(params=list(Mode))
def walk(request, gateway):
    with closing(Walk(gateway, request.param)) as walk:
        yield walk


@pytest.mark.parametrize("pause_s", [0, 1.5])
def test_a_name_that_is_confirmed_then_enrolled_then_forgotten_leaves_the_results(identity, walk, pause_s):
    walk.confirm("Zelda")
    identity.enroll("Zelda", views(GREEN, 1))
    time.sleep(pause_s)
    identity.forget("Zelda")
    walk.becomes(None)


def test_forgetting_somebody_else_leaves_a_confirmed_name(identity, walk):
    identity.enroll("other", views(BLUE, 1))
    walk.confirm("Zelda")
    identity.forget("other")
    time.sleep(1.5)
    assert walk.newest.people[0].name == "Zelda"


def test_a_track_that_no_camera_sees_follows_renamings_and_merges(identity, walk):
    identity.enroll("Mihcael", views(GREEN, 1))
    identity.enroll("Mike", views(BLUE, 1))
    walk.confirm("Mihcael")
    identity.rename("Mihcael", "Michael")
    # The old name passes to somebody else at once, and must not draw the track with it.
    identity.enroll("Mihcael", views(BLUE, 1, 5))
    walk.becomes("Michael")
    identity.merge("Michael", "Mike")
    walk.becomes("Mike")
    identity.forget("Mike")
    identity.enroll("Mike", views(BLUE, 1, 9))
    walk.becomes(None)


def test_forgetting_takes_the_events_of_the_stranger_that_they_were_on_another_track(
    gateway, identity, crops
):
    figure = ENROLLED[0]
    visit = list(Simulation(seconds=4, figures=[figure]).readings())
    pause_ns = 20 * 10**9

    def visits():
        yield from visit
        yield from (
            replace(each, stamp_ns=each.stamp_ns + 4 * 10**9)
            for each in Simulation(seconds=4, figures=[]).readings()
            if each.stamp_ns
        )
        eventually(lambda: any(each.kind is EventKind.LEFT for each in stored()), 60)
        identity.enroll(figure.name, crops[figure.name])
        yield from (replace(each, stamp_ns=each.stamp_ns + pause_ns) for each in visit if each.stamp_ns)

    def stored():
        return [each for each in identity.events(follow=False) if each.sighting.robot == "porch"]

    list(gateway.stream("porch", visits(), Mode.REPLAY, record=True))
    said = [(each.kind, each.sighting.name, each.sighting.label) for each in stored()]
    assert (EventKind.STRANGER, None, "person 1") in said
    assert (EventKind.IDENTIFIED, figure.name, "person 1") in said
    identity.forget(figure.name)
    assert [each for each in stored() if each.sighting.label or each.sighting.name] == []


def test_the_papers_method_names_people_and_strangers_without_the_body_parts_model(
    services, crops, tmp_path, monkeypatch
):
    monkeypatch.setenv("WHOWHERE_MODELS", str(tmp_path))
    addresses = {name: services[name].address for name in ("tracker", "detector")}
    with (
        started("identity", method="esom", gallery=tmp_path / "gallery.db") as papers,
        started("gateway", identity=papers.address, **addresses) as own,
        GatewayClient(own.address) as gateway,
        IdentityClient(papers.address) as identity,
    ):

        def last(figure):
            return replayed(gateway, Simulation(seconds=4, figures=[figure]).readings())[0][-1].people[0]

        assert (last(NO_ONE).identity, last(NO_ONE).label) == (Identity.STRANGER, "person 1")
        for figure in ENROLLED:
            identity.enroll(figure.name, crops[figure.name])
        assert last(ENROLLED[0]).name == ENROLLED[0].name


def test_a_robots_name_that_grows_past_the_limit_when_normalised_is_refused(gateway):
    with pytest.raises(LimitError, match="202 characters"):
        replayed(gateway, [hall.scan(0)], "\u0958" * 101)


@pytest.mark.parametrize("bad", [{"robot": "\u0958" * 101}, {"confidence": 2.0}, {"name": "a\0"}])
def test_an_event_that_is_refused_costs_no_other(tmp_path, bad):
    events = [event(**(bad if k in (0, 6) else {})) for k in range(10)]

    async def record(address):
        async with aclosing(GrpcIdentity(address)) as backend:
            writer = EventWriter(backend)
            writer.add(events)
            await writer.flush()
            return len(writer)

    with serving_here(tmp_path / "gallery.db") as identity:
        assert asyncio.run(record(identity.address)) == 0
        tracks = [each.sighting.track for each in identity.events(follow=False)]
    assert tracks == [each.sighting.track for k, each in enumerate(events) if k not in (0, 6)]


@pytest.mark.parametrize("comes_back", [False, True])
def test_a_gateway_that_stops_keeps_trying_to_store_its_events_and_says_what_it_lost(
    services, tmp_path, capfd, comes_back
):
    with started("identity", gallery=tmp_path / "gallery.db") as gone:
        pass
    drain_s = 60 if comes_back else 1
    with started(
        "gateway",
        tracker=services["tracker"].address,
        detector="none",
        identity=gone.address,
        drain_s=drain_s,
    ) as own:
        with GatewayClient(own.address) as client, closing(LiveRobot(client)) as robot:
            assert list(robot.play(hall.scan(k / 10) for k in range(10)))[-1].people
        own.process.send_signal(signal.SIGTERM)
        if comes_back:
            with (
                started("identity", gallery=tmp_path / "gallery.db", listen=gone.address),
                IdentityClient(gone.address) as identity,
            ):
                assert own.process.wait(60) == 0
                assert [each.kind for each in identity.events(follow=False)] == [
                    EventKind.ROBOT_ONLINE,
                    EventKind.APPEARED,
                    EventKind.LEFT,
                    EventKind.ROBOT_OFFLINE,
                ]
        else:
            assert own.process.wait(30) == 1
    lost = [json.loads(line)["count"] for line in capfd.readouterr().err.splitlines() if "were lost" in line]
    assert lost == ([] if comes_back else [4])
