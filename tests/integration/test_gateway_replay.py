import math
from dataclasses import replace

import grpc
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from support.helpers import NO_ONE, TENTH, legs_scan, replayed, slowed, started
from whowhere import (
    Calibration,
    Fault,
    Frame,
    GatewayClient,
    Identity,
    Image,
    Intrinsics,
    InvalidInputError,
    Mode,
    People,
    Pose,
    Scan,
    SensorKind,
    SensorState,
    Transform,
    UnavailableError,
)
from whowhere.readings import CAMERAS
from whowhere.v1 import gateway_pb2, gateway_pb2_grpc
from whowhere_tools.output.text_output import people_json
from whowhere_tools.simulator.simulation import Simulation

LASER = Calibration("laser", SensorKind.LASER, Transform(z=0.3))
COLOR = Calibration(
    "color", SensorKind.COLOR, Transform.level_camera(0, 0, 1), Intrinsics(640, 480, 400, 400, 320, 240)
)
GREY = Frame.color(0, np.broadcast_to(np.linspace(110, 150, 640).astype("u1")[:, None], (480, 640, 3)))


def standing(count, start=0):
    return [legs_scan((start + k) * TENTH, [(3, 0)]) for k in range(count)]


def with_frames(scans, offset_ns=0):
    return [each for scan in scans for each in (scan, replace(GREY, stamp_ns=scan.stamp_ns + offset_ns))]


def status(result, kind):
    return next(each for each in result.sensors if each.kind is kind)


@pytest.fixture(scope="module")
def results(services, readings):
    with GatewayClient(services["gateway"].address) as client:
        results, problems = replayed(client, readings)
    assert problems == []
    return results


def test_each_scan_gets_a_result_with_every_sensors_state(results, readings):
    assert [each.stamp_ns for each in results] == [
        each.stamp_ns for each in readings if isinstance(each, Scan)
    ]
    assert {(each.frame, each.blind) for each in results} == {("odom", False)}
    assert {each.kind: each.state for each in results[-1].sensors} == dict.fromkeys(
        SensorKind, SensorState.OK
    )
    assert status(results[-1], SensorKind.COLOR).age_s == pytest.approx(0.04)


def test_simulated_people_are_placed_and_named(results, drive):
    truths = {reading.stamp_ns: truth for reading, truth in drive if isinstance(reading, Scan)}
    errors, named, strangers = [], [], set()
    for result in results:
        # A camera alone may misjudge the distance of somebody far and half hidden, and so who is nearest.
        for person in (each for each in result.people if each.track.seen and "laser" in each.track.sensors):
            at = person.track.motion.x, person.track.motion.y
            error, who = min(
                (math.dist(at, each.label[2:]), each.label.person) for each in truths[result.stamp_ns]
            )
            errors.append(error)
            if person.name:
                named.append((person.name, who))
            elif person.identity is Identity.STRANGER:
                strangers.add(who)
    assert np.median(errors) < 0.12
    assert len(named) > 100
    assert [pair for pair in named if pair[0] != pair[1]] == []
    assert len(set(named)) >= 4
    assert strangers == {NO_ONE.name}


def test_the_output_is_the_same_with_slowed_services(services, results, readings):
    with (
        slowed(services["tracker"].address, 0.01) as tracker,
        slowed(services["identity"].address, 0.03) as identity,
        slowed(services["detector"].address, 0.02) as detector,
        started("gateway", tracker=tracker, identity=identity, detector=detector) as slow,
        GatewayClient(slow.address) as client,
    ):
        again, _ = replayed(client, readings)
    assert list(map(people_json, again)) == list(map(people_json, results))


def test_the_output_is_the_same_when_frames_and_poses_arrive_late(gateway, results, readings):
    delays = {Frame: 7 * TENTH, Pose: 3 * TENTH}
    again, _ = replayed(gateway, sorted(readings, key=lambda each: each.stamp_ns + delays.get(type(each), 0)))
    assert list(map(people_json, again)) == list(map(people_json, results))


