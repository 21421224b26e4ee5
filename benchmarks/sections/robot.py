"""Measures what the SDK costs a robot, with gRPC's threads, while real services answer."""

import statistics
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from inputs import SEED
from tables import Table, duration
from whowhere import Calibration, People, Pose, Robot, SensorKind
from whowhere_services import NAMES
from whowhere_tools.operations.local_services import local_services
from whowhere_tools.simulator import sensors
from whowhere_tools.simulator.figures import CAST
from whowhere_tools.simulator.world import World

_SECONDS = 4
# A pose is sent at every second tick, and a scan and the images at every fifth.
_TICKS_PER_S = 50


def _figures(address: str, has_camera: bool, scale: int = 1) -> tuple[str, str, str]:
    """Stream one still scene in real time. The images are `scale` times as wide and high as 640x480."""
    world, noise = World(SEED, CAST), np.random.default_rng(SEED)
    lens, solids, pose = sensors.COLOR.resized(640 * scale, 480 * scale), world.solids(), world.robot.pose
    picture, scan = sensors.render(solids, pose, lens), sensors.scan(solids, pose, 0, noise)
    rgb = sensors.color(solids, picture, noise)
    # The simulator's depth is 320x240. Each tile has its own noise, so that none compresses better.
    depth = np.block([[sensors.depth(picture, noise) for _ in range(2 * scale)] for _ in range(2 * scale)])
    with Robot("bench", address) as robot:
        robot.send(Calibration("laser", SensorKind.LASER, sensors.LASER_MOUNT))
        for kind in (SensorKind.COLOR, SensorKind.DEPTH) if has_camera else ():
            robot.send(Calibration(str(kind), kind, sensors.CAMERA_MOUNT, lens))
        start, start_cpu_s, cycles_s, results = time.monotonic(), time.process_time(), [], 0
        for tick in range(_SECONDS * _TICKS_PER_S):
            time.sleep(max(start + tick / _TICKS_PER_S - time.monotonic(), 0))
            now_ns, before_s = time.time_ns(), time.thread_time()
            if tick % 2 == 0:
                robot.send(Pose(now_ns, pose))
            if tick % 5 == 0:
                robot.send(replace(scan, stamp_ns=now_ns))
                if has_camera:
                    robot.send_color(now_ns, rgb)
                    robot.send_depth(now_ns, depth)
                cycles_s.append(time.thread_time() - before_s)
                results += sum(isinstance(each, People) for each in iter(lambda: robot.receive(0), None))
        share = (time.process_time() - start_cpu_s) / _SECONDS
    if not results:
        raise RuntimeError("the robot got no results")
    return f"{100 * share:.1f} %", duration(statistics.median(cycles_s)), str(sum(robot.dropped.values()))


def measure(folder: Path) -> Iterator[Table]:
    with local_services(NAMES, folder / "gallery.db") as services:
        address = services["gateway"].address
        rows = [
            ("laser and odometry", *_figures(address, has_camera=False)),
            ("with 640x480 colour and depth", *_figures(address, has_camera=True)),
            ("with 1280x960 colour and depth", *_figures(address, has_camera=True, scale=2)),
        ]
    columns = "sensors", "share of one core", "CPU in each cycle of your loop", "readings dropped"
    yield Table("robot", columns, rows)
