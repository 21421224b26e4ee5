"""Steers the simulated robot after the person who stands in front of it.

`docs/guides/follow.md` explains it.

Start the services with `whowhere up`, and run: python examples/follow.py
"""

import argparse
import math
import time
from collections import Counter

import numpy as np

import whowhere as ww
from whowhere_tools.simulator.follow_world import FollowWorld
from whowhere_tools.simulator.lockstep import Lockstep
from whowhere_tools.simulator.simulation import STEP_S, SimulatedRobot

SENSORS = ww.SensorKind.LASER, ww.SensorKind.COLOR, ww.SensorKind.ODOMETRY
FOLLOWING_DISTANCE_M = 1.6
# The robot stops this far from whatever lies in a lane of this width ahead of its laser.
STOPPING_DISTANCE_M, LANE_WIDTH_M = 0.5, 0.7
# The speed is this many times the distance to go, and the rate of turn this many times the bearing.
SPEED_GAIN, TURN_GAIN = 1.5, 2.5
# An enrolled person has a label before they have a name, so a label is taken only after this many steps.
NAMING_STEPS = 10
# The camera looks at a person who is in doubt, or unknown in a search, for at most this many steps.
LOOKING_STEPS = 30
SEARCH_TURN_RAD_S = 0.7


class Pilot:
    """Turns results into velocity commands."""

    def __init__(self) -> None:
        self.follower: ww.Follower | None = None
        self.target = ww.Target(ww.TargetState.BLIND, "there is no result")
        self._looks: Counter[int] = Counter()
        self._has_arrived = False
        self._waited_steps = self._doubting_steps = 0

    def command(self, result: ww.People | None, base: ww.Transform, now_ns: int) -> tuple[float, float]:
        """Return a forward speed in m/s and a turn in rad/s. `base` is the robot's pose by its odometry."""
        if self.follower is None and (chosen := choose(result)):
            self._waited_steps += 1
            self.follower = chosen if chosen.name or self._waited_steps > NAMING_STEPS else None
        if self.follower is None:
            return 0.0, 0.0
        self.target = target = self.follower.update(result)
        if result is None or result.frame != "odom":
            return 0.0, 0.0
        # A result is always a little old, so aim at where the person is by now.
        place, in_doubt = target.predict(now_ns), target.state is ww.TargetState.IN_DOUBT
        self._doubting_steps = self._doubting_steps + 1 if in_doubt else 0
        if place and self._doubting_steps <= LOOKING_STEPS:
            distance, bearing = polar(place, base)
            self._looks, self._has_arrived = Counter(), False
            if in_doubt:
                # Do not leave with somebody who may be the wrong person, but let the camera look at them.
                return 0.0, TURN_GAIN * bearing
            return approach(distance - FOLLOWING_DISTANCE_M, bearing)
        last_seen = self.follower.last_seen
        if target.state is not ww.TargetState.BLIND and last_seen and last_seen.motion:
            return self._search(result, last_seen.motion, base)
        return 0.0, 0.0

    def _search(self, result: ww.People, last: ww.Motion, base: ww.Transform) -> tuple[float, float]:
        """Show the camera whoever is not yet known. With nobody to look at, go to the last place and turn."""
        place, by_name = last.predict(1), bool(self.follower and self.follower.name)
        unknown = [
            (math.dist((motion.x, motion.y), (place.x, place.y)), each.track.number, motion)
            for each in result.people
            if (motion := each.track.motion) and each.track.seen and is_unknown(each, by_name)
            if self._looks[each.track.number] < LOOKING_STEPS
        ]
        if unknown:
            _, number, motion = min(unknown)
            self._looks[number] += 1
            return 0.0, TURN_GAIN * polar(motion, base)[1]
        distance, bearing = polar(place, base)
        self._has_arrived |= distance < 0.4
        return (0.0, SEARCH_TURN_RAD_S) if self._has_arrived else approach(distance, bearing)


def choose(result: ww.People | None) -> ww.Follower | None:
    """Follow the person who stands right in front of the robot, once they have a name or a label."""
    if result and result.base:
        for person in result.people:
            if person.track.motion and (person.name or person.label):
                distance, bearing = polar(person.track.motion, result.base)
                if distance < 3 and abs(bearing) < 0.25:
                    return ww.Follower.of(result, person)
    return None


def is_unknown(person: ww.Person, by_name: bool) -> bool:
    return person.identity is ww.Identity.UNDECIDED if by_name else not (person.name or person.label)


def polar(place: ww.Prediction | ww.Motion, base: ww.Transform) -> tuple[float, float]:
    """Return a place's distance from the robot in metres, and its bearing to the left in radians."""
    ahead, left, _ = base.inverse().apply(np.array([place.x, place.y]))
    return math.hypot(ahead, left), math.atan2(left, ahead)


def approach(distance: float, bearing: float) -> tuple[float, float]:
    return SPEED_GAIN * max(distance, 0) * max(math.cos(bearing), 0), TURN_GAIN * bearing


def safe_speed(scan: ww.Scan) -> float:
    """Return the highest speed that lets the robot stop short of what its laser shows."""
    ahead, left = scan.points().T
    free_m = ahead[(ahead > 0) & (abs(left) < LANE_WIDTH_M / 2)].min(initial=math.inf)
    return SPEED_GAIN * max(float(free_m) - STOPPING_DISTANCE_M, 0)


def cycle(robot: SimulatedRobot, link: ww.Robot | Lockstep, pilot: Pilot) -> None:
    """Run the control loop once: sense, ask whowhere, and steer."""
    readings = robot.step()
    link.send(*readings)
    speed, turn = pilot.command(link.people(), robot.odometry, robot.stamp_ns)
    scan = next(each for each in readings if isinstance(each, ww.Scan))
    robot.drive(min(speed, safe_speed(scan)), turn)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=FollowWorld.seconds)
    parser.add_argument("--gateway", default="127.0.0.1:7471")
    parser.add_argument("--live", action="store_true", help="run in real time, as a real robot does")
    options = parser.parse_args()

    robot = SimulatedRobot(FollowWorld(options.seed), options.seed, SENSORS, steps_per_image=2)
    pilot, state, started_s = Pilot(), None, time.monotonic()
    with (
        ww.GatewayClient(options.gateway) as gateway,
        ww.Robot("follower", options.gateway) if options.live else Lockstep("follower", gateway) as link,
    ):
        for step in range(round(options.seconds / STEP_S)):
            if options.live:
                time.sleep(max(started_s + step * STEP_S - time.monotonic(), 0))
            cycle(robot, link, pilot)
            if pilot.follower and pilot.target.state is not state:
                who, state = pilot.follower.name or pilot.follower.label, pilot.target.state
                print(f"{step * STEP_S:4.1f} s  {who}: {state.value}  {pilot.target.reason}".rstrip())


if __name__ == "__main__":
    main()
