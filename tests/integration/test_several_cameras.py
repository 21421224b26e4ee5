"""A robot with four cameras turns on the spot, so that one walker passes from camera to camera."""

from contextlib import closing
from dataclasses import replace
from itertools import chain, groupby

import cv2
import numpy as np
import pytest

from support.bags import image_topic, writing
from support.helpers import ENROLLED, TENTH, LiveRobot, json_lines, replayed, succeed
from whowhere import Calibration, Frame, Image, SensorKind
from whowhere.v1 import sensors_pb2
from whowhere_tools.doctor import examine
from whowhere_tools.doctor.picture import write_picture
from whowhere_tools.simulator.simulation import START_NS, SimulatedRobot
from whowhere_tools.simulator.world import World

WALKER = ENROLLED[0]
CAMERAS = ("color", "color2", "color3", "color4")
STEPS = 34
KINDS = {SensorKind.LASER, SensorKind.ODOMETRY, SensorKind.COLOR, SensorKind.DEPTH}


@pytest.fixture(scope="module")
def turn():
    """Each reading with the truth about it."""
    robot = SimulatedRobot(World(0, [WALKER]), kinds=KINDS, cameras=len(CAMERAS))
    robot.drive(0, -1.2)
    return list(chain.from_iterable(robot.step_with_truth() for _ in range(STEPS)))


def readings_of(turn, *left_out):
    return [reading for reading, _ in turn if reading.kind.name not in left_out]


def the_walker(results):
    """Return the walker in each result from the first in which they have a name. They have one track."""
    people = [person for result in results for person in result.people]
    (track,) = {person.track.number for person in people if person.name}
    own = [person for person in people if person.track.number == track]
    return own[[person.name for person in own].index(WALKER.name) :]


@pytest.mark.parametrize("left_out", [(), ("LASER",), ("LASER", "DEPTH")])
def test_a_person_keeps_one_track_and_name_from_camera_to_camera(gateway, turn, left_out):
    results, problems = replayed(gateway, readings_of(turn, *left_out))
    assert (len(results), problems, results[0].cameras) == (STEPS, [], CAMERAS)
    walker = the_walker(results)
    assert len(walker) >= STEPS - 10
    assert {person.name for person in walker} == {WALKER.name}
    passed = [name for name, _ in groupby(name for person in walker for name in person.track.boxes)]
    assert passed[:3] == list(CAMERAS[:3])
    assert all(person.track.box == person.track.boxes.get("color") for person in walker)

    true_boxes = {(each.sensor, each.stamp_ns): truth[0].box for each, truth in turn if truth}
    overlaps = [
        box.overlap(true_box) if (true_box := true_boxes[name, result.image_stamps_ns[name]]) else 0
        for result in results
        for person in result.people
        for name, box in person.track.boxes.items()
    ]
    assert np.median(overlaps) > 0.6


BLACK = Frame.color(0, np.zeros((480, 640, 3), "u1")).image
FAULTS = {
    "sensor_silent": lambda frame: None,
    "invalid_reading": lambda frame: replace(frame, image=Image(sensors_pb2.Image(file=b"junk"))),
    "bad_exposure": lambda frame: replace(frame, image=BLACK),
    "clock_skew": lambda frame: replace(frame, stamp_ns=frame.stamp_ns - 600 * TENTH),
}


