"""Tests `whowhere camera`."""

import pytest

from support.cameras import network_camera, red_video
from support.helpers import json_lines, refusal, run, succeed


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.delenv("http_proxy", raising=False)


def test_a_camera_that_refuses_is_named_without_its_password():
    with network_camera(frames=0) as address:
        line = refusal("camera", address)
    assert ("http://127.0.0.1:" in line, "cannot be opened" in line, "cret" in line) == (True, True, False)


def test_the_command_streams_live_and_ends_with_its_video(tmp_path, services):
    video = red_video(tmp_path / "door.avi", "MJPG")
    results = json_lines(
        succeed("camera", video, "--fps", 2, "--robot", "laptop", "--gateway", services["gateway"].address)
    )
    assert {(each["frame"], each["sensors"][0]["kind"]) for each in results if not each["blind"]} == {
        ("image", "color")
    }


def test_a_new_gallery_is_made_and_the_user_is_told(tmp_path):
    gallery = tmp_path / "new.db"
    done = run("camera", red_video(tmp_path / "door.avi", "MJPG"), "--fps", 2, "--gallery", gallery)
    assert (done.returncode, "does not exist, so it starts empty" in done.stderr) == (0, True), done.stderr
    assert gallery.stat().st_size
