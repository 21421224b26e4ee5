"""Gives the command that publishes a camera's new mount on tf."""

import shlex
from collections.abc import Iterable

from whowhere.geometry import Transform
from whowhere_tools.ros.convert.tf import FrameTree


def tf_command(
    tree: FrameTree, base: str, frame_id: str, mount: Transform, other_frame_ids: Iterable[str]
) -> str | None:
    """Return the ROS 2 command that puts the optical frame `frame_id` at `mount` in `base`, if one can.

    A frame has one parent, and a camera's driver publishes the frames inside the camera. So the command sets
    the topmost edge that carries only this camera, and none of the other sensors in `other_frame_ids`.
    """
    shared = {each for other in (base, *other_frame_ids) for each in tree.chain(other)}
    chain = tree.chain(frame_id)
    own = [each for each in chain if each not in shared]
    if not (base and frame_id and own):
        return None
    child, parent = own[-1], chain[len(own)] if len(own) < len(chain) else base
    base_in_parent, child_in_camera = tree.lookup(parent, base), tree.lookup(frame_id, child)
    if not (base_in_parent and child_in_camera):
        return None
    edge = base_in_parent @ mount @ child_in_camera
    numbers = " ".join(f"--{name} {value:.5f}" for name, value in vars(edge).items())
    frames = shlex.join(["--frame-id", parent, "--child-frame-id", child])
    return f"ros2 run tf2_ros static_transform_publisher {numbers} {frames}"
