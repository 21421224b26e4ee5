"""Estimates which way each person faces, from the way in which they last walked."""

import math

from whowhere.results import Motion, People

WALKING_M_S = 0.3
"""Below this speed, the direction of motion is noise. When a simulated walker stops dead, the tracker's
estimate swings back by up to 0.12 m/s. This is over twice that, and below a slow walk."""


def speed(motion: Motion) -> float:
    return math.hypot(motion.vx, motion.vy)


class Headings:
    """Remembers each track's last direction of walking, so that somebody who stops does not turn."""

    def __init__(self) -> None:
        self._yaws: dict[int, float] = {}
        self._stream_and_frame = "", ""

    def update(self, result: People) -> dict[int, float]:
        """Return each track's heading, in radians from the x axis. It is 0 until the person has walked."""
        if (result.stream_id, result.frame) != self._stream_and_frame:
            self._yaws, self._stream_and_frame = {}, (result.stream_id, result.frame)
        self._yaws = {
            track.number: math.atan2(track.motion.vy, track.motion.vx)
            if speed(track.motion) > WALKING_M_S
            else self._yaws.get(track.number, 0.0)
            for track in (person.track for person in result.people)
            if track.motion
        }
        return self._yaws
