"""A live ROS 2 robot with two cameras. The test's process is the robot, and DDS stays on loopback."""

import subprocess
from functools import partial

import numpy as np
import pytest

pytest.importorskip("cyclonedds")

from support.helpers import WHOWHERE, eventually
from support.ros_robot import driving, free_domain
from whowhere import SensorKind
from whowhere_tools.ros.dds.node import Node


@pytest.mark.parametrize("order", [("front", "rear"), ("rear", "front")])
def test_a_camera_that_starts_late_keeps_its_place_and_gets_its_depth(order, services, gateway, tmp_path):
    def camera(name, stamp_ns, _):
        robot.image(f"/{name}/color/image_raw", stamp_ns, np.full((48, 64, 3), 128, "u1"), "rgb8", name)
        robot.image(f"/{name}/depth/image_raw", stamp_ns, np.full((48, 64), 3000, "u2"), "16UC1", f"{name}_z")

    node, log = Node(free_domain(), loopback=True), tmp_path / "log"
    colors = "/front/color/image_raw", "/rear/color/image_raw"
    command = [WHOWHERE, "ros", "--loopback", f"--domain={node.domain}", "--robot=two-cameras"]
    command += [f"--gateway={services['gateway'].address}", *(f"--color={topic}" for topic in colors)]
    with driving(node) as robot, log.open("w") as file, subprocess.Popen(command, stderr=file) as bridge:
        try:
            robot.senders["laser"] = robot.walker
            for name in order:
                robot.senders[name] = partial(camera, name)
                eventually(lambda name=name: f"depth from /{name}/depth/image_raw" in log.read_text(), 60)
            result, scene = next(
                (result, scene)
                for result, scene in gateway.watch_scenes("two-cameras")
                if scene and len(scene.calibrations) == 5
            )
        finally:
            bridge.terminate()
    assert result.cameras == colors
    paired = {each.sensor: each.camera for each in scene.calibrations if each.kind is SensorKind.DEPTH}
    assert paired == {topic.replace("color", "depth"): topic for topic in colors}
