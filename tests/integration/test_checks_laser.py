"""Dead lasers, wrong clocks and broken odometry, through a real gateway."""

import math
import re
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import hall
from support.hall import LASER, codes, drive, errors, numbers, parked, weaving
from support.helpers import LiveRobot, eventually, metric, replayed
from whowhere import (
    Fault,
    GatewayClient,
    Pose,
    Scan,
    SensorState,
    Transform,
)
from whowhere.readings import to_request
from whowhere_services.common.frame_synchronizer import FrameSynchronizer
from whowhere_services.common.reading_validator import ReadingValidator
from whowhere_services.common.rig import Rig
from whowhere_services.common.sequencer import Sequencer
from whowhere_services.common.stream_policy import REPLAY
from whowhere_tools.operations.local_services import local_services

HOUR = 3600 * 10**9


@pytest.fixture(scope="module")
def services():
    with local_services(["gateway", "tracker"]) as running:
        yield running


def live(client, readings):
    """Sends each reading once the scan before has been answered."""
    with closing(LiveRobot(client)) as robot:
        results = []
        for reading in readings:
            robot.send(reading)
            if (
                isinstance(reading, Scan)
                and reading.sensor == "laser"
                and reading.stamp_ns < hall.START + HOUR
            ):
                results.append(robot.result(lambda result, own=reading: result.stamp_ns == own.stamp_ns))
        return results, robot.problems


either_mode = pytest.mark.parametrize("stream", [replayed, live])


def changed(readings, kind, change, since=0.0, until=math.inf):
    def is_meant(each):
        return isinstance(each, kind) and hall.stamp(since) <= each.stamp_ns < hall.START + until * 1e9

    return [change(each) if is_meant(each) else each for each in readings]


@either_mode
@pytest.mark.parametrize(
    ("factor", "code"),
    [
        (0, "laser_no_data"),
        (math.nan, "laser_no_data"),
        (-math.inf, "laser_no_data"),
        (0.001, "laser_no_data"),
        (1000, "wrong_unit"),
        (100, "wrong_unit"),
    ],
)
def test_a_laser_that_measures_nothing_is_blind_and_says_why(gateway, stream, factor, code):
    results, problems = stream(
        gateway, changed(drive(4), Scan, lambda scan: replace(scan, ranges=scan.ranges * factor), 1, 2.5)
    )
    assert [each.blind for each in results] == [False] * 10 + [True] * 15 + [False] * 15
    assert all(codes(each) == {("laser", code)} for each in results[10:25])
    assert results[20].sensors[0].state is SensorState.DEGRADED
    assert [each.code for each in problems] == [code]
    assert (results[-1].faults, errors(results, 3.5).max() < 0.3) == ((), True)


@pytest.mark.parametrize("no_return", [math.inf, 20, 21, 65.533, 3.4e38])
def test_open_ground_is_not_a_dead_laser(gateway, no_return):
    empty = changed(drive(2), Scan, lambda scan: replace(scan, ranges=np.full(720, no_return, "f4")))
    results, problems = replayed(gateway, empty)
    assert ({(each.blind, each.people, each.faults) for each in results}, problems) == ({(False, (), ())}, [])


def test_a_dead_laser_beside_a_sound_one_blinds_nothing(gateway):
    rear = [replace(hall.scan(k / 10 + 0.05, sensor="rear"), ranges=np.zeros(720, "f4")) for k in range(30)]
    readings = sorted([*drive(3), *rear], key=lambda each: each.stamp_ns)
    results, _ = replayed(gateway, [replace(LASER, sensor="rear"), *readings])
    assert (len(results), errors(results).max() < 0.3) == (30, True)
    assert codes(results[-1]) == {("rear", "laser_no_data")}


