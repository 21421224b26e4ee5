"""Tests that the demonstration shows an area and an alert, on the terminal and in its video."""

import re

import av
import numpy as np

from support.helpers import json_lines, run


def test_the_alert_comes_in_the_frame_in_which_the_stranger_is_first_in_the_area(tmp_path):
    out, video = tmp_path / "demo.jsonl", tmp_path / "demo.mp4"
    done = run("demo", "--seconds", 5, "--out", out, "--video", video)
    assert done.returncode == 0, done.stderr
    assert re.search(r"^ALERT: A stranger \(person \d+\) is in store room", done.stderr, re.MULTILINE)
    has_intruder = [
        any(each["identity"] == "stranger" and each.get("areas") for each in result["people"])
        for result in json_lines(out.read_text())
    ]
    with av.open(video) as file:
        frames = [each.to_ndarray(format="rgb24").astype(int) for each in file.decode(video=0)]
    has_red_banner = [bool(frame[5, -5, 0] > 150 > frame[5, -5, 1]) for frame in frames]
    assert has_red_banner.index(True) == has_intruder.index(True)
    is_areas_color = np.abs(frames[0][:, 640:] - (190, 140, 255)).max(axis=2) < 50
    assert is_areas_color.sum() > 500
