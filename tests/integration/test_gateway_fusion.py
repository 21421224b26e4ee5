"""Any subset of a robot's sensors gives one set of tracks. The world is simulated."""

import math
import time
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from support.helpers import TENTH, LiveRobot, legs_scan, metric, replayed, started
from whowhere import Calibration, Frame, GatewayClient, Image, Pose, Scan, SensorKind, Transform
from whowhere_tools.simulator.simulation import Simulation


def without(readings, *kinds):
    return [each for each in readings if each.kind not in kinds]


def errors(results, drive):
    """For each person of whom a camera frame shows plenty: how far the nearest track is."""
    by_stamp = {each.stamp_ns: each for each in results}
    return [
        min(
            (math.dist((p.track.motion.x, p.track.motion.y), truth.label[2:]) for p in result.people),
            default=math.inf,
        )
        for reading, truths in drive
        if isinstance(reading, Frame) and (result := by_stamp.get(reading.stamp_ns))
        for truth in truths
        if truth.box and truth.box.height > 110 and truth.box.width > 30
    ]


@pytest.mark.parametrize(("missing", "metres"), [((), 0.2), ((SensorKind.DEPTH, SensorKind.THERMAL), 0.6)])
def test_a_camera_with_no_laser_tracks_in_metres_while_the_robot_drives(
    gateway, drive, readings, missing, metres
):
    results, problems = replayed(gateway, without(readings, SensorKind.LASER, *missing))
    assert (len(results), problems, {each.frame for each in results}) == (80, [], {"odom"})
    assert np.percentile(errors(results[5:], drive), 75) < metres
    assert {person.track.sensors for each in results for person in each.people} <= {("color",), ()}


def test_a_depth_camera_with_no_mount_tracks_in_its_own_frame(gateway):
    simulation = Simulation(seconds=3, kinds=[SensorKind.COLOR, SensorKind.DEPTH])
    unmounted = [
        replace(each, mount=None) if isinstance(each, Calibration) else each for each in simulation.readings()
    ]
    results, _ = replayed(gateway, unmounted)
    assert {each.frame for each in results} == {"camera"}
    assert min(person.track.motion.x for person in results[-1].people) > 1


def test_the_camera_finds_people_whom_the_laser_cannot_see(gateway, readings):
    blocked = [
        replace(each, ranges=np.full_like(each.ranges, np.nan)) if isinstance(each, Scan) else each
        for each in readings
    ]
    people = replayed(gateway, blocked)[0][25].people
    assert len(people) >= 2
    assert {person.track.sensors for person in people} == {("color",)}


def test_the_network_skips_frames_while_the_laser_holds_settled_tracks(services, gateway, readings):
    def calls_and_skips():
        calls = metric(services["detector"], "whowhere_calls_total", method="Detector/Detect")
        return calls, metric(services["gateway"], "whowhere_drops_total", kind="color", reason="not_needed")

    before = calls_and_skips()
    results, _ = replayed(gateway, readings)
    calls, skips = (after - earlier for after, earlier in zip(calls_and_skips(), before, strict=True))
    searched = sum(isinstance(each, Frame) and each.kind is SensorKind.COLOR for each in readings) - skips
    assert 16 <= searched <= 41
    # A replay works ahead, and a wrong guess of the next frame costs a call.
    assert calls <= 1.5 * searched
    assert ("laser", "color") in {person.track.sensors for each in results for person in each.people}
    assert all(any(person.track.box for person in each.people) for each in results[15:50])


def test_a_replay_with_no_detector_keeps_the_lasers_tracks_and_says_so(services, readings):
    addresses = {name: services[name].address for name in ("tracker", "identity")}
    # A metrics port is one of ours that speaks no gRPC.
    with (
        started("gateway", detector=services["tracker"].metrics_address, **addresses) as gateway,
        GatewayClient(gateway.address) as client,
    ):
        results, (problem,) = replayed(client, readings)
    assert "only the laser finds people" in problem.cause
    assert results[-1].degraded == ("detector",)
    assert len(results[-1].people) >= 2


@pytest.mark.parametrize("has_odometry", [True, False])
def test_a_walker_keeps_one_track_from_the_front_laser_to_the_rear(gateway, has_odometry):
    mounts = {"front": Transform.planar(0.3, 0, 0, 0.3), "rear": Transform.planar(-0.3, 0, math.pi, 0.3)}
    readings = [Calibration(name, SensorKind.LASER, mount) for name, mount in mounts.items()]
    for k in range(100):
        name, stamp_ns = list(mounts)[k % 2], k * TENTH // 2
        place = mounts[name].inverse().apply(np.array([2.5 - k / 20, 2.0]))[:2]
        readings += [Pose(stamp_ns, Transform())] * has_odometry
        readings.append(replace(legs_scan(stamp_ns, [place], field=math.radians(200)), sensor=name))
    results, problems = replayed(gateway, readings)
    assert (len(results), problems) == (100, [])
    assert {each.frame for each in results} == {"odom" if has_odometry else "front"}
    (first,), (last,) = results[25].people, results[-1].people
    assert (first.track.number, first.track.sensors, last.track.sensors) == (
        last.track.number,
        ("front",),
        ("rear",),
    )
    assert last.track.motion.x == pytest.approx(-2.45 if has_odometry else -2.75, abs=0.15)


def test_live_the_camera_takes_over_when_the_laser_stops(gateway, readings):
    with closing(LiveRobot(gateway)) as robot:
        list(robot.play(readings[:100]))
        time.sleep(1.1)
        rest = without(readings[100:130], SensorKind.LASER)
        robot.send(*rest)
        last_ns = max(each.stamp_ns for each in rest if each.kind is SensorKind.COLOR)
        result = robot.result(lambda result: result.stamp_ns == last_ns)
    assert (result.frame, result.blind) == ("odom", False)
    assert result.people


@pytest.mark.parametrize(
    "kinds", [{SensorKind.DEPTH}, {SensorKind.THERMAL}, {SensorKind.DEPTH, SensorKind.THERMAL}]
)
def test_each_damaged_companion_is_named_and_the_colour_frame_still_serves(gateway, readings, kinds):
    some = without(readings[:150], SensorKind.LASER)
    from_ns = some[len(some) // 2].stamp_ns
    damaged = [
        replace(each, image=Image.from_file_bytes(b"junk"))
        if each.kind in kinds and each.stamp_ns > from_ns
        else each
        for each in some
    ]
    results, problems = replayed(gateway, damaged)
    assert {each.sensor for each in problems if "cannot be decoded" in each.cause} == set(map(str, kinds))
    assert {each.sensor for each in problems} == set(map(str, kinds))
    assert any(person.track.seen for person in results[-1].people)
