"""`whowhere up --lan` on a laptop, and a robot on another host with nothing but the credentials file."""

import shutil
import subprocess
import sys
from contextlib import closing, contextmanager

import PIL.Image
import pytest

from support.bags import writing
from support.helpers import ROOT, WHOWHERE, dressed, json_lines
from whowhere_tools.simulator.simulation import Simulation

pytestmark = pytest.mark.timeout(400)
ROBOT_PROGRAM = f"""
import sys; sys.path.append({str(ROOT / "tests")!r})
from support.helpers import legs_scan
from whowhere import Robot

with Robot("porter", credentials="porter.json") as robot:
    for stamp_ns in range(0, 60 * 10**9, 10**8):
        robot.send(legs_scan(stamp_ns, [(2, 0)]))
        robot.receive(0.1)
        if (result := robot.people()) and result.people:
            print(result.robot, round(result.people[0].track.motion.x))
            break
"""


@contextmanager
def up(host, folder):
    command = [*host.inside, WHOWHERE, "up", "--lan", "--robot", "porter"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert any(line.startswith("view") for line in process.stdout)
            yield
        finally:
            process.terminate()


def test_a_robot_and_the_commands_reach_a_laptop_each_with_its_file(network, tmp_path):
    there, here = tmp_path / "laptop", tmp_path / "robot"
    for folder in (there, here / "crops" / "green"):
        folder.mkdir(parents=True)
    PIL.Image.fromarray(dressed((40, 170, 70), (70, 80, 100))).save(here / "crops" / "green" / "1.png")
    with closing(network.add_host()) as laptop, closing(network.add_host()) as robot:

        def on_robot(*command, succeeds=True):
            done = subprocess.run(
                [*robot.inside, *command], cwd=here, capture_output=True, text=True, check=False
            )
            assert (done.returncode == 0) == succeeds, done.stderr
            return done.stdout if succeeds else done.stderr

        def whowhere(line):
            return on_robot(WHOWHERE, *line.split(), "--credentials", "operator.json")

        with up(laptop, there):
            shutil.copy(there / "whowhere-site" / "credentials.json", here / "porter.json")
            shutil.copy(there / "whowhere-site" / "operator.json", here)
            assert on_robot(sys.executable, "-c", ROBOT_PROGRAM) == "porter 2\n"
            refused = on_robot(WHOWHERE, "enroll", "crops", "--credentials", "porter.json", succeeds=False)
            assert "porter may not call" in refused
            whowhere("enroll crops")
            assert "present" in json_lines(whowhere("detect crops/green/1.png --json"))[0]
            plain = on_robot(
                WHOWHERE, "identify", "crops/green", f"--identity={laptop.ip}:7474", succeeds=False
            )
            assert "no credentials" in plain
        # The files outlast a restart.
        with up(laptop, there):
            (answer,) = json_lines(whowhere("identify crops/green --json"))
            assert answer["candidates"][0]["name"] == "green"
            assert "operator" in whowhere("people audit")
            with writing(here / "hall.bag") as bag:
                bag.robot(list(Simulation(seconds=1).readings()))
            assert len(json_lines(whowhere("replay hall.bag"))) == 10
    assert not (here / "gallery.db").exists()
