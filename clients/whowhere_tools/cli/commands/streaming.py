"""Commands that stream readings."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from whowhere.readings import SensorKind
from whowhere_tools.cli.commands import Changes, Rate, Running, Topic, Video, app

Scans = Annotated[
    list[str] | None,
    Option(metavar="TOPIC", help="A laser's topic, or none. Repeat it for several. Found if not given."),
]
Rig = Annotated[
    Path | None,
    Option(metavar="F.yaml", help="Mounts, lenses and clock offsets that the robot does not give."),
]


@app.command()
def demo(
    out: Annotated[Path | None, Option(metavar="F.jsonl", help="Write each result as a JSON line.")] = None,
    video: Video = None,
    seconds: Annotated[float, Option(min=1, max=86_400, help="How long the robot drives.")] = 20,
    seed: Annotated[int, Option(min=0, help="Sets the furniture, the walks and the noise.")] = 0,
    rate: Rate = None,
    changes: Changes = None,
) -> None:
    """Run a simulated robot through all four services."""
    from whowhere_tools.cli import streaming

    streaming.demo(seed, seconds, changes, streaming.Outputs(out, video, narrate=True, rate=rate))


@app.command()
def replay(
    recording: Annotated[Path, Argument(help="A ROS 1 bag, a ROS 2 bag or a video file.")],
    out: Annotated[
        Path | None, Option(metavar="F.jsonl", help="The results.  [default: standard output]")
    ] = None,
    gallery: Annotated[Path | None, Option(help="Who is known. Without it, nobody is named.")] = None,
    gateway: Running = None,
    video: Video = None,
    rate: Rate = None,
    narrate: Annotated[
        bool, Option("--narrate", help="Print who is where each second, in place of JSON.")
    ] = False,
    scan: Scans = None,
    color: Topic = None,
    depth: Topic = None,
    thermal: Topic = None,
    odom: Topic = None,
    rig: Rig = None,
    record: Annotated[bool, Option("--record", help="Store sightings and events in the gallery.")] = False,
    floor_map: Annotated[
        Path | None,
        Option("--map", metavar="F.yaml", help="The building's map: short for --set tracker.map=F."),
    ] = None,
    zones: Annotated[
        Path | None, Option(metavar="F.yaml", help="Zones on the floor: short for --set tracker.zones=F.")
    ] = None,
    changes: Changes = None,
) -> None:
    """Stream a recording, and write who is where.

    Example: whowhere replay hall.bag --gallery staff.db --out people.jsonl --video people.mp4
    """
    from whowhere_tools.cli import streaming

    topics = dict(zip(SensorKind, (scan, color, depth, thermal, odom), strict=True))
    files = {"map": floor_map, "zones": zones}
    changes = [*(changes or ()), *(f"tracker.{name}={file}" for name, file in files.items() if file)]
    outputs = streaming.Outputs(out, video, narrate, rate, record)
    streaming.replay(recording, topics, rig, gallery, gateway, changes, outputs)
