"""Tests one robot's session with stand-ins for the other three services, and so with no processes."""

import asyncio
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from support.helpers import TENTH, legs_scan
from whowhere import (
    Box,
    Calibration,
    Candidate,
    Detection,
    Detections,
    Frame,
    Identification,
    Intrinsics,
    Motion,
    Pose,
    Problem,
    Scan,
    SensorKind,
    Track,
    Tracks,
    Transform,
    UnavailableError,
)
from whowhere.faults import FaultCode
from whowhere.readings import to_request
from whowhere.v1 import detector_pb2, identity_pb2, tracker_pb2
from whowhere_services.common.checks import Finding
from whowhere_services.common.checks.alignment import AlignmentCheck
from whowhere_services.common.stream_policy import LIVE, REPLAY
from whowhere_services.gateway.backends import detector as detector_session
from whowhere_services.gateway.backends.interfaces import Backends
from whowhere_services.gateway.session import RobotSession

LASER = Calibration("laser", SensorKind.LASER, Transform(z=0.3))
LENS = Intrinsics(320, 240, 200, 200, 160, 120)
CAMERA = Calibration("color", SensorKind.COLOR, Transform.level_camera(0, 0, 1), LENS)
# This is where that camera shows a person who stands 3 m ahead.
PERSON_BOX = Box(142, 67, 178, 187)
PICTURE = np.random.default_rng(0).integers(40, 215, (60, 80, 3), "u1").repeat(4, 0).repeat(4, 1)


class FakeService:
    """Keeps its requests, and fails while `is_down`. `during_call` runs before it answers."""

    is_up, is_down, during_call = True, False, None

    def __init__(self):
        self.requests = []

    async def receive(self, request):
        if self.during_call:
            await self.during_call()
        if self.is_down:
            raise UnavailableError(f"the {self.name} is down")
        self.requests.append(request)


class FakeTracker(FakeService):
    """Always has track 1, which stands 3 m ahead and takes every observation."""

    name = "tracker"

    def open_stream(self, timeout_s):
        return self

    def close(self):
        pass

    async def send(self, request):
        await self.receive(request)
        return self._answer(request)

    def _answer(self, request):
        if request.HasField("batch"):
            responses = map(self._answer, request.batch.requests)
            return tracker_pb2.TrackResponse(batch=tracker_pb2.TrackResponses(responses=responses))
        reading = getattr(request, request.WhichOneof("reading"))
        stamp_ns = reading.scan.stamp_ns if request.HasField("scan") else reading.stamp_ns
        track = Track(1, True, Motion(3, 0, 0, 0, np.eye(4)), sensors=("laser",))
        matches = (1,) * len(request.observations.people)
        if request.HasField("boxes"):
            track, matches = Track(1, True, None, PERSON_BOX, 1.0), (1,) * len(request.boxes.boxes)
        frame = getattr(reading, "frame", "image")
        return tracker_pb2.TrackResponse(tracks=Tracks(stamp_ns, frame, (track,), matches).to_proto())


class FakeDetector(FakeService):
    """Always finds the one person."""

    name, problems = "detector", ()

    async def detect(self, request, timeout_s):
        await self.receive(request)
        found = Detections(True, (Detection(PERSON_BOX, 0.9),), problems=self.problems)
        return detector_pb2.DetectResponse(detections=found.to_proto())


class FakeIdentity(FakeService):
    """Finds every crop like Ada. By default, one crop is enough to name her."""

    name, log_ratio = "identity", 9.0

    async def identify(self, request, timeout_s):
        await self.receive(request)
        answer = Identification("Ada", (Candidate("Ada", 1.0, self.log_ratio),), None).to_proto()
        return identity_pb2.IdentifyResponse(identifications=[answer] * len(request.crops), enrolled=1)


class Bench:
    """A session, its stand-in services, and the problems that it has reported."""

    def __init__(self, *calibrations, policy=LIVE):
        self.tracker, self.detector, self.identity = FakeTracker(), FakeDetector(), FakeIdentity()
        self.problems = []
        backends = Backends(self.tracker, self.detector, self.identity)
        self.session = RobotSession("robot", policy, backends, self.problems.append)
        self.send(*calibrations)

    def send(self, *readings, **options):
        return asyncio.run(self.process(*readings, **options))

    async def process(self, *readings, may_wait=False):
        """Process each reading at once, and return the results."""
        session, results = self.session, []
        for reading in readings:
            for admitted in session.validator.admit(to_request(reading)):
                updates = []
                if isinstance(admitted, Calibration):
                    session.validator.apply_calibration(admitted)
                elif isinstance(admitted, Scan):
                    updates = await session.on_scan(admitted, may_wait=may_wait)
                elif isinstance(admitted, Frame):
                    updates = await session.on_image(admitted)
                results += map(session.result, updates)
        return results

    def flush(self):
        return list(map(self.session.result, asyncio.run(self.session.flush_scans())))


