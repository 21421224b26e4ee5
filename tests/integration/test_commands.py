"""Tests `replay`, `enroll`, `identify`, `detect` and `up` as a user runs them."""

import csv
import json
import os
import signal
import subprocess
import time
from dataclasses import replace

import cv2
import PIL.Image
import psutil
import pytest

from support.bags import writing
from support.helpers import (
    ENROLLED,
    TENTH,
    WHOWHERE,
    dressed,
    health,
    json_lines,
    legs_scan,
    refusal,
    run,
    succeed,
)
from whowhere import Frame, SensorKind
from whowhere_tools.gallery.labels import Label
from whowhere_tools.simulator.simulation import Simulation

GREEN, BLUE, GREY = (40, 170, 70), (40, 80, 200), (70, 80, 100)


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    PIL.Image.fromarray(pixels).save(path)
    return path


@pytest.fixture(scope="module")
def bag(tmp_path_factory, readings):
    path = tmp_path_factory.mktemp("recording") / "a robot's bag"
    with writing(path) as writer:
        writer.robot(readings)
    return path


@pytest.fixture
def labels(tmp_path, drive):
    with (tmp_path / "labels.csv").open("w") as file:
        rows = [each.label for reading, truth in drive if isinstance(reading, Frame) for each in truth]
        csv.writer(file).writerows([Label._fields, *rows])
    return tmp_path / "labels.csv"


