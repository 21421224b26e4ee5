"""Tests how the topics of several cameras are chosen and paired."""

import numpy as np
import pytest

from support.bags import START, read, writing
from whowhere import Calibration, InvalidInputError, LimitError, SensorKind
from whowhere_tools.ros.convert.topics import RAW_IMAGE, Topic, choose_sensors, color_topic_of

COLORS = ["/front/color/image_raw", "/rear/color/image_raw"]
DEPTHS = ["/front/depth/image_raw", "/rear/depth/image_raw"]


def topic(name, frame_id=None):
    return Topic(name, RAW_IMAGE, frame_id or name, "16uc1" if "depth" in name else "rgb8")


@pytest.mark.parametrize(
    ("color", "companion"),
    [
        ("/{}/color/image_raw", "/{}/aligned_depth_to_color/image_raw"),
        ("/camera/{}/color/image_raw/compressed", "/camera/{}/depth/image_rect_raw/compressedDepth"),
        ("/spot/camera/{}/image", "/spot/depth/{}/image"),
        ("/{}/zed_node/rgb/image_rect_color", "/{}/zed_node/depth/depth_registered"),
        ("/{}_rgb/image", "/thermal_{}/image_raw"),
    ],
)
@pytest.mark.parametrize("names", [("left", "front_left", "front"), ("camera", "camera2", "camera12")])
def test_a_companion_is_paired_by_the_words_that_name_its_camera(color, companion, names):
    colors = [topic(color.format(name)) for name in names]
    paired = [color_topic_of(topic(companion.format(name)), colors) for name in names]
    # No word at all tells "/camera_rgb" from "/thermal_camera", so those are left to their mounts.
    assert paired == colors or (
        paired == [None, *colors[1:]] and "thermal" in companion and "camera" in names
    )


def test_a_companion_with_another_name_is_paired_by_its_frame_or_not_at_all():
    colors = [topic(name) for name in COLORS]
    assert color_topic_of(topic("/tof/depth", frame_id=COLORS[1]), colors) == colors[1]
    assert color_topic_of(topic("/tof/depth"), colors) is None


@pytest.mark.parametrize("chosen", [["rear"], ["rear", "front"]])
def test_each_chosen_camera_gets_its_own_best_depth_and_no_other_cameras(chosen):
    forms = "/{}/color/image_raw", "/{}/depth/image_raw", "/{}/aligned_depth_to_color/image_raw"
    topics = [topic(form.format(name)) for name in ("front", "side", "rear") for form in forms]
    sensors = choose_sensors(topics, {SensorKind.COLOR: [forms[0].format(name) for name in chosen]})
    assert [each.name for each in sensors] == [form.format(name) for form in forms[::2] for name in chosen]


def test_the_user_is_told_to_repeat_the_option_but_not_seven_times():
    topics = [topic(f"/cam{number}/image") for number in range(7)]
    with pytest.raises(InvalidInputError, match=r"--color TOPIC \(most commands take it several times\)"):
        choose_sensors(topics, {})
    with pytest.raises(LimitError, match="at most 6 cameras, and there are 7 color topics"):
        choose_sensors(topics, {SensorKind.COLOR: [each.name for each in topics]})


@pytest.fixture
def bag(tmp_path):
    with writing(tmp_path / "bag") as writer:
        for color, depth in zip(COLORS, DEPTHS, strict=True):
            writer.image(color, START, np.zeros((4, 4, 3), "u1"), "rgb8", color)
            writer.image(depth, START, np.zeros((4, 4), "u2"), "16UC1", depth)
    return tmp_path / "bag"


def test_calibrations_name_the_camera_and_the_rig_file_overrules_the_topics_names(bag):
    def cameras(rig):
        return [each.camera for each in read(bag, Calibration, rig, color=COLORS)][2:]

    assert cameras(None) == COLORS
    assert cameras(f"{DEPTHS[0]}: {{camera: {COLORS[1][1:]}}}") == [COLORS[1], ""]


@pytest.mark.parametrize(
    ("rig", "cause"),
    [
        ("color: {mount: {z: 1}}", "a section for each color camera"),
        (f"depth: {{camera: {COLORS[0]}}}", "two depth topics"),
    ],
)
def test_a_rig_file_that_cannot_hold_for_each_camera_is_refused(bag, rig, cause):
    with pytest.raises(InvalidInputError, match=cause):
        read(bag, rig=rig, color=COLORS)