def scan(tenth):
    return legs_scan(tenth * TENTH, [(3, 0)])


def color(tenth):
    return Frame.color(tenth * TENTH, PICTURE)


def both(tenths):
    return [reading for tenth in tenths for reading in (scan(tenth), color(tenth))]


def test_a_scan_is_placed_by_the_pose_at_its_stamp_and_gives_one_result():
    bench = Bench(LASER)
    (result,) = bench.send(Pose(0, Transform(x=0)), Pose(2 * TENTH, Transform(x=0.2)), scan(1))
    (request,) = bench.tracker.requests
    assert (request.scan.frame, request.scan.laser.x) == ("odom", pytest.approx(0.1))
    assert not request.scan.frame_is_on_robot
    assert (result.stamp_ns, result.frame, len(result.people), result.blind) == (TENTH, "odom", 1, False)


def test_without_odometry_the_tracker_is_told_that_the_frame_is_on_the_robot():
    bench = Bench(replace(LASER, frame="laser_link"))
    bench.send(scan(0))
    assert bench.tracker.requests[0].scan.frame_is_on_robot


def test_frames_give_the_lasers_track_a_box_and_a_name_but_no_result_of_their_own():
    results = Bench(LASER, CAMERA).send(*both(range(6)))
    assert [each.stamp_ns for each in results] == [tenth * TENTH for tenth in range(6)]
    assert [each.people[0].name for each in (results[0], results[-1])] == [None, "Ada"]
    assert results[-1].people[0].track.box == pytest.approx(PERSON_BOX)


def test_the_detector_runs_twice_a_second_once_all_is_settled():
    bench = Bench(LASER, CAMERA)
    bench.send(*both(range(20)))
    bench.detector.requests.clear()
    bench.send(*both(range(20, 40)))
    assert len(bench.detector.requests) == 4


def test_with_no_laser_each_frame_gives_a_result():
    results = Bench(CAMERA).send(*map(color, range(5)))
    assert [(each.stamp_ns, each.frame) for each in results] == [(k * TENTH, "base") for k in range(5)]
    assert results[-1].people[0].name == "Ada"


def panned(tenth, pixels):
    return Frame.color(tenth * TENTH, np.roll(PICTURE, pixels, axis=1))


def test_an_uncalibrated_camera_has_every_third_frame_searched_and_flow_moves_the_box_between():
    bench = Bench()
    results = bench.send(panned(0, 0), panned(1, 2), panned(2, 4), panned(3, 6))
    assert [each.high_resolution for each in bench.detector.requests] == [True, True]
    assert [each.stamp_ns for each in results] == [k * TENTH for k in range(4)]
    (between,) = results[1].people
    assert between.track.seen
    assert between.track.box == pytest.approx(np.add(PERSON_BOX, (2, 0, 2, 0)), abs=0.5)
    assert bench.tracker.requests[1].boxes.followed[1].x0 == pytest.approx(PERSON_BOX.x0 + 6, abs=0.5)


def test_only_a_track_that_waits_for_its_verdict_is_cropped_between_searched_frames():
    bench, cropped, searched, names = Bench(), [], [], []
    bench.identity.log_ratio = 2.0
    for tenth in range(40):
        bench.identity.requests.clear()
        bench.detector.requests.clear()
        (result,) = bench.send(color(tenth))
        cropped += [tenth] * len(bench.identity.requests)
        searched += [tenth] * len(bench.detector.requests)
        names.append(result.people[0].name)
    assert searched == list(range(0, 40, 3))
    assert cropped[:2] == [0, 2]
    assert names[-1] == "Ada"
    later = {tenth for tenth in cropped if tenth >= 20}
    assert later
    assert later < set(searched)


def test_the_optical_flow_and_the_crops_share_one_decoding_of_a_frame(monkeypatch):
    bench, decoded_stamps, decode = Bench(), [], Frame.pixels

    def counted(frame, enough=None):
        decoded_stamps.append(frame.stamp_ns)
        return decode(frame, enough)

    bench.identity.log_ratio = 2.0
    # The sensor checks also decode a stream's first frame.
    bench.send(color(0))
    monkeypatch.setattr(Frame, "pixels", counted)
    bench.send(color(1), color(2), color(3))
    assert len(bench.identity.requests) == 2
    assert decoded_stamps == [TENTH, 2 * TENTH, 3 * TENTH]


