"""Writes bags of a sound robot, or of one with a chosen fault, for the doctor's tests."""

from dataclasses import replace

import numpy as np

from support.bags import START, writing
from support.helpers import TENTH, legs_scan
from whowhere import Intrinsics, Transform

SCAN = legs_scan(START, [(3, 0)])
LENS = Intrinsics(160, 120, 100, 100, 80, 60)
GREY = np.broadcast_to(np.arange(110, 150, 0.25).astype("u1")[:, None], (120, 160, 3))
SOUND = {
    "laser": Transform(z=0.4),
    "camera": Transform.level_camera(0, 0, 1),
    "lens": LENS,
    "scan": SCAN,
    "steps": range(12),
    "depth": np.full((120, 160), 3000, "u2"),
    "heat": np.full((8, 8), 21, "f4"),
    "late_ns": 0,
    "pose_steps": range(12),
}


def recorded(path, **changes):
    """Write a bag of the robot in `SOUND`, with these changes to it, and return its path."""
    robot = SOUND | changes
    with writing(path) as bag:
        for frame, key in (("laser", "laser"), ("color", "camera")):
            if robot[key]:
                bag.tf("/tf_static", START, "base_link", frame, robot[key])
        for name in ("cam", "depth", "thermal") if robot["lens"] else ():
            bag.camera_info(
                f"/{name}/camera_info",
                START,
                replace(LENS, width=8, height=8, cx=4, cy=4) if name == "thermal" else robot["lens"],
            )
        for k in robot["pose_steps"]:
            bag.tf("/tf", START + k * TENTH, "odom", "base_link", Transform(x=k / 10))
        for ns in (START + k * TENTH for k in robot["steps"]):
            bag.scan(replace(robot["scan"], stamp_ns=ns))
            bag.image("/cam/image", ns - robot["late_ns"], GREY, "rgb8", arrived_ns=ns)
            for topic, pixels in (("/depth/image", robot["depth"]), ("/thermal/image", robot["heat"])):
                bag.image(topic, ns, pixels, "16UC1" if pixels.dtype == "u2" else "32FC1")
    return path