@either_mode
@pytest.mark.parametrize("late_is_first", [False, True])
@pytest.mark.parametrize("late_s", [1.2, 3, 3600])
def test_a_late_laser_is_left_out_and_named(gateway, stream, late_s, late_is_first):
    readings = [replace(LASER, sensor="rear")]
    for reading in drive(5):
        pair = [reading]
        if isinstance(reading, Scan):
            pair.append(replace(reading, sensor="rear", stamp_ns=reading.stamp_ns - round(late_s * 1e9)))
        readings += pair[:: -1 if late_is_first else 1]
    results, problems = stream(gateway, readings)
    assert (len(numbers(results)), errors(results).max() < 0.3, len(errors(results))) == (1, True, 40)
    (fault,) = (each for each in results[-1].faults if each.sensor != "odometry")
    assert (fault.sensor, fault.code) == ("rear", "clock_skew")
    assert float(re.search(r"(\S+) s before", fault.text)[1]) == pytest.approx(late_s, abs=0.15)
    assert ("rear", "clock_skew") in {(each.sensor, each.code) for each in problems}


@pytest.mark.parametrize(("late_ticks", "is_left_out"), [(range(20, 30), False), (range(20, 70), True)])
def test_a_laser_under_a_second_late_is_left_out_only_if_that_lasts(gateway, late_ticks, is_left_out):
    rear = [
        (k / 10 + 0.01 + 0.8 * (k >= late_ticks[0]), hall.scan(k / 10 + 0.01, sensor="rear"))
        for k in range(70)
    ]
    # After a hold-up, the scans that waited come at once.
    rear = [
        (max(min(at, late_ticks[-1] / 10 + 0.8), k / 10 + 0.01), scan) for k, (at, scan) in enumerate(rear)
    ]
    arrivals = sorted([*rear, *((k / 10, hall.scan(k / 10)) for k in range(80))], key=lambda pair: pair[0])
    _, problems = replayed(gateway, [LASER, replace(LASER, sensor="rear"), *(scan for _, scan in arrivals)])
    assert any(each.code == "clock_skew" for each in problems) == is_left_out


def test_a_laser_whose_clock_leaps_ahead_is_the_one_left_out(gateway):
    readings = [replace(LASER, sensor="rear")]
    for reading in drive(7):
        readings.append(reading)
        if isinstance(reading, Scan):
            leap_ns = HOUR * (reading.stamp_ns > hall.stamp(3))
            readings.append(replace(reading, sensor="rear", stamp_ns=reading.stamp_ns + leap_ns))
    results, _ = replayed(gateway, readings)
    assert (len(numbers(results)), codes(results[-1])) == (1, {("rear", "clock_skew")})


def test_a_late_laser_takes_over_when_the_other_stops(gateway):
    late = [replace(hall.scan(k / 10), sensor="rear", stamp_ns=hall.stamp(k / 10 - 5)) for k in range(60)]
    readings = [
        each for k, scan in enumerate(late) for each in ([hall.scan(k / 10)] if k < 20 else []) + [scan]
    ]
    results, _ = replayed(gateway, [LASER, replace(LASER, sensor="rear"), *readings])
    assert (results[-1].stamp_ns, len(results[-1].people)) == (late[-1].stamp_ns, 1)


@either_mode
@pytest.mark.parametrize("kind", [Scan, Pose])
@pytest.mark.parametrize("at", [2, 3.9])
def test_one_reading_from_an_hour_ahead_is_skipped_and_blamed(gateway, stream, kind, at):
    readings = changed(
        drive(4), kind, lambda each: replace(each, stamp_ns=each.stamp_ns + HOUR), at, at + 0.01
    )
    results, problems = stream(gateway, [*readings, hall.scan(4.0)] if stream is live else readings)
    assert [(each.code, each.stamp_ns) for each in problems] == [("stamp_outlier", hall.stamp(at) + HOUR)]
    assert (len(numbers(results)), errors(results).max() < 0.3) == (1, True)


def test_a_first_scan_from_an_hour_ahead_costs_no_other(gateway):
    readings = changed(drive(3), Scan, lambda each: replace(each, stamp_ns=each.stamp_ns + HOUR), 0, 0.01)
    results, problems = replayed(gateway, readings)
    assert len(errors(results[1:], 0)) == 29
    assert any("first stamp was 3599.9 s too new" in each.cause for each in problems)


