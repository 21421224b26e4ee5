"""Tests that every output is private, is whole or absent, and never replaces a file of another kind."""

import io
import resource
import signal
import stat
import subprocess

import cv2
import numpy as np
import PIL.Image
import pytest

from support import hall
from support.bags import writing
from support.helpers import ROOT, WHOWHERE, dressed, eventually, filmed, json_lines, refusal, run, succeed
from whowhere import Frame, InvalidInputError
from whowhere_services.common.printable import printable
from whowhere_tools.output import file_kinds
from whowhere_tools.output.files import FileKind, OutputFile

KINDS = {name: kind for name, kind in vars(file_kinds).items() if isinstance(kind, FileKind)}
SERVICES = ROOT / "services/whowhere_services"
SHIPPED = {
    "LASER_WEIGHTS": SERVICES / "tracker/laser/laser.npz",
    "DETECTOR_WEIGHTS": SERVICES / "detector/networks/people.safetensors",
    "IDENTITY_NETWORK": SERVICES / "identity/recognition/body_parts/weights/network.npz",
    "IDENTITY_METRIC": SERVICES / "identity/recognition/body_parts/weights/metric.npz",
}


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    with writing(path := tmp_path_factory.mktemp("bag") / "hall") as writer:
        writer.robot(hall.drive(3))
    return path


@pytest.fixture(scope="module")
def replay(services, bag):
    return "replay", bag, "--gateway", services["gateway"].address


@pytest.fixture(scope="module")
def foreign(tmp_path_factory, bag):
    """Return a folder of files that no command wrote."""
    folder = tmp_path_factory.mktemp("foreign")
    (folder / "gallery.db").write_bytes((ROOT / "tests/data/galleries/0002.db").read_bytes())
    (folder / "ca.key").write_text("-----BEGIN PRIVATE KEY-----\n")
    (folder / "export.jsonl").write_text('{"format": "whowhere-outfits", "version": 1}\n{"outfits": 0}\n')
    (folder / "hall.mcap").write_bytes(next(bag.glob("*.mcap")).read_bytes())
    (folder / "index.html").write_text("<!doctype html><title>Mine</title>")
    filmed(folder / "door.mp4", [Frame.color(0, np.zeros((48, 64, 3), "u1"))] * 3)
    PIL.Image.fromarray(dressed((1, 2, 3), (4, 5, 6))).save(folder / "photo.png")
    np.savez(folder / "scans.npz", ranges=np.ones(3))
    return folder


def contents(folder):
    return {each.name: each.read_bytes() for each in folder.iterdir()}


@pytest.mark.parametrize("name", KINDS)
def test_no_kind_of_output_replaces_a_file_of_another_kind(foreign, name):
    for path in (foreign, *foreign.iterdir(), *(path for kind, path in SHIPPED.items() if kind != name)):
        with pytest.raises(InvalidInputError, match="exists, and is not"):
            OutputFile(path, KINDS[name]).check()
    assert name not in SHIPPED or KINDS[name].is_earlier_output(SHIPPED[name])


@pytest.mark.parametrize(
    ("option", "name"),
    [("--out", "gallery.db"), ("--out", "ca.key"), ("--out", "export.jsonl"), ("--video", "door.mp4")],
)
def test_a_replay_destroys_no_file(replay, foreign, tmp_path, option, name):
    before = contents(foreign)
    (tmp_path / f"link-{name}").symlink_to(foreign / name)
    for path in (foreign / name, tmp_path / f"link-{name}"):
        assert "exists, and is not" in refusal(*replay, option, path)
    assert contents(foreign) == before


def test_the_other_commands_destroy_no_file(bag, foreign):
    before = contents(foreign)
    assert "exists, and is not" in refusal("doctor", bag, "--picture", foreign / "photo.png")
    assert "exists, and is not" in refusal("demo", "--out", foreign / "gallery.db")
    assert "exists, and is not" in refusal("camera", foreign / "door.mp4", "--out", foreign / "gallery.db")
    assert contents(foreign) == before