def test_a_followed_frame_gives_no_result_if_a_laser_starts_while_its_crop_is_identified():
    bench, from_laser = Bench(), []
    bench.identity.log_ratio = 2.0
    bench.send(color(0), color(1))

    async def start_the_laser():
        from_laser.extend(await bench.process(LASER, scan(2)))

    bench.identity.during_call = start_the_laser
    assert bench.send(color(2)) == []
    assert len(from_laser) == 1


@pytest.mark.parametrize("picture", [np.zeros_like(PICTURE), PICTURE[:200]], ids=["covered", "resized"])
def test_a_frame_that_flow_cannot_follow_into_is_searched_at_once(picture):
    bench = Bench()
    bench.send(color(0), Frame.color(TENTH, picture))
    assert len(bench.detector.requests) == 2


def test_no_box_is_carried_on_after_a_search_that_failed():
    bench = Bench()
    bench.send(color(0))
    bench.detector.is_down = True
    assert [each.blind for each in bench.send(color(3), color(4))] == [True, True]


@pytest.mark.parametrize(("policy", "is_ahead"), [(REPLAY, True), (LIVE, False)])
def test_a_replay_starts_on_the_next_frame_and_asks_about_each_only_once(policy, is_ahead):
    bench, frames = Bench(CAMERA, policy=policy), [panned(k, k) for k in range(5)]
    asked = []

    async def run():
        session = bench.session
        for frame in [each for sent in frames for each in session.validator.admit(to_request(sent))]:
            await session.on_image(frame)
            await asyncio.sleep(0)
            asked.append(len(bench.detector.requests))

    asyncio.run(run())
    assert asked == ([2, 3, 4, 5, 5] if is_ahead else [1, 2, 3, 4, 5])
    assert [each.color for each in bench.detector.requests] == [each.image.message for each in frames]


@pytest.mark.parametrize(("policy", "later_calls"), [(LIVE, 0), (REPLAY, 4)])
def test_a_live_robot_pauses_its_detections_after_waiting_in_the_detectors_queue(
    policy, later_calls, monkeypatch
):
    clock = SimpleNamespace(now_s=0.0)
    monkeypatch.setattr(detector_session, "time", SimpleNamespace(monotonic=lambda: clock.now_s))
    bench = Bench(LASER, CAMERA, policy=policy)
    bench.send(*both(range(19)))

    async def wait_in_queue():
        clock.now_s += 0.3

    bench.detector.during_call = wait_in_queue
    bench.send(*both(range(19, 25)))
    bench.detector.requests.clear()
    results = bench.send(*both(range(25, 45)))
    assert len(bench.detector.requests) == later_calls
    assert results[-1].people[0].name == "Ada"
    clock.now_s += 1.5
    bench.send(*both(range(45, 50)))
    assert len(bench.detector.requests) == later_calls + 1


def test_scans_that_may_wait_share_one_message_and_give_the_same_results():
    def without_ids(results):
        return [replace(each, stream_id="").to_proto() for each in results]

    at_once, waiting = Bench(LASER, policy=REPLAY), Bench(LASER, policy=REPLAY)
    scans = [scan(tenth) for tenth in range(5)]
    assert waiting.send(*scans, may_wait=True) == []
    assert without_ids(waiting.flush()) == without_ids(at_once.send(*scans))
    assert (len(waiting.tracker.requests), len(at_once.tracker.requests)) == (1, 5)


@pytest.mark.parametrize("may_wait", [False, True])
def test_a_second_lasers_missing_mount_is_a_fault_only_until_it_is_given(may_wait):
    bench = Bench(LASER, policy=REPLAY)
    bench.send(scan(0), replace(scan(1), sensor="rear"), may_wait=may_wait)
    assert "no_mount" in [each.code for each in bench.problems]
    results = bench.send(replace(LASER, sensor="rear"), replace(scan(2), sensor="rear"), may_wait=may_wait)
    assert [*results, *bench.flush()][-1].faults == ()


def test_a_dead_laser_gives_blind_results_and_is_not_sent_to_the_tracker():
    bench = Bench(LASER, policy=REPLAY)
    (result,) = bench.send(replace(scan(0), ranges=np.zeros(720, "f4")))
    assert (result.blind, bench.tracker.requests) == (True, [])