def test_a_replay_loses_no_scan_to_a_pause(gateway):
    stamps = [0, 0.1, 0.2, 0.3, 5, 5.1, 5.2, 8, 11, 14]
    results, problems = replayed(gateway, [hall.scan(each) for each in stamps])
    assert [each.stamp_ns for each in results] == list(map(hall.stamp, stamps))
    assert {each.code for each in problems} == {"sensor_silent"}


@either_mode
@pytest.mark.parametrize(("unit", "per_second"), [("milliseconds", 10**3), ("microseconds", 10**6)])
def test_stamps_in_another_unit_are_named_and_give_no_tracks(gateway, stream, unit, per_second):
    scans = [replace(hall.scan(k / 10), stamp_ns=hall.stamp(k / 10) * per_second // 10**9) for k in range(20)]
    results, (problem,) = stream(gateway, scans)
    assert (problem.code, unit in problem.cause) == ("stamp_unit", True)
    assert (len(results), all(each.blind for each in results[3:])) == (20, True)


GAPS = {
    "0.7 s": lambda seconds: not 3 < seconds < 3.7,
    "3 s": lambda seconds: not 3 < seconds < 6,
    "1 Hz": lambda seconds: seconds % 1 == 0,
    "it stops": lambda seconds: seconds < 3,
}


@either_mode
@pytest.mark.parametrize("robot", [parked, weaving])
@pytest.mark.parametrize("gap", GAPS)
def test_tracks_keep_their_frame_and_numbers_through_a_gap_in_the_odometry(gateway, stream, robot, gap):
    results, _ = stream(gateway, drive(8, robot, GAPS[gap]))
    assert ({each.frame for each in results}, len(numbers(results))) == ({"odom"}, 1)
    # The walker is up to 5 m away, where a tenth of a radian is half a metre.
    assert (np.median(errors(results, 2)) < 0.25, errors(results, 2).max() < 0.6) == (True, True)
    if gap in ("3 s", "it stops"):
        assert ("odometry", "odometry_gap") in codes(results[45])


@either_mode
@pytest.mark.parametrize("method", ["learned", "minima"])
@pytest.mark.parametrize(("shift", "yaw"), [(-3 - 2j, -1.0), (0.6, 0), (0, 0.5)])
def test_tracks_move_with_a_reset_of_the_odometry(stream, method, shift, yaw, gateway):
    jump = Transform.planar(shift.real, shift.imag, yaw)
    readings = changed(drive(6, weaving), Pose, lambda each: replace(each, base=jump @ each.base), 3)
    if method == "minima":
        with (
            local_services(["gateway", "tracker"], changes=["tracker.method=minima"]) as running,
            GatewayClient(running["gateway"].address) as client,
        ):
            results, problems = stream(client, readings)
    else:
        results, problems = stream(gateway, readings)
    assert [each.code for each in problems] == ["odometry_jump"]
    assert len(numbers(results)) == 1
    assert errors(results[:30]).max() < 0.4
    assert errors(results, 3.5, lambda _, place: hall.in_axes(place, shift, yaw)).max() < 0.4


@either_mode
@pytest.mark.parametrize("rival_every", [1, 5, 25])
@pytest.mark.parametrize("apart", [Transform.planar(1.5, 1, 0.5), Transform(x=0.4)])
def test_of_two_publishers_of_odometry_one_is_followed_and_the_other_named(
    gateway, stream, apart, rival_every
):
    readings = []
    for reading in drive(5, weaving):
        readings.append(reading)
        if (
            isinstance(reading, Pose)
            and (tick := (reading.stamp_ns - hall.START) // 20_000_000) % rival_every == 0
        ):
            rival = hall.pose(tick / 50 + 0.01, weaving)
            readings.append(replace(rival, base=apart @ rival.base))
    results, problems = stream(gateway, readings)
    assert (len(numbers(results)), errors(results).max() < 0.3) == (1, True)
    assert [each.code for each in problems] == ["odometry_conflict"]
    assert codes(results[-1]) == {("odometry", "odometry_conflict")}


def test_sound_odometry_raises_no_fault_however_the_robot_lurches(gateway):
    def lurching(seconds):
        """It reverses at 1 m/s, and its turn of 1.5 rad/s, from one moment to the next."""
        return abs(seconds % 2 - 1) + 0j, 1.5 * abs(seconds % 1.4 - 0.7)

    assert replayed(gateway, drive(6, lurching))[1] == []


@pytest.mark.parametrize(
    "robot",
    [lambda seconds: (0j * seconds, 1.5 * seconds), lambda seconds: (-4 + 1.2 * seconds + 0j, 0.0 * seconds)],
)
def test_each_beam_is_placed_by_the_pose_at_its_own_time(robot):
    rig = Rig()
    validator = ReadingValidator(REPLAY, rig, FrameSynchronizer(), pytest.fail)
    for reading in drive(1, robot):
        list(validator.admit(to_request(reading)))
    validator.apply_calibration(LASER)
    swept = hall.scan(0.4, robot, sweep_s=0.14)

    def off_the_walls(scan):
        scan, pose = rig.place_scan(scan)
        x, y, _ = np.abs(pose.laser.apply(scan.points())).T
        return np.quantile(np.minimum(abs(x - 6), abs(y - 5)), 0.95)

    assert off_the_walls(swept) < 0.03 < 0.1 < off_the_walls(replace(swept, time_increment=0))
    assert len(rig.place_scan(swept)[0].returns()[0]) == 720


def test_results_repeat_a_robots_own_faults_and_the_metric_counts_them_by_known_codes(services, gateway):
    faults = Fault("tf_conflict", "two parents"), Fault("my own", "loose screw")
    with closing(LiveRobot(gateway)) as robot:
        (result,) = robot.play([replace(LASER, faults=faults), hall.scan(0)])
        assert result.faults == tuple(replace(each, sensor="laser") for each in faults)
        for code in ("tf_conflict", "other"):
            assert metric(services["gateway"], "whowhere_faults", code=code) == 1
    eventually(lambda: metric(services["gateway"], "whowhere_faults") == 0)


def test_zones_that_cannot_be_placed_are_a_fault(tmp_path):
    (tmp_path / "zones.yaml").write_text("zones: {desk: [[0, 0], [1, 1], [1, 0]]}")
    with (
        local_services(
            ["gateway", "tracker"], changes=[f"tracker.zones={tmp_path / 'zones.yaml'}"]
        ) as running,
        GatewayClient(running["gateway"].address) as client,
    ):
        results, (problem,) = replayed(client, drive(1))
    assert (problem.code, codes(results[-1])) == ("map_unused", {("tracker", "map_unused")})


@given(st.lists(st.sampled_from([1] * 12 + [0, 5, 30, 36_000, -3, -30, -36_000]), max_size=60), st.booleans())
def test_whatever_the_stamps_each_scan_of_a_replay_goes_on_or_is_reported(steps, has_poses):
    problems, scan = [], hall.scan(0)
    sequencer = Sequencer(ReadingValidator(REPLAY, Rig(), FrameSynchronizer(), problems.append))
    stamps = (hall.START + np.cumsum(steps, dtype=int) * 10**8).tolist()
    readings = [
        each for ns in stamps for each in [Pose(ns, Transform())] * has_poses + [replace(scan, stamp_ns=ns)]
    ]
    moments = [moment for each in readings for moment in sequencer.push(to_request(each))]
    passed = [each.stamp_ns for moment in [*moments, *sequencer.drain()] for each in moment]
    skipped = [each.stamp_ns for each in problems if (each.sensor, each.code) == ("laser", "stamp_outlier")]
    assert sorted(passed + skipped) == sorted(stamps)