def test_outputs_are_private_and_replace_their_own_kind(replay, tmp_path):
    for out in ("people.jsonl", "people.mcap") * 2:
        succeed(*replay, "--out", tmp_path / out, "--video", tmp_path / "people.mp4", umask=0)
        for each in tmp_path.iterdir():
            assert stat.S_IMODE(each.stat().st_mode) == 0o600
    assert sorted(contents(tmp_path)) == ["people.jsonl", "people.mcap", "people.mp4"]
    assert len(json_lines((tmp_path / "people.jsonl").read_text())) == 30
    assert cv2.VideoCapture(str(tmp_path / "people.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) == 30


@pytest.mark.parametrize("name", ["check.png", "check.JPG"])
def test_a_picture_replaces_an_earlier_one(tmp_path, name):
    file = OutputFile(tmp_path / name, file_kinds.PICTURE)
    for width in (3, 4):
        file.write(file_kinds.marked_picture(PIL.Image.new("RGB", (width, 2)), file.path))
    assert PIL.Image.open(io.BytesIO(file.path.read_bytes())).width == 4


def test_a_device_is_written_to_and_not_replaced(replay):
    assert len(json_lines(succeed(*replay, "--out", "/dev/stdout"))) == 30


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_replay_leaves_the_earlier_files_and_its_own_beside_them(replay, tmp_path, number):
    command = [*replay, "--out", tmp_path / "people.jsonl", "--video", tmp_path / "people.mp4"]
    succeed(*command)
    before = contents(tmp_path)
    with subprocess.Popen(
        [WHOWHERE, *command, "--rate", "0.3"], stderr=subprocess.PIPE, text=True
    ) as process:
        eventually(lambda: any(each.stat().st_size for each in tmp_path.glob("people.partial-*.jsonl")), 60)
        process.send_signal(number)
        said = process.stderr.read()
    assert (process.returncode != 0, "Wrote" in said) == (True, False)
    assert before.items() < contents(tmp_path).items()
    (lines,), (video,) = (tmp_path.glob(f"people.partial-*.{suffix}") for suffix in ("jsonl", "mp4"))
    assert str(lines) in said
    assert 0 < len(json_lines(lines.read_text())) < 30
    assert cv2.VideoCapture(str(video)).read()[0]


@pytest.mark.parametrize("short_by", [0.5, 0.002])
@pytest.mark.parametrize(
    ("option", "name"), [("--out", "a.jsonl"), ("--out", "a.mcap"), ("--video", "a.mp4")]
)
def test_a_full_disk_fails_the_command_and_leaves_the_earlier_file(replay, tmp_path, option, name, short_by):
    succeed(*replay, option, tmp_path / name)
    before = (tmp_path / name).read_bytes()
    most = round(len(before) * (1 - short_by))
    done = run(
        *replay,
        option,
        tmp_path / name,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (most, most)),
    )
    assert (done.returncode, "Wrote" in done.stderr, "Traceback" in done.stderr) == (1, False, False), (
        done.stderr
    )
    assert (tmp_path / name).read_bytes() == before
    assert len(list(tmp_path.glob("a.partial-*"))) == 1


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_live_streams_file_can_be_followed_and_is_finished_when_it_is_stopped(services, tmp_path, number):
    filmed(
        tmp_path / "door.mp4", [Frame.color(0, cv2.resize(dressed((9, 90, 9), (4, 5, 6)), (64, 48)))] * 600
    )
    out = tmp_path / "people.jsonl"
    command = [
        WHOWHERE,
        "camera",
        tmp_path / "door.mp4",
        "--gateway",
        services["gateway"].address,
        "--out",
        out,
    ]
    for growing in ("people.jsonl", "people.partial-*"):
        with subprocess.Popen(command) as process:
            eventually(lambda name=growing: any(each.stat().st_size for each in tmp_path.glob(name)), 60)
            process.send_signal(number)
        assert sorted(contents(tmp_path)) == ["door.mp4", "people.jsonl"]
        assert json_lines(out.read_text())


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--odom /a --odom /b", "--odom takes one value, but is given 2 times"),
        ("--gallery=a.db --gallery b.db", "--gallery takes one value"),
        ("--set tracker.method=minima --set tracker.method=learned", "tracker.method is given twice"),
        ("--map a.yaml --set tracker.map=b.yaml", "tracker.map is given twice"),
    ],
)
def test_no_option_is_dropped_for_a_later_one(bag, words, cause):
    assert cause in refusal("replay", bag, *words.split())


def test_a_files_name_is_printed_as_text(services, tmp_path):
    PIL.Image.fromarray(dressed((40, 170, 70), (70, 80, 100))).save(tmp_path / "a\x1b[2J\nb\u202e.png")
    (tmp_path / "bad\x1b]0;x\x07.png").write_text("junk")
    for command, service in (("identify", "identity"), ("detect", "detector")):
        done = run(command, tmp_path, f"--{service}", services[service].address)
        assert r"a\x1b[2J\nb\u202e.png: " in done.stdout
        assert r"bad\x1b]0;x\x07.png" in done.stderr
    assert r"\x1b[31m" in refusal("replay", "\x1b[31m.bag")
    assert printable("Zo\u00eb \u0645\u06cc\u200c\u0634") == "Zo\u00eb \u0645\u06cc\u200c\u0634"