@pytest.mark.parametrize("left_out", [(), CAMERAS])
def test_the_output_is_the_same_in_batches(gateway, readings, left_out):
    own = [each for each in readings[:300] if each.kind not in left_out]
    plain, batched = (
        [people_json(each) for each in gateway.stream("robot", own, Mode.REPLAY, batched=batched)]
        for batched in (False, True)
    )
    assert len(plain) > 40
    assert plain == batched


def test_a_live_stream_takes_no_batch(gateway):
    (problem,) = gateway.stream("robot", standing(3), Mode.LIVE, batched=True)
    assert "in a replay" in problem.cause


def test_stamps_that_never_advance_are_named(gateway):
    _, (problem,) = replayed(gateway, standing(1) * 20)
    assert "stamps stay at 0" in problem.cause


def test_the_track_is_predicted_to_the_images_stamp_and_the_pose_interpolated_there(gateway):
    """The walker crosses at 1.5 m/s while the robot turns. Ignoring either would be 15 pixels off or more."""

    def pose(seconds):
        return Transform.planar(0, 0, -0.3 * seconds + 0.6)

    def seen_at(seconds):
        return pose(seconds).inverse().apply(np.array([3, 1.5 * seconds - 3]))[:2]

    poses = [Pose(k * 250_000_000, pose(k / 4)) for k in range(12)]
    scans = [legs_scan(k * 2 * TENTH, [seen_at(k / 5)]) for k in range(12)]
    readings = sorted(poses + with_frames(scans, 180_000_000), key=lambda each: each.stamp_ns)
    last = replayed(gateway, [LASER, COLOR, *readings])[0][-1]
    x, y = seen_at(last.image_stamp_ns / 1e9)
    box = last.people[0].track.box
    assert last.image_stamp_ns == 2_180_000_000
    assert (box.x0 + box.x1) / 2 == pytest.approx(320 - 400 * y / x, abs=4)


def test_a_frame_counts_for_the_scan_of_its_own_stamp(gateway):
    results, _ = replayed(gateway, [LASER, COLOR, *with_frames(standing(3))])
    assert results[2].image_stamp_ns == results[2].stamp_ns
    assert results[2].people[0].track.box


def test_with_no_pose_people_are_in_the_lasers_frame_even_if_it_is_upside_down(gateway):
    upside_down = replace(LASER, mount=Transform(z=0.3, qx=1, qw=0), frame="laser_link")
    scans = [legs_scan(k * TENTH, [(3, -1)]) for k in range(4)]
    last = replayed(gateway, [upside_down, COLOR, *with_frames(scans)])[0][-1]
    track = last.people[0].track
    assert (last.frame, round(track.motion.y)) == ("laser_link", -1)
    assert track.box.x1 < 320
    assert track.box.y1 == pytest.approx(240 + 400 / 3, abs=10)


@pytest.mark.parametrize(
    ("calibrations", "cause"),
    [
        ([LASER], "no intrinsics"),
        ([LASER, replace(COLOR, mount=None)], "its mount is not known"),
        ([COLOR], "laser's mount"),
        ([LASER, replace(COLOR, mount=Transform(z=1))], "not an optical one"),
        (
            [LASER, replace(COLOR, intrinsics=replace(COLOR.intrinsics, height=360))],
            "calibration is for 640x360",
        ),
    ],
)
def test_a_camera_that_cannot_be_used_gives_tracks_without_names_and_says_why_once(
    gateway, calibrations, cause
):
    results, problems = replayed(gateway, [*calibrations, *with_frames(standing(20))])
    (problem,) = (each for each in problems if each.sensor == "color" and cause in each.cause)
    assert [(each.identity, each.track.box) for each in results[-1].people] == [(Identity.UNDECIDED, None)]
    assert "no names" in problem.cause or "cannot place people" in problem.cause
    color = status(results[-1], SensorKind.COLOR)
    assert color.state is SensorState.DEGRADED
    assert Fault(problem.code, problem.cause, "color") in results[-1].faults