def test_enrol_from_a_recording_then_replay_it_with_a_video(bag, labels, tmp_path):
    gallery, out, video = (tmp_path / name for name in ("g.db", "people.jsonl", "people.mp4"))
    succeed("enroll", bag, "--labels", labels, "--gallery", gallery)
    assert succeed("replay", bag, "--gallery", gallery, "--out", out, "--video", video) == ""
    results = json_lines(out.read_text())
    named = [person for result in results for person in result["people"] if person["name"]]
    assert (len(results), results[0]["frame"]) == (80, "odom")
    assert {"orange_top", "green_top", "yellow_top"} <= {person["name"] for person in named}
    keys = " ".join(next(person for person in named if "box" in person))
    assert keys == "track x y vx vy covariance seen probability sensors identity name confidence box"

    capture = cv2.VideoCapture(str(video))
    assert (capture.get(cv2.CAP_PROP_FRAME_COUNT), round(capture.get(cv2.CAP_PROP_FPS))) == (80, 10)
    capture.set(cv2.CAP_PROP_POS_FRAMES, 30)
    picture = capture.read()[1]
    x0, y0, x1, y1 = next(person["box"] for person in results[30]["people"] if person["name"] == "orange_top")
    assert picture[(2 * y0 + y1) // 3, (x0 + x1) // 2, ::-1] == pytest.approx(ENROLLED[0].top, abs=40)
    assert picture[:, 640:].max() > 200


def test_replay_uses_a_running_gateway_and_prints_json(bag, services):
    results = json_lines(succeed("replay", bag, "--gateway", services["gateway"].address))
    assert any(person["name"] for person in results[-1]["people"])


def test_rate_paces_a_replay(tmp_path, services):
    with writing(tmp_path / "bag") as writer:
        for k in range(1, 17):
            writer.scan(legs_scan(k * TENTH, []))
    start = time.monotonic()
    assert (
        len(
            json_lines(
                succeed("replay", tmp_path / "bag", "--gateway", services["gateway"].address, "--rate", 0.5)
            )
        )
        == 16
    )
    assert time.monotonic() - start > 3


def test_a_video_file_gives_named_boxes_under_its_presentation_times(tmp_path):
    _, *frames = Simulation(seconds=10, kinds=[SensorKind.COLOR], parked=True).with_truth()
    writer = cv2.VideoWriter(str(tmp_path / "door.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 10, (640, 480))
    for number, (frame, truth) in enumerate(frames):
        writer.write(frame.pixels()[..., ::-1].copy())
        for person in (each for each in truth if each.box and number < 60):
            x0, y0, x1, y1 = person.box
            save(tmp_path / "known" / person.label.person / f"{number}.png", frame.pixels()[y0:y1, x0:x1])
    writer.release()
    succeed("enroll", "known", cwd=tmp_path)
    results = json_lines(
        succeed("replay", "door.avi", "--gallery", "gallery.db", "--video", "out.mp4", cwd=tmp_path)
    )
    assert [(each["stamp_ns"], each["frame"]) for each in results] == [
        (k * TENTH, "image") for k in range(100)
    ]
    (person,) = results[75]["people"]
    assert [person[key] for key in ("name", "x", "y", "vx", "vy")] == ["green_top", None, None, None, None]
    assert person["box"] == pytest.approx(frames[75][1][1].box, abs=20)


def test_enrol_from_folders_then_identify(tmp_path):
    for k in range(4):
        save(tmp_path / "known" / "grün [red]" / f"{k}.JPG", dressed(GREEN, GREY, k))
        save(tmp_path / "known" / "blue" / "monday" / f"{k}.png", dressed(BLUE, GREY, k))
    for litter in ("blue/._0.png", "blue/Thumbs.db", "notes.txt"):
        (tmp_path / "known" / litter).write_text("not a picture")
    for name, top in (("a", GREEN), ("c", BLUE), ("d", (230, 230, 230))):
        save(tmp_path / "asked" / f"{name}.png", dressed(top, GREY, 9))
    (tmp_path / "asked" / "b.jpg").write_text("not a picture")

    succeed("enroll", "known", cwd=tmp_path)
    done = run("identify", "asked", "--json", cwd=tmp_path)
    answers = json_lines(done.stdout)
    assert [(each["file"], each["name"]) for each in answers] == [
        ("asked/a.png", "grün [red]"),
        ("asked/c.png", "blue"),
        ("asked/d.png", None),
    ]
    assert [list(each) for each in answers[2]["candidates"]] == [["name", "score"]] * 2
    assert (done.returncode, "asked/b.jpg: the image cannot be decoded" in done.stderr) == (1, True)
    assert succeed("identify", "asked/a.png", cwd=tmp_path).startswith("asked/a.png: grün [red] ")
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    assert "gr\\xfcn" in succeed("identify", "asked/a.png", cwd=tmp_path, env=ascii_only)


def test_a_bad_picture_stops_an_enrolment_before_anything_is_stored(tmp_path):
    save(tmp_path / "known" / "a" / "1.png", dressed(GREEN, GREY))
    save(tmp_path / "known" / "b" / "1.png", dressed(BLUE, GREY)).write_bytes(b"")
    assert "b/1.png" in refusal("enroll", "known", cwd=tmp_path)
    assert not (tmp_path / "gallery.db").exists()


def test_detect_gives_boxes_and_min_score_leaves_presence_alone(tmp_path):
    empty = cv2.resize(dressed(GREY, GREY), (320, 240))
    busy = empty.copy()
    busy[100:160, 50:100] = 255
    args = (
        "detect",
        save(tmp_path / "busy.png", busy),
        "--background",
        save(tmp_path / "empty.png", empty),
        "--json",
    )
    found, filtered = json.loads(succeed(*args)), json.loads(succeed(*args, "--min-score", 0.9))
    assert found["present"]
    assert [(each["box"], each["score"]) for each in found["people"]] == [([50, 100, 100, 160], 0.6)]
    assert (filtered["present"], filtered["people"]) == (True, [])


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ("replay missing.bag", "missing.bag does not exist"),
        ("replay junk.bag", "cannot be read as a bag"),
        ("replay junk.mcap", "cannot be read as a bag"),
        ("replay junk.mp4", "neither a video nor a bag"),
        ("replay .", "cannot be read as a bag"),
        ("replay BAG --gallery missing.db", "missing.db does not exist"),
        ("replay BAG --gallery junk.db", "not a database"),
        ("replay BAG --gallery junk.db --out junk.db", "choose another"),
        ("replay BAG --out junk.bag", "choose another"),
        ("replay BAG --out no/folder.jsonl", "its folder must exist"),
        ("replay BAG --video no/folder.mp4", "its folder must exist"),
        ("replay BAG --gateway GONE --out new.jsonl", "answered UNAVAILABLE"),
        ("replay BAG --gateway GONE --gallery junk.db", "exclude each other"),
        ("enroll BAG", "--labels"),
        ("enroll BAG --labels missing.csv", "missing.csv: No such file"),
        ("enroll BAG --labels early.csv", "no label's stamp_ns lies within"),
        ("identify missing.jpg", "missing.jpg does not exist"),
        ("identify junk.jpg", "gallery.db does not exist"),
        ("detect junk.jpg --background junk.jpg", "junk.jpg: the image cannot be decoded"),
    ],
)
def test_bad_input_gets_one_line_and_changes_no_file(tmp_path, bag, services, args, cause):
    for suffix in ("bag", "mcap", "mp4", "db", "jpg"):
        (tmp_path / f"junk.{suffix}").write_text("junk" * 100)
    (tmp_path / "early.csv").write_text("stamp_ns,person,x,y\n1,green_top,0,0\n")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    # The tracker's metrics port belongs to this test, and does not speak gRPC.
    words = {"BAG": bag, "GONE": services["tracker"].metrics_address}
    assert cause in refusal(*(words.get(word, word) for word in args.split()), cwd=tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_repeated_problem_is_said_once_and_then_counted(tmp_path, services):
    with writing(tmp_path / "bag") as writer:
        for k in range(1, 11):
            scan = legs_scan(k * TENTH, [])
            writer.scan(scan if k % 2 else replace(scan, ranges=scan.ranges[:k]))
    done = run("replay", tmp_path / "bag", "--gateway", services["gateway"].address)
    assert (done.returncode, len(done.stdout.splitlines())) == (0, 5)
    assert done.stderr.count("ranges, but its angles") == 2
    assert "/scan, 5 times in all" in done.stderr


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_up_runs_four_services_and_none_outlives_it(tmp_path, ending):
    with subprocess.Popen(
        [WHOWHERE, "up", "--port", "0"], cwd=tmp_path, stdout=subprocess.PIPE, text=True
    ) as up:
        addresses = [up.stdout.readline().split()[1] for _ in range(4)]
        children = psutil.Process(up.pid).children()
        states = list(map(health, addresses))
        up.send_signal(ending)
    assert (states, len(children)) == (["SERVING"] * 4, 4)
    _, left = psutil.wait_procs(children, timeout=3)
    assert [child for child in left if child.status() != psutil.STATUS_ZOMBIE] == []
