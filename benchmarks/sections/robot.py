"""What the SDK costs a robot: a 10 Hz laser, 25 Hz odometry, and 10 Hz 640x480 colour and depth.

It reports this process's CPU time, with gRPC's threads, while real services answer. The frames are simulated.
"""

import statistics
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from whowhere import Calibration, People, Pose, Robot, SensorKind
from whowhere_services import NAMES
from whowhere_tools.operations.local_services import local_services
from whowhere_tools.simulator import sensors
from whowhere_tools.simulator.figures import CAST
from whowhere_tools.simulator.world import World

SECONDS = 20
TICKS_PER_S = 50


def cost(address: str, cameras: bool, scale: int = 1) -> str:
    world, noise, lens = (
        World(0, CAST),
        np.random.default_rng(0),
        sensors.COLOR.resized(640 * scale, 480 * scale),
    )
    solids, pose = world.solids(), world.robot.pose
    picture, scan = sensors.render(solids, pose, lens), sensors.scan(solids, pose, 0, noise)
    rgb = sensors.color(solids, picture, noise)
    # The simulator's depth is 320x240. Each tile has its own noise, so that none compresses better.
    depth = np.block([[sensors.depth(picture, noise) for _ in range(2 * scale)] for _ in range(2 * scale)])
    with Robot("bench", address) as robot:
        robot.send(Calibration("laser", SensorKind.LASER, sensors.LASER_MOUNT))
        for kind in (SensorKind.COLOR, SensorKind.DEPTH) if cameras else ():
            robot.send(Calibration(str(kind), kind, sensors.CAMERA_MOUNT, lens))
        started, cpu_s, calls, results = time.monotonic(), time.process_time(), [], 0
        for tick in range(SECONDS * TICKS_PER_S):
            time.sleep(max(started + tick / TICKS_PER_S - time.monotonic(), 0))
            now, before = time.time_ns(), time.thread_time()
            if tick % 2 == 0:
                robot.send(Pose(now, pose))
            if tick % 5 == 0:
                robot.send(replace(scan, stamp_ns=now))
                if cameras:
                    robot.send_color(now, rgb)
                    robot.send_depth(now, depth)
                calls.append(time.thread_time() - before)
                results += sum(isinstance(each, People) for each in iter(lambda: robot.receive(0), None))
        share = (time.process_time() - cpu_s) / SECONDS
    return f"{share:.1%} | {1000 * statistics.median(calls):.2f} ms | {results} | {robot.dropped or 'none'}"


def main() -> None:
    print("| sensors | of one core | in the caller, each cycle | results | dropped |")
    print("| --- | --- | --- | --- | --- |")
    with (
        tempfile.TemporaryDirectory() as folder,
        local_services(NAMES, Path(folder, "gallery.db")) as services,
    ):
        address = services["gateway"].address
        print(f"| laser and odometry | {cost(address, cameras=False)} |", flush=True)
        print(f"| with 640x480 colour and depth | {cost(address, cameras=True)} |", flush=True)
        print(f"| with 1280x960 colour and depth | {cost(address, cameras=True, scale=2)} |")


if __name__ == "__main__":
    main()