def test_a_camera_on_another_clock_costs_no_scan_and_is_named(gateway):
    results, problems = replayed(gateway, [LASER, COLOR, *with_frames(standing(30), 3600 * 10**9)])
    assert len(results) == 30
    assert [(each.sensor, "s after those of the laser" in each.cause) for each in problems] == [
        ("color", True)
    ]


def test_when_odometry_stops_the_track_stays_in_its_frame_and_the_fault_is_named(gateway):
    poses = [Pose(k * TENTH, Transform(x=10)) for k in range(5)]
    results, problems = replayed(gateway, [LASER, *poses, *standing(30)])
    ends = [
        (each.frame, each.people[0].track.number, round(each.people[0].track.motion.x))
        for each in (results[4], results[-1])
    ]
    assert ends == [("odom", 1, 13)] * 2
    assert [each.code for each in problems] == ["odometry_gap", "sensor_silent"]
    assert status(results[-1], SensorKind.ODOMETRY).state is SensorState.SILENT


def test_a_jump_back_starts_afresh_and_one_late_scan_does_not(gateway):
    results, problems = replayed(
        gateway, [*standing(30, 100), *standing(1), *standing(5, 130), *standing(10)]
    )
    assert [(each.stamp_ns // TENTH, each.people[0].track.number) for each in (results[34], results[-1])] == [
        (134, 1),
        (9, 2),
    ]
    assert [(each.stamp_ns, each.code) for each in problems] == [(0, "stamp_outlier")] * 2 + [
        (TENTH, "clock_jump")
    ]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (replace(GREY, image=Image.from_file_bytes(GREY.image.message.file[:900])), "cannot be decoded"),
        (Frame.depth(0, np.zeros((4, 4), "u1")), "millimetres"),
        (Frame.thermal(0, np.arange(48, dtype="u1").reshape(4, 4, 3)), "one channel"),
        (replace(legs_scan(0, []), ranges=np.ones(5)), "5 ranges"),
        (replace(legs_scan(0, []), sensor="rear"), "its mount is not known"),
        (Pose(0, Transform(x=math.nan)), "the pose holds NaN"),
        (Pose(0, Transform(qw=0)), "quaternion of length 0"),
        (replace(COLOR, intrinsics=replace(COLOR.intrinsics, fx=0)), "focal lengths"),
    ],
)
def test_a_bad_reading_is_reported_in_band_and_skipped(gateway, bad, cause):
    scans = standing(6)
    results, (problem,) = replayed(
        gateway, [LASER, *scans[:3], replace(bad, stamp_ns=250_000_000), *scans[3:]]
    )
    assert (problem.sensor, problem.stamp_ns) == (bad.sensor, 250_000_000)
    assert cause in problem.cause
    assert [each.people[0].track.number for each in results[2:]] == [1] * 4


numbers = st.sampled_from([0.0, 1.0, 0.5, -3.0, 1e-300, 1e7, 1e300, math.inf, math.nan])
stamps = st.integers(0, 3 * 10**9) | st.sampled_from([-(2**63), 2**63 - 1])
transforms = st.builds(Transform.planar, numbers, numbers, st.floats(-3, 3)) | st.builds(
    Transform, qx=numbers, qw=numbers
)
lenses = st.builds(
    Intrinsics,
    st.just(640),
    st.just(480),
    numbers,
    numbers,
    numbers,
    numbers,
    st.lists(numbers, max_size=9).map(tuple),
    st.booleans(),
)
images = st.builds(Image.from_file_bytes, st.binary(max_size=20)) | st.sampled_from(
    [GREY.image, Image.lossless(np.zeros((1, 1), "u1"))]
)
wild_readings = st.one_of(
    st.builds(replace, st.just(legs_scan(0, [(3, 0)])), stamp_ns=stamps, range_min=numbers),
    st.builds(Scan, stamps, st.lists(numbers, max_size=3).map(np.array), numbers, numbers, numbers),
    st.builds(Pose, stamps, transforms, st.sampled_from(["odom", "image", ""])),
    st.builds(Frame, stamps, images, st.sampled_from(SensorKind), st.sampled_from(["color", "\0"])),
    st.builds(replace, st.sampled_from([LASER, COLOR]), mount=st.none() | transforms),
    st.builds(replace, st.just(COLOR), intrinsics=lenses),
)


