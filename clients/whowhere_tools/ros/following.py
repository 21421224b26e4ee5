"""Keeps hold of the one person whom a ROS robot is told to follow, and gives a goal for Nav2."""

import math
from collections.abc import Iterator

from whowhere import limits
from whowhere.following import Follower, Target, TargetState
from whowhere.geometry import Transform
from whowhere.results import People
from whowhere_tools.ros import output_messages
from whowhere_tools.ros.convert.codecs import Message

TARGET = "/whowhere/target"
TARGET_STATE = "/whowhere/target_state"
TOPICS = {TARGET: "geometry_msgs/msg/PoseStamped", TARGET_STATE: "std_msgs/msg/String"}

# This is the state while nobody is to be followed.
_IDLE = "idle"


class FollowedPerson:
    """Turns results into the messages of `TOPICS`, for the person who was last chosen."""

    def __init__(self) -> None:
        self._wanted = ""
        self._follower: Follower | None = None
        self._stream_id: str | None = None
        """This is the stream in which the choice was made. In any other, its label is somebody else's."""

    def choose(self, name_or_label: str) -> None:
        """Follow this person from now on, or nobody if the text is empty.

        A text that cannot be a name raises `InvalidInputError`, and then nobody is followed either.
        """
        previous, self._wanted = self._wanted, ""
        if name_or_label.strip():
            self._wanted = limits.checked_name(name_or_label, "the name or label to follow")
        # A node may repeat its choice in a loop. That must not end a doubt, or revive an expired label.
        if self._wanted != previous:
            self._follower = self._stream_id = None

    def messages(self, result: People | None) -> Iterator[tuple[str, Message]]:
        """Yield the state and, unless the person is in doubt or lost, their pose. None means no result."""
        target = self._target_in(result) if self._wanted else None
        yield TARGET_STATE, output_messages.new("std_msgs/String", target.state.value if target else _IDLE)
        is_sure = target and target.state in (TargetState.SEEN, TargetState.PREDICTED)
        if result and target and is_sure and (place := target.predict(result.stamp_ns)):
            # Nav2 takes the orientation as the one to arrive with, so it points from the robot to the person.
            robot = result.base or Transform()
            pose = output_messages.pose(place.x, place.y, 0, math.atan2(place.y - robot.y, place.x - robot.x))
            yield (
                TARGET,
                output_messages.new("geometry_msgs/PoseStamped", output_messages.header(result), pose),
            )

    def _target_in(self, result: People | None) -> Target:
        if result and not self._follower:
            self._stream_id = self._stream_id or result.stream_id
            self._follower = self._follower_for(result)
        if self._follower:
            return self._follower.update(result)
        return Target(TargetState.LOST if result and not result.blind else TargetState.BLIND)

    def _follower_for(self, result: People) -> Follower | None:
        """Return a follower once a result shows whether the chosen text is a name or a label."""
        if any(person.name == self._wanted for person in result.people):
            return Follower(name=self._wanted)
        if result.stream_id == self._stream_id and any(each.label == self._wanted for each in result.people):
            return Follower(label=self._wanted, stream_id=result.stream_id)
        return None
