import signal
from contextlib import closing
from itertools import count, islice

import pytest

from support.helpers import TENTH, LiveRobot, eventually, legs_scan, metric, replayed, slowed, started
from whowhere import (
    GatewayClient,
    Mode,
    People,
    ReplacedError,
    Scan,
    SensorKind,
    SensorState,
)


def scans(many):
    return [legs_scan(k * TENTH, [(3, 0)]) for k in range(many)]


def test_a_live_robot_gets_names(gateway, readings):
    with closing(LiveRobot(gateway)) as robot:
        results = list(robot.play(readings))
    assert robot.problems == []
    assert {each.mode for each in results} == {Mode.LIVE}
    assert {person.name for result in results for person in result.people} - {None}


def test_a_scans_result_never_waits_for_the_camera(services, gallery, readings):
    with (
        started("identity", gallery=gallery) as identity,
        started(
            "gateway", tracker=services["tracker"].address, identity=identity.address, detector="none"
        ) as gateway,
        GatewayClient(gateway.address) as client,
        closing(LiveRobot(client)) as robot,
    ):
        identity.process.send_signal(signal.SIGSTOP)
        try:
            results = list(robot.play(readings))
        finally:
            identity.process.send_signal(signal.SIGCONT)
        assert [each.stamp_ns for each in results] == [
            each.stamp_ns for each in readings if isinstance(each, Scan)
        ]
        assert results[-1].people
        assert metric(gateway, "whowhere_drops_total", kind="color", reason="superseded") > 40


def test_behind_a_slow_tracker_the_newest_scan_wins_and_drops_are_counted(services):
    with (
        slowed(services["tracker"].address, 0.1) as tracker,
        started("gateway", tracker=tracker) as gateway,
        GatewayClient(gateway.address) as client,
    ):
        results = [each for each in client.stream("robot", scans(50)) if not each.blind]
        assert results[-1].stamp_ns == 49 * TENTH
        assert len(results) < 25
        assert metric(gateway, "whowhere_drops_total", kind="laser", reason="superseded") == 50 - len(results)


def test_silence_is_blindness_and_not_an_empty_room(gateway):
    with closing(LiveRobot(gateway)) as robot:
        *_, seeing = robot.play(scans(4))
        blind = robot.result(lambda _: True)
        robot.send(legs_scan(4 * TENTH, []))
        assert robot.result().sensors[0].state is SensorState.OK
    assert (len(seeing.people), blind.blind, blind.people) == (1, True, ())
    assert [(each.kind, each.state) for each in blind.sensors] == [(SensorKind.LASER, SensorState.SILENT)]
    assert blind.sensors[0].age_s > 1
    assert blind.stamp_ns > seeing.stamp_ns + 10**9


def test_tracks_go_on_without_the_identity_service_and_say_so(services, gallery, readings):
    with (
        started("identity", gallery=gallery) as identity,
        started(
            "gateway", tracker=services["tracker"].address, identity=identity.address, detector="none"
        ) as gateway,
        GatewayClient(gateway.address) as client,
        closing(LiveRobot(client)) as robot,
    ):
        identity.process.kill()
        results = list(robot.play(readings))
    assert results[-1].people
    assert {("identity service" in each.cause, each.sensor) for each in robot.problems} == {(True, "color")}


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
def test_after_losing_the_tracker_results_are_blind_and_then_go_on_under_a_new_stream_id(fault):
    with (
        started("tracker") as tracker,
        started("gateway", tracker=tracker.address) as gateway,
        GatewayClient(gateway.address) as client,
        closing(LiveRobot(client)) as robot,
    ):
        (before,) = robot.play(scans(1))
        tracker.process.send_signal(fault)
        robot.send(scans(2)[1])
        assert robot.result(lambda result: result.degraded == ("tracker",)).blind
        tracker.process.kill()
        tracker.process.wait()
        with started("tracker", listen=tracker.address):
            ticks = count(2)

            def seeing():
                robot.send(legs_scan(next(ticks) * TENTH, []))
                result = robot.result(lambda _: True)
                return not result.blind and result

            after = eventually(seeing)
    assert after.stream_id != before.stream_id


def test_a_robots_newer_stream_takes_over_and_no_other_robot_notices(gateway):
    with (
        closing(LiveRobot(gateway, "one")) as old,
        closing(LiveRobot(gateway, "two")) as other,
        closing(LiveRobot(gateway, "one")) as new,
    ):
        (before,), _, (after,) = (list(robot.play(scans(1))) for robot in (old, other, new))
        assert before.stream_id != after.stream_id
        with pytest.raises(ReplacedError):
            list(old.play(scans(1)))
        assert [next(robot.play(scans(1))).robot for robot in (other, new)] == ["two", "one"]


def test_watchers_see_their_robot_or_every_robot(gateway):
    everyone, second = gateway.watch(), gateway.watch("second")
    first_results, _ = replayed(gateway, scans(4), "first")
    second_results, _ = replayed(gateway, scans(4), "second")
    assert list(islice(second, 4)) == second_results
    ours = (each for each in everyone if isinstance(each, People) and each.robot in ("first", "second"))
    assert list(islice(ours, 8)) == first_results + second_results


def test_abandoned_streams_and_watches_leave_nothing_open(services):
    with GatewayClient(services["gateway"].address) as client:
        robots = [LiveRobot(client, f"robot {k}") for k in range(20)]
        watch = client.watch()
        for robot in robots:
            list(robot.play(scans(1)))
        assert next(watch).robot == "robot 0"
        assert metric(services["tracker"], "whowhere_open_calls") >= 20
        for robot in robots:
            robot.outcomes.close()
    eventually(lambda: metric(services["gateway"], "whowhere_open_calls") == 0)
    eventually(lambda: metric(services["tracker"], "whowhere_open_calls") == 0)
    assert metric(services["gateway"], "whowhere_calls_total", status="INTERNAL") == 0
    for robot in robots:
        robot.close()
