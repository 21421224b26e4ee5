"""Runs `examples/follow.py` on seeded simulations, and scores it against the truth.

Run it with: python benchmarks/accuracy/following.py [--first-seed 200] [--runs 20] [--draw FOLDER]
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

sys.path += [str(Path(__file__).parents[2] / folder) for folder in ("examples", "tests")]

from support.follow_runs import FOLLOWERS, OWN, Run, follow
from whowhere import DetectorClient, GatewayClient, IdentityClient, TargetState
from whowhere_services import NAMES
from whowhere_tools.gallery.enroll_crops import enroll_crops
from whowhere_tools.gallery.enrolment import crops_by_person
from whowhere_tools.operations.connect import Endpoint
from whowhere_tools.operations.local_services import local_services
from whowhere_tools.simulator.figures import CAST
from whowhere_tools.simulator.follow_world import FollowWorld
from whowhere_tools.simulator.simulation import STEP_S, introductions

# All six people take turns to lead. These are followed by name, and the other three by label.
ENROLLED = CAST[::2]
COLOURS = dict(zip(TargetState, ("tab:green", "tab:blue", "tab:orange", "tab:red", "grey"), strict=True))


def draw(run: Run, path: Path) -> None:
    """Draw everybody's way from above, and below it the follower's state and its distance over time."""
    figure = Figure(figsize=(9, 8), layout="constrained")
    plan, timeline = figure.subplots(2, height_ratios=[3, 1])
    for solid in run.world.furniture:
        corner, turn = (solid.x - solid.length / 2, solid.y - solid.width / 2), np.degrees(solid.yaw)
        plan.add_patch(
            Rectangle(corner, solid.length, solid.width, angle=turn, rotation_point="center", color="0.7")
        )
    ways, robot = (
        np.array([step.people for step in run.steps]).T,
        np.array([step.robot for step in run.steps]),
    )
    for index, (person, way) in enumerate(zip(run.world.figures, ways, strict=True)):
        style = {"linewidth": 3, "label": "the leader"} if index == 0 else {"linewidth": 1, "linestyle": "--"}
        plan.plot(way.real, way.imag, color=np.divide(person.top, 255), marker="o", markevery=[-1], **style)
    seconds, distances = STEP_S * np.arange(len(robot)), np.abs(ways[0] - robot)
    for state, colour in COLOURS.items():
        now = np.array([step.target.state is state for step in run.steps])
        plan.scatter(
            robot[now].real, robot[now].imag, 14, colour, label=f"the robot: {state.value}", zorder=3
        )
        timeline.scatter(seconds[now], distances[now], 14, colour, zorder=3)
    hidden = [step.is_hidden for step in run.steps]
    timeline.fill_between(
        seconds, 0, distances.max(), where=hidden, color="0.88", label="the leader is hidden"
    )
    plan.set(aspect="equal", xlabel="metres", title="A simulated run")
    timeline.set(xlabel="seconds", ylabel="metres to the leader")
    plan.legend(loc="lower left", bbox_to_anchor=(0.07, 0.12), fontsize="small")
    timeline.legend(loc="upper left", fontsize="small")
    figure.savefig(path, dpi=90)


def summarise(runs: list[Run]) -> None:
    print("\n| follower | runs with a wrong person | seconds with one | runs that found the leader again |")
    print("| --- " * 4 + "|")
    for name in FOLLOWERS:
        wrong, found = [run.wrong_s(name) for run in runs], sum(run.found_again(name) for run in runs)
        print(f"| {name} | {np.count_nonzero(wrong)} | {sum(wrong):.1f} | {found} of {len(runs)} |")
    print()
    for title, values in {
        "people who cross": [run.crossings() for run in runs],
        "closest pass, m": [run.closest_pass_m() for run in runs],
        "longest spell out of sight, s": [len(run.longest_spell()) * STEP_S for run in runs],
        "seconds from its end until seen": [run.delay_s(OWN) for run in runs],
        "metres to the leader at the end": [run.final_distance_m() for run in runs],
        "bumps": [run.world.base.bumps for run in runs],
    }.items():
        print(f"{title}: least {min(values):.2f}, median {np.median(values):.2f}, most {max(values):.2f}")
    states = [step.target.state for run in runs for step in run.steps]
    print(", ".join(f"{each.value} {100 * states.count(each) / len(states):.0f} %" for each in TargetState))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=200, help="seeds under 200 were used for tuning")
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--draw", type=Path, help="a folder for a picture of each run")
    options = parser.parse_args()

    with (
        tempfile.TemporaryDirectory() as folder,
        local_services(NAMES, Path(folder, "gallery.db")) as services,
    ):
        endpoints = {name: Endpoint.local(service) for name, service in services.items()}
        with endpoints["detector"].open(DetectorClient) as detector:
            crops = crops_by_person(*introductions(ENROLLED, seed=0), print, detector.detect)
        with endpoints["identity"].open(IdentityClient) as identity:
            enroll_crops(identity, crops)
        runs = []
        for seed in range(options.first_seed, options.first_seed + options.runs):
            leader = CAST[seed % len(CAST)]
            with endpoints["gateway"].open(GatewayClient) as gateway:
                runs.append(run := follow(gateway, FollowWorld(seed, leader), seed))
            wrong = ", ".join(f"{run.wrong_s(name):.1f}" for name in FOLLOWERS)
            print(
                f"seed {seed}, {run.key}: found again {run.found_again(OWN)}; wrong for {wrong} s", flush=True
            )
            if options.draw:
                options.draw.mkdir(parents=True, exist_ok=True)
                draw(run, options.draw / f"{seed}.png")
    summarise(runs)


if __name__ == "__main__":
    main()