def test_a_live_session_outlasts_the_tracker_and_carries_no_name_over_to_the_next_one():
    bench = Bench(LASER, CAMERA)
    before = bench.send(*both(range(6)))[-1]
    bench.tracker.is_down = True
    (during,) = bench.send(scan(6))
    bench.tracker.is_down = False
    (after,) = bench.send(scan(7))
    assert (during.blind, during.degraded, after.blind, after.degraded) == (True, ("tracker",), False, ())
    assert (before.people[0].name, after.people[0].name, after.people[0].track.box) == ("Ada", None, None)
    assert after.stream_id != before.stream_id
    assert bench.tracker.requests[-1].restart


def test_an_answer_about_a_lost_trackers_track_is_not_given_to_the_next_track_with_its_number():
    bench = Bench(LASER, CAMERA)

    async def lose_the_tracker():
        bench.tracker.is_down = True
        await bench.process(scan(1))
        bench.tracker.is_down = False
        await bench.process(scan(2))

    bench.identity.during_call = lose_the_tracker
    bench.send(scan(0), color(0))
    assert len(bench.identity.requests) == 1
    assert bench.session.resolver.likely_names() == []


@pytest.mark.parametrize("service", ["tracker", "detector", "identity"])
def test_a_replay_ends_when_a_service_fails_and_a_live_stream_goes_on(service):
    def run(policy):
        bench = Bench(LASER, CAMERA, policy=policy)
        bench.send(*both([0]))
        getattr(bench, service).is_down = True
        return bench.send(*both(range(1, 15)))

    assert run(LIVE)[-1].degraded == (service,)
    with pytest.raises(UnavailableError, match=service):
        run(REPLAY)


def test_a_frame_that_the_detector_leaves_out_is_reported_under_its_own_name_after_one_call():
    bench = Bench(LASER, CAMERA)
    bench.send(*both([0]))
    bench.detector.requests.clear()
    bench.detector.problems = (Problem("depth", 0, "depth: it is damaged"),)
    depth = replace(Frame.depth(5 * TENTH, np.full((240, 320), 3000, "u2")), sensor="rgbd")
    bench.send(depth, *both([5]))
    (request,) = bench.detector.requests
    assert request.HasField("depth")
    assert Problem("rgbd", 5 * TENTH, "depth: it is damaged") in bench.problems


def test_two_kinds_of_camera_may_share_a_name():
    bench = Bench(LASER, CAMERA, replace(CAMERA, kind=SensorKind.DEPTH))
    (result,) = bench.send(scan(0))
    assert [(each.sensor, each.kind) for each in result.sensors][1:] == [
        ("color", SensorKind.COLOR),
        ("color", SensorKind.DEPTH),
    ]


def test_a_robot_with_no_laser_tells_the_tracker_each_change_of_its_map():
    bench = Bench(CAMERA)
    for tenth, name in enumerate(["ground", "ground", "attic"]):
        pose = Pose(tenth * TENTH, Transform(), map=Transform(), map_name=name)
        bench.send(pose, color(tenth))
    assert [each.floor_map.name for each in bench.tracker.requests] == ["ground", "", "attic"]


@pytest.fixture
def knock(monkeypatch):
    """Return a function after whose call every camera that is compared with a laser is misaligned."""

    def add(check, stamp_ns, camera, people, recent):
        check.finding = Finding(FaultCode.MISALIGNED, "it is askew")

    return lambda: monkeypatch.setattr(AlignmentCheck, "add", add)


def test_a_misaligned_cameras_name_is_withdrawn_even_if_given_before_the_laser_started(knock):
    bench = Bench(LASER, CAMERA)
    bench.session.validator.lasers_are_silent = lambda: True
    bench.send(*map(color, range(5)))
    bench.session.validator.lasers_are_silent = lambda: False
    assert bench.send(scan(5))[-1].people[0].name == "Ada"
    knock()
    assert bench.send(*both(range(6, 12)))[-1].people[0].name is None


def test_a_misaligned_camera_among_several_stays_left_out_when_the_laser_fails(knock):
    bench = Bench(LASER, CAMERA, replace(CAMERA, sensor="second"))
    knock()
    bench.send(*both(range(3)))
    bench.session.validator.lasers_are_silent = lambda: True
    results = bench.send(*map(color, range(3, 12)))
    assert results
    assert not any(person.name or person.track.boxes for each in results for person in each.people)
