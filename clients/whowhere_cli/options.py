"""Defines the options that several commands share, as annotated types for Typer."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option

from whowhere_services import NAMES

if TYPE_CHECKING:
    from whowhere_tools.sources.recording import Choices


# These options choose the services that a command uses.


def _default_to_addresses_in(context: Context, file: Path | None) -> Path | None:
    """Make the addresses in a credentials file the defaults of --gateway, --identity and the like."""
    if file:
        from whowhere.transport import default_address

        services = [option.name for option in context.command.params if option.name in NAMES]
        context.default_map = {name: default_address(name, file) for name in services if name}
    return file


Credentials = Annotated[
    Path | None,
    Option(
        metavar="F.json",
        help="Use the running services that this file is for.",
        callback=_default_to_addresses_in,
        # An eager option is processed first, so the other options see the defaults that it sets.
        is_eager=True,
    ),
]
RunningService = Annotated[
    str | None, Option(metavar="HOST:PORT", help="Use this running service, and start none.")
]
ServiceAddress = Annotated[
    str | None, Option(metavar="HOST:PORT", help="By default, where the credentials or `whowhere up` put it.")
]
SettingOverrides = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="SERVICE.SETTING=VALUE",
        help="A setting of a service that this starts, such as tracker.method=minima. It may be repeated.",
    ),
]
MapFile = Annotated[
    Path | None, Option("--map", metavar="F.yaml", help="The building's map: short for --set tracker.map=F.")
]
MapName = Annotated[
    str | None, Option(metavar="NAME", help="Which of the site's maps the robot is on; see `whowhere maps`.")
]
ZonesFile = Annotated[
    Path | None, Option(metavar="F.yaml", help="Zones on the floor: short for --set tracker.zones=F.")
]
Gallery = Annotated[
    str | None,
    Option(
        metavar="FILE|URL", help="The gallery: a SQLite file or a postgresql:// URL.  [default: gallery.db]"
    ),
]
OptionalGallery = Annotated[
    str | None, Option(metavar="FILE|URL", help="The gallery of known people. Without it, nobody is named.")
]
SiteFolder = Annotated[
    Path, Option(metavar="FOLDER", help="Where the site's certificates and callers are kept.")
]
DEFAULT_SITE = Path("whowhere-site")


def with_map_and_zones(overrides: list[str] | None, floor_map: Path | None, zones: Path | None) -> list[str]:
    """Return the values of --set, followed by the settings that --map and --zones stand for."""
    files = {"map": floor_map, "zones": zones}
    return [*(overrides or ()), *(f"tracker.{name}={file}" for name, file in files.items() if file)]


# These options describe a command's input.

Topic = Annotated[
    str | None,
    Option(metavar="TOPIC", help="This sensor's topic, or none. By default it is found automatically."),
]
ScanTopics = Annotated[
    list[str] | None,
    Option(
        metavar="TOPIC",
        help="A laser's or 3D lidar's topic, or none. Repeat it for several. By default it is found.",
    ),
]
CameraTopics = Annotated[
    list[str] | None,
    Option(
        metavar="TOPIC",
        help="A camera's topic, or none. Repeat it for up to six. By default it is found automatically.",
    ),
]
RigFile = Annotated[
    Path | None,
    Option(metavar="F.yaml", help="Mounts, lenses and clock offsets that the robot does not give."),
]
Rate = Annotated[
    float | None,
    Option(min=0.01, help="The playback speed: 1 is real time. By default, as fast as possible."),
]
Day = Annotated[str | None, Option(metavar="DATE", help="One day: today, yesterday or 2026-03-01.")]
Since = Annotated[
    str | None, Option(metavar="TIME", help="From this time: '2026-03-01 19:00', 19:00, today or 2h (ago).")
]
Until = Annotated[str | None, Option(metavar="TIME", help="Up to this time.")]
RobotName = Annotated[
    str | None,
    Option(
        metavar="NAME", help="The robot's name.  [default: the name in the credentials, or the host name]"
    ),
]
Duration = Annotated[float | None, Option(min=0.1, help="Stop after this time. By default, at Ctrl-C.")]
RosDomain = Annotated[int, Option(envvar="ROS_DOMAIN_ID", min=0, max=232, help="The ROS domain.")]
RosLoopback = Annotated[
    bool, Option("--loopback", help="Keep DDS on this machine, as ROS_LOCALHOST_ONLY=1 does.")
]
CropFolder = Annotated[
    Path,
    Argument(
        metavar="FOLDER",
        help="A subfolder of crops for each name; or index.csv, with file, person, camera and frame.",
    ),
]
CropSplit = Annotated[
    str | None, Option(help="Only the rows of index.csv with this in their column `split`.")
]


def topics_by_kind(
    scan: list[str] | None,
    color: list[str] | str | None,
    depth: list[str] | str | None,
    thermal: list[str] | str | None,
    odom: str | None,
) -> "Choices":
    """Return the values of the five topic options, keyed by the kind of sensor."""
    from whowhere.readings import SensorKind

    return {
        SensorKind.LASER: scan,
        SensorKind.COLOR: color,
        SensorKind.DEPTH: depth,
        SensorKind.THERMAL: thermal,
        SensorKind.ODOMETRY: odom,
    }


# These options choose a command's output.

ResultsFile = Annotated[
    Path | None,
    Option(metavar="F.jsonl|F.mcap", help="Write the results here: as JSON lines, or as ROS 2 messages."),
]
VideoFile = Annotated[
    Path | None, Option(metavar="F.mp4", help="Draw the camera's view beside a plot from above.")
]
Narrate = Annotated[bool, Option("--narrate", help="Print who is where each second, in place of JSON.")]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object on each line.")]
