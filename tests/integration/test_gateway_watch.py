"""Confirming tracks, and what is stored of them."""

import time
from contextlib import closing
from dataclasses import replace

import pytest

from support.helpers import ENROLLED, NO_ONE, LiveRobot, eventually, replayed
from whowhere import (
    EventKind,
    GatewayClient,
    Identity,
    IdentityClient,
    InvalidInputError,
    Mode,
    NotFoundError,
    Pose,
    Transform,
)
from whowhere_services import NAMES
from whowhere_tools.operations.local_services import local_services
from whowhere_tools.simulator.simulation import Simulation

ORANGE = ENROLLED[0]


@pytest.fixture(scope="module")
def site(tmp_path_factory, crops):
    with (
        local_services(NAMES, tmp_path_factory.mktemp("site") / "gallery.db") as services,
        GatewayClient(services["gateway"].address) as gateway,
        IdentityClient(services["identity"].address) as identity,
    ):
        for figure in ENROLLED:
            identity.enroll(figure.name, crops[figure.name])
        yield gateway, identity


def walk(figure, seconds=4):
    """One person walks ahead of the robot."""
    return list(Simulation(seconds=seconds, figures=[figure]).readings())


def until(robot, readings, wanted):
    """Plays at about real time, so that the camera keeps up."""
    for result in robot.play(readings):
        time.sleep(0.1)
        if found := [person for person in result.people if wanted(person)]:
            return result, found[0]
    raise AssertionError("nobody was as wanted")


def names(gateway, readings):
    return {person.name for result in replayed(gateway, readings)[0] for person in result.people} - {None}


def is_stranger(person):
    return person.identity is Identity.STRANGER


@pytest.mark.parametrize(
    "figure",
    [ORANGE._replace(top=(200, 30, 60), trousers=(225, 225, 220)), NO_ONE],
    ids=["clothes", "newcomer"],
)
def test_a_confirmed_stranger_is_known_from_then_on(site, figure):
    gateway, _ = site
    readings = walk(figure, 8)
    assert names(gateway, readings[:250]) == set()
    with closing(LiveRobot(gateway)) as robot:
        rest = iter(readings)
        result, stranger = until(robot, rest, is_stranger)
        assert stranger.label == "person 1"
        assert gateway.confirm("robot", result.stream_id, stranger.track.number, figure.name) > 0
        assert [person.name for person in next(robot.play(rest)).people] == [figure.name]
    assert names(gateway, readings[:250]) == {figure.name}
    assert names(gateway, walk(ORANGE)) == {ORANGE.name}


def test_guesses_and_unsure_confirmations_teach_the_gallery_nothing(site):
    gateway, identity = site
    before = list(identity.people())
    with closing(LiveRobot(gateway)) as robot:
        result, person = until(robot, walk(ORANGE, 8), lambda person: person.name)
        assert gateway.confirm("robot", result.stream_id, person.track.number, ORANGE.name, 0.8) == 0
    assert [(each.name, each.views) for each in identity.people()] == [
        (each.name, each.views) for each in before
    ]


def test_a_confirmation_needs_a_track_of_a_running_stream(site):
    gateway, _ = site
    with closing(LiveRobot(gateway)) as robot:
        result, person = until(robot, walk(ORANGE), lambda _: True)
        with pytest.raises(NotFoundError, match="no track 99"):
            gateway.confirm("robot", result.stream_id, 99, "anybody")
        with pytest.raises(InvalidInputError, match="confidence"):
            gateway.confirm("robot", result.stream_id, person.track.number, "anybody", float("nan"))
    ended = replayed(gateway, walk(ORANGE, 2))[0][-1]
    for stream_id in (result.stream_id, ended.stream_id):
        with pytest.raises(NotFoundError, match="has ended"):
            gateway.confirm("robot", stream_id, person.track.number, "anybody")


def test_a_replay_stores_events_only_if_asked_and_in_the_map_frame(site):
    gateway, identity = site
    readings = [
        replace(each, map=Transform(x=100)) if isinstance(each, Pose) else each for each in walk(ORANGE)
    ]

    def stored(robot):
        return [each for each in identity.events(0, follow=False) if each.sighting.robot == robot]

    list(gateway.stream("quiet", readings, Mode.REPLAY))
    *_, last = gateway.stream("guard", readings, Mode.REPLAY, record=True)
    assert stored("quiet") == []
    assert [each.kind for each in stored("guard")] == [
        EventKind.APPEARED,
        EventKind.IDENTIFIED,
        EventKind.LEFT,
    ]
    assert stored("guard")[-1].sighting.name == ORANGE.name
    place = stored("guard")[-1].sighting
    # A recording counts as seen when it was made, so it hides no later sighting.
    assert (place.robot, place.frame, place.unix_ns) == ("guard", "map", place.stamp_ns)
    assert place.x == pytest.approx(100 + last.people[0].track.motion.x)


def test_a_forgotten_person_loses_their_name_on_a_live_track_and_is_not_stored_again(site):
    gateway, identity = site
    figure = ENROLLED[1]
    with closing(LiveRobot(gateway)) as robot:
        rest = iter(walk(figure, 14))
        until(robot, rest, lambda person: person.name == figure.name)
        eventually(lambda: identity.locate(figure.name))
        identity.forget(figure.name)
        until(robot, rest, lambda person: person.name is None)
    assert figure.name not in {each.sighting.name for each in identity.events(0, follow=False)}