@pytest.mark.parametrize("code", FAULTS)
def test_with_no_laser_the_others_carry_on_when_the_first_camera_fails(gateway, turn, code):
    def is_hit(reading):
        return reading.sensor == "color" and reading.stamp_ns > START_NS + 12 * TENTH

    readings = [FAULTS[code](each) if is_hit(each) else each for each in readings_of(turn, "LASER", "DEPTH")]
    results, problems = replayed(gateway, filter(None, readings))
    assert {problem.sensor for problem in problems} == {"color"}
    assert code in {problem.code for problem in problems}
    assert not any(result.blind for result in results)
    assert set(np.diff([result.stamp_ns for result in results]) // TENTH) <= {0, 1, 2, 3, 4}
    assert [person.name for person in results[-1].people] == [the_walker(results)[-1].name] == [WALKER.name]


def test_uncalibrated_cameras_track_in_the_first_ones_pixels_and_say_what_they_lack(gateway, turn):
    frames = [each for each in readings_of(turn, "LASER", "DEPTH") if isinstance(each, Frame)][:20]
    results, _ = replayed(gateway, frames)
    assert [result.frame for result in results] == ["image"] * 5
    assert {tuple(person.track.boxes) for result in results for person in result.people} == {("color",)}
    assert {each.sensor for each in results[-1].faults if each.code == "no_mount"} == set(CAMERAS)


def test_results_are_blind_only_when_every_camera_is(gateway, turn):
    readings = readings_of(turn, "LASER", "DEPTH")[:60]
    results, _ = replayed(gateway, [replace(r, image=BLACK) if isinstance(r, Frame) else r for r in readings])
    assert {result.blind for result in results} == {True}


def test_a_seventh_camera_is_refused_and_the_stream_goes_on(gateway, turn):
    readings = readings_of(turn, "DEPTH")[:30]
    more = [Calibration(f"color{number}", SensorKind.COLOR) for number in (5, 6, 7)]
    results, problems = replayed(gateway, [*readings[:5], *more, *readings[5:]])
    assert [(each.sensor, "at most 6 cameras" in each.cause) for each in problems] == [("color7", True)]
    assert len(results[-1].cameras) == 6


def test_a_watcher_of_a_live_robot_gets_each_cameras_frames_once(gateway, turn):
    with closing(LiveRobot(gateway, "four")) as robot, closing(gateway.watch_scenes("four")) as scenes:
        list(robot.play(readings_of(turn, "DEPTH")[:40]))
        sent = []
        # With no more readings, the gateway sends blind results, and those have scenes too.
        for result, scene in scenes:
            sent += [(name, frame.stamp_ns) for name, frame in scene.colors.items()] if scene else []
            assert not (scene and scene.color) or scene.color.sensor == "color"
            if result.blind and sent:
                break
    assert {name for name, _ in sent} == set(CAMERAS)
    assert len(set(sent)) == len(sent)


@pytest.fixture(scope="module")
def bag(turn, tmp_path_factory):
    """A bag of the first two seconds, and its colour topics."""
    readings = [each for each in readings_of(turn) if each.stamp_ns < START_NS + 20 * TENTH]
    with writing(path := tmp_path_factory.mktemp("four") / "four.bag") as writer:
        writer.robot(readings)
    colors = [each for each in readings if isinstance(each, Calibration) and each.kind is SensorKind.COLOR]
    return path, [f"{image_topic(each)}/compressed" for each in colors]


def test_a_bag_gives_each_cameras_boxes_and_a_video_of_all(services, bag, tmp_path):
    path, topics = bag
    options = ["--gateway", services["gateway"].address, "--video", tmp_path / "four.mp4"]
    lines = json_lines(succeed("replay", path, *options, *(f"--color={topic}" for topic in topics)))
    assert [each["state"] for each in lines[-1]["sensors"]] == ["ok"] * 10
    people = [person for line in lines for person in line["people"] if "boxes" in person]
    assert {topic for person in people for topic in person["boxes"]} == set(topics[:2])
    assert all(person.get("box") == person["boxes"].get(topics[0]) for person in people)
    video = cv2.VideoCapture(str(tmp_path / "four.mp4"))
    _, picture = [video.read() for _ in range(3)][-1]
    tiles = [picture[top : top + 200, left + 20 : left + 300] for top in (0, 240) for left in (0, 320)]
    assert all(tile.mean() > 80 for tile in tiles)
    assert len({tile[::50, ::50].tobytes() for tile in tiles}) == 4


def test_the_doctor_pairs_each_camera_and_accepts_one_that_looks_away_from_the_laser(bag, tmp_path):
    path, topics = bag
    report = examine.of_recording(path, {SensorKind.COLOR: topics[::-1]}, None, 60)
    write_picture(report, tmp_path / "check.png")
    assert not report.fault_count
    lines = [(each.subject, each.text) for each in report.findings]
    assert (topics[2], "camera 2 of 4, with depth from /camera3/depth/image_raw") in lines