@pytest.mark.filterwarnings("ignore:overflow")
@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(wild_readings, max_size=8), st.sampled_from(Mode))
def test_no_reading_ends_a_stream_or_spoils_a_result(gateway, wild, mode):
    readings = [LASER, COLOR, *standing(3), *wild, *with_frames(standing(3, 3))]
    results = [each for each in gateway.stream("wild", readings, mode) if isinstance(each, People)]
    assert results
    assert not any("NaN" in line or "Infinity" in line for line in map(people_json, results))


def test_a_stream_must_open_first(services):
    with grpc.insecure_channel(services["gateway"].address) as channel:
        call = gateway_pb2_grpc.GatewayStub(channel).Stream(
            iter([gateway_pb2.StreamRequest(scan=standing(1)[0].to_proto())])
        )
        assert (call.code(), "`open`" in call.details()) == (grpc.StatusCode.INVALID_ARGUMENT, True)


def test_a_robot_needs_a_name(gateway):
    with pytest.raises(InvalidInputError, match="robot's name is empty"):
        replayed(gateway, [], robot="")


@pytest.mark.parametrize("batched", [False, True])
def test_an_error_in_the_callers_readings_comes_after_the_results_so_far(gateway, batched):
    def readings():
        yield from standing(3)
        raise KeyError("the driver fell over")

    outcomes = gateway.stream("robot", readings(), Mode.REPLAY, batched=batched)
    assert [next(outcomes).stamp_ns for _ in range(3)] == [0, TENTH, 2 * TENTH]
    with pytest.raises(KeyError, match="fell over"):
        next(outcomes)


def test_a_replay_fails_when_it_cannot_ask_for_names(services, readings, tmp_path):
    with started("identity", gallery=tmp_path / "gallery.db") as gone:
        pass
    with (
        started(
            "gateway", tracker=services["tracker"].address, identity=gone.address, detector="none"
        ) as gateway,
        GatewayClient(gateway.address) as client,
        pytest.raises(UnavailableError, match="identity service"),
    ):
        replayed(client, readings)


@pytest.fixture(scope="module")
def subtracting(services):
    addresses = {name: services[name].address for name in ("tracker", "detector", "identity")}
    with (
        started("gateway", camera_method="background", **addresses) as own,
        GatewayClient(own.address) as client,
    ):
        yield client


@pytest.mark.parametrize(("client", "blind"), [("gateway", 0), ("subtracting", 5)])
def test_an_uncalibrated_camera_alone_gives_tracked_boxes_and_tells_a_stranger(request, client, blind):
    frames = Simulation(seconds=10, kinds=[SensorKind.COLOR], parked=True).readings()
    results, problems = replayed(
        request.getfixturevalue(client), (each for each in frames if isinstance(each, Frame))
    )
    people = [person for result in results for person in result.people]
    assert (len(results), problems) == (100, [])
    assert [each.blind for each in results[: blind + 1]] == [True] * blind + [False]
    assert {each.frame for each in results} == {"image"}
    assert all(person.track.box and person.track.motion is None for person in people)
    assert [person.identity for person in results[80].people] == [Identity.STRANGER]


def test_background_subtraction_is_blind_while_the_camera_moves(subtracting):
    results, _ = replayed(
        subtracting, Simulation(seconds=2, kinds=[SensorKind.COLOR, SensorKind.ODOMETRY]).readings()
    )
    assert {(each.blind, each.people) for each in results} == {(True, ())}
