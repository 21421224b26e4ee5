"""Defines `whowhere demo`, which runs a simulated robot through all four services."""

from typing import Annotated

from typer import Option

from whowhere_cli import options


def demo(
    out: options.ResultsFile = None,
    video: options.VideoFile = None,
    seconds: Annotated[float, Option(min=1, max=86_400, help="How long the robot drives.")] = 20,
    seed: Annotated[int, Option(min=0, help="Sets the furniture, the walks and the noise.")] = 0,
    cameras: Annotated[int, Option(min=1, max=6, help="How many cameras are spaced around the robot.")] = 1,
    lidar: Annotated[
        bool, Option("--lidar", help="Give the robot a 3D lidar in place of its laser.")
    ] = False,
    rate: options.Rate = None,
    watch: Annotated[
        bool, Option("--watch", help="Drive in real time until Ctrl-C, to be watched in the browser.")
    ] = False,
    overrides: options.SettingOverrides = None,
) -> None:
    """Run a simulated robot through all four services."""
    from whowhere_tools.output.sinks import Outputs
    from whowhere_tools.streaming.demo import run_demo

    outputs = Outputs(out, narrate=not watch, video=video, json_by_default=False)
    run_demo(seed, seconds, overrides, outputs, rate, watch=watch, cameras=cameras, lidar=lidar)
