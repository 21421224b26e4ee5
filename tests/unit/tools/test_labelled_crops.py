"""Tests which crops `whowhere crops` takes, and the folder that it writes."""

from pathlib import Path

import numpy as np
import pytest

from whowhere import Box, Detection, Detections, Frame, Image, InvalidInputError, SensorKind
from whowhere_tools.gallery.labelled_crops import crops_by_label
from whowhere_tools.output.files import OutputFolder
from whowhere_tools.sources.playback import Playback

PICTURE = np.random.default_rng(0).integers(40, 215, (60, 80, 3), "u1").repeat(4, 0).repeat(4, 1)
PERSON = Box(100, 50, 150, 180)


@pytest.mark.parametrize(
    ("other", "is_taken"),
    [
        (Detection(Box(200, 50, 250, 180), 0.9), True),
        (Detection(Box(130, 40, 170, 150), 0.9), True),
        (Detection(Box(135, 70, 195, 220), 0.9), False),
        (Detection(Box(135, 70, 195, 220), 0.3), False),
        (Detection(Box(105, 45, 152, 175), 0.9), False),
    ],
    ids=["apart", "behind", "in front", "faintly in front", "in the same place"],
)
def test_a_crop_is_taken_unless_another_detection_hides_it(other, is_taken):
    frame = Frame(10**9, Image.lossless(PICTURE), SensorKind.COLOR, "color")
    found = Detections(True, (Detection(PERSON, 0.9), other))
    wanted = {("color", frame.stamp_ns): {"person 1": PERSON}}
    crops = crops_by_label(Playback([frame], pytest.fail), wanted, lambda _: found)
    assert [crop.image.size() for crop in crops["person 1"]] == [(50, 130)] * is_taken


def test_a_folder_appears_whole_or_not_at_all(tmp_path):
    def files():
        yield Path("ann/1.jpg"), b"1"
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        OutputFolder(tmp_path / "seen").write(files())
    assert list(tmp_path.iterdir()) == []


def test_an_empty_folder_is_filled_but_only_once(tmp_path):
    (out := tmp_path / "seen").mkdir()
    OutputFolder(out).write([(Path("ann/1.jpg"), b"1")])
    with pytest.raises(InvalidInputError, match="not an empty folder"):
        OutputFolder(out).write([(Path("ann/1.jpg"), b"2")])
    assert (out / "ann/1.jpg").read_bytes() == b"1"
