"""Commands that stream readings, and the one that checks them."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from whowhere_cli.commands import AsJson, Rate, Running, SettingOverrides, Topic, Video, app

if TYPE_CHECKING:
    from whowhere_tools.sources.recording import Choices

Scans = Annotated[
    list[str] | None,
    Option(metavar="TOPIC", help="A laser's topic, or none. Repeat it for several. Found if not given."),
]
Rig = Annotated[
    Path | None,
    Option(metavar="F.yaml", help="Mounts, lenses and clock offsets that the robot does not give."),
]
_Out = Annotated[
    Path | None,
    Option(metavar="F.jsonl|F.mcap", help="Write the results here: as JSON lines, or as ROS 2 messages."),
]
_Known = Annotated[str | None, Option(metavar="FILE|URL", help="Who is known. Without it, nobody is named.")]
_Narrate = Annotated[bool, Option("--narrate", help="Print who is where each second, in place of JSON.")]
_Map = Annotated[
    Path | None, Option("--map", metavar="F.yaml", help="The building's map: short for --set tracker.map=F.")
]
_Zones = Annotated[
    Path | None, Option(metavar="F.yaml", help="Zones on the floor: short for --set tracker.zones=F.")
]
_Robot = Annotated[
    str | None, Option(metavar="NAME", help="The robot's name.  [default: the credentials', or the host's]")
]
_Seconds = Annotated[float | None, Option(min=0.1, help="Stop after so long. By default, at Ctrl-C.")]
_Domain = Annotated[int, Option(envvar="ROS_DOMAIN_ID", min=0, max=232, help="The ROS domain.")]
_Loopback = Annotated[
    bool, Option("--loopback", help="Keep DDS on this machine, as ROS_LOCALHOST_ONLY=1 does.")
]


def by_kind(*topics: list[str] | str | None) -> "Choices":
    from whowhere.readings import SensorKind

    return dict(zip(SensorKind, topics, strict=True))


def _with_floor(changes: list[str] | None, floor_map: Path | None, zones: Path | None) -> list[str]:
    files = {"map": floor_map, "zones": zones}
    return [*(changes or ()), *(f"tracker.{name}={file}" for name, file in files.items() if file)]


@app.command()
def demo(
    out: _Out = None,
    video: Video = None,
    seconds: Annotated[float, Option(min=1, max=86_400, help="How long the robot drives.")] = 20,
    seed: Annotated[int, Option(min=0, help="Sets the furniture, the walks and the noise.")] = 0,
    rate: Rate = None,
    watch: Annotated[
        bool, Option("--watch", help="Drive in real time until Ctrl-C, to be watched in the browser.")
    ] = False,
    changes: SettingOverrides = None,
) -> None:
    """Run a simulated robot through all four services."""
    from whowhere_cli import demonstration
    from whowhere_tools.output.sinks import Outputs

    outputs = Outputs(out, narrate=not watch, video=video, json_by_default=False)
    demonstration.demo(seed, seconds, changes, outputs, rate, watch=watch)


@app.command()
def replay(
    recording: Annotated[Path, Argument(help="A ROS 1 bag, a ROS 2 bag or a video file.")],
    out: _Out = None,
    gallery: _Known = None,
    gateway: Running = None,
    video: Video = None,
    rate: Rate = None,
    narrate: _Narrate = False,
    scan: Scans = None,
    color: Topic = None,
    depth: Topic = None,
    thermal: Topic = None,
    odom: Topic = None,
    rig: Rig = None,
    record: Annotated[bool, Option("--record", help="Store sightings and events in the gallery.")] = False,
    floor_map: _Map = None,
    zones: _Zones = None,
    changes: SettingOverrides = None,
) -> None:
    """Stream a recording, and write who is where.

    Example: whowhere replay hall.bag --gallery staff.db --out people.jsonl --video people.mp4
    """
    from whowhere_cli import streaming
    from whowhere_tools.output.sinks import Outputs

    streaming.replay(
        recording,
        by_kind(scan, color, depth, thermal, odom),
        rig,
        streaming.Services(gateway, gallery, _with_floor(changes, floor_map, zones)),
        Outputs(out, narrate, video),
        rate,
        record=record,
    )


@app.command()
def camera(
    source: Annotated[
        str, Argument(help="A webcam's number, an rtsp:// or http:// address, or a video.")
    ] = "0",
    out: _Out = None,
    gallery: _Known = None,
    gateway: Running = None,
    narrate: _Narrate = False,
    fps: Annotated[float, Option(min=0.1, max=120, help="At most so many frames a second are sent.")] = 10,
    rig: Rig = None,
    robot: _Robot = None,
    seconds: _Seconds = None,
    changes: SettingOverrides = None,
) -> None:
    """Stream a live camera, and show who is in view.

    Example: whowhere camera --narrate
    """
    from whowhere_cli import live, streaming
    from whowhere_tools.output.sinks import Outputs

    services = streaming.Services(gateway, gallery, changes or [])
    live.camera(source, fps, rig, live.Session(services, robot, Outputs(out, narrate), seconds))


@app.command()
def ros(
    out: _Out = None,
    gallery: _Known = None,
    gateway: Running = None,
    narrate: Annotated[bool, Option("--narrate", help="Print who is where each second.")] = False,
    scan: Scans = None,
    color: Topic = None,
    depth: Topic = None,
    thermal: Topic = None,
    odom: Topic = None,
    rig: Rig = None,
    robot: _Robot = None,
    domain: _Domain = 0,
    loopback: _Loopback = False,
    namespace: Annotated[str, Option(metavar="/NAME", help="Put before each topic that it publishes.")] = "",
    seconds: _Seconds = None,
    floor_map: _Map = None,
    zones: _Zones = None,
    changes: SettingOverrides = None,
) -> None:
    """Bridge a live ROS 2 robot: its sensors in, and people out as ROS topics.

    Example: whowhere ros --gallery staff.db
    """
    from whowhere_cli import live, streaming
    from whowhere_tools.output.sinks import Outputs

    services = streaming.Services(gateway, gallery, _with_floor(changes, floor_map, zones))
    session = live.Session(services, robot, Outputs(out, narrate, json_by_default=False), seconds)
    live.ros(by_kind(scan, color, depth, thermal, odom), rig, domain, namespace, session, loopback=loopback)


@app.command()
def doctor(
    recording: Annotated[
        Path | None, Argument(help="A bag or a video. Without it or --ros, the running services are asked.")
    ] = None,
    picture: Annotated[
        Path | None, Option(metavar="F.png", help="Draw the scan over a camera frame, to check calibration.")
    ] = None,
    seconds: Annotated[
        float | None, Option(min=0.1, help="How much to examine.  [default: 60 of a recording, 5 live]")
    ] = None,
    as_json: AsJson = False,
    scan: Scans = None,
    color: Topic = None,
    depth: Topic = None,
    thermal: Topic = None,
    odom: Topic = None,
    rig: Rig = None,
    live_ros: Annotated[bool, Option("--ros", help="Examine a live ROS 2 robot's topics.")] = False,
    domain: _Domain = 0,
    loopback: _Loopback = False,
    gateway: Running = None,
    tracker: Running = None,
    detector: Running = None,
    identity: Running = None,
    robot: Annotated[str, Option(metavar="NAME", help="Of a running gateway's robots, only this one.")] = "",
) -> None:
    """Check a recording, a live robot or the running services, and say how to mend each fault.

    Example: whowhere doctor hall.bag --picture check.png
    """
    from whowhere_cli import doctor as work

    choices = by_kind(scan, color, depth, thermal, odom)
    work.check_options(recording, live_ros, choices, rig, picture)
    if recording:
        report = work.of_recording(recording, choices, rig, seconds or 60)
    elif live_ros:
        report = work.of_ros(choices, rig, domain, loopback, seconds or 5)
    else:
        addresses = {"gateway": gateway, "tracker": tracker, "detector": detector, "identity": identity}
        report = work.of_services(addresses, robot, seconds or 5)
    raise Exit(work.tell(report, picture, as_json))
