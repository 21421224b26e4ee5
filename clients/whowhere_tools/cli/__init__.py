"""The commands' options. Each imports its work when it runs, so `serve` needs only one service's extra."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from whowhere.readings import SensorKind

app = typer.Typer(
    help="Tells an indoor mobile robot who is where. Start with: whowhere demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


Topic = Annotated[
    str | None, Option(metavar="TOPIC", help="The bag's topic for this, or none. Found if not given.")
]
Running = Annotated[str | None, Option(metavar="HOST:PORT", help="Use this running service, and start none.")]
Gallery = Annotated[Path | None, Option(help="The gallery file.  [default: gallery.db]")]
Video = Annotated[
    Path | None, Option(metavar="F.mp4", help="Draw the camera's view beside a plot from above.")
]
Rate = Annotated[
    float | None, Option(min=0.01, help="Pace it: 1 is real time. By default, as fast as it goes.")
]
AsJson = Annotated[bool, Option("--json", help="One JSON object a line.")]


@app.command()
def demo(
    out: Annotated[Path | None, Option(metavar="F.jsonl", help="Write each result as a JSON line.")] = None,
    video: Video = None,
    seconds: Annotated[float, Option(min=1, max=86_400, help="How long the robot drives.")] = 20,
    seed: Annotated[int, Option(min=0, help="Sets the furniture, the walks and the noise.")] = 0,
    rate: Rate = None,
) -> None:
    """Run a simulated robot through all four services."""
    from whowhere_tools.cli import streaming

    streaming.demo(seed, seconds, streaming.Outputs(out, video, narrate=True, rate=rate))


@app.command()
def up(
    gallery: Annotated[Path, Option(help="The gallery file. It is made if it is missing.")] = Path(
        "gallery.db"
    ),
    port: Annotated[
        int, Option(min=0, max=65_000, help="The gateway's; the others follow. 0 takes free ones.")
    ] = 7471,
) -> None:
    """Run all four services on loopback, until Ctrl-C."""
    from whowhere_tools.cli import services

    services.up(gallery, port)


@app.command(
    context_settings={"allow_extra_args": True, "ignore_unknown_options": True}, add_help_option=False
)
def serve(context: typer.Context, name: Annotated[str, Argument(metavar="NAME")]) -> None:
    """Run one service: gateway, tracker, detector or identity.

    For its settings: whowhere serve NAME --help
    """
    from whowhere_services.runtime.launch import launch

    if name == "--help":
        print(context.get_help())
    else:
        launch(name, context.args)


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
    scan: Topic = None,
    color: Topic = None,
    depth: Topic = None,
    thermal: Topic = None,
    odom: Topic = None,
) -> None:
    """Stream a recording, and write who is where.

    Example: whowhere replay hall.bag --gallery staff.db --out people.jsonl --video people.mp4
    """
    from whowhere_tools.cli import streaming

    topics = dict(zip(SensorKind, (scan, color, depth, thermal, odom), strict=True))
    streaming.replay(recording, topics, gallery, gateway, streaming.Outputs(out, video, narrate, rate))


@app.command()
def enroll(
    source: Annotated[
        Path, Argument(help="A folder with a subfolder of crops for each name, or a recording.")
    ],
    labels: Annotated[
        Path | None, Option(metavar="F.csv", help="For a recording: stamp_ns, person, x, y.")
    ] = None,
    gallery: Gallery = None,
    identity: Running = None,
    scan: Topic = None,
    color: Topic = None,
    odom: Topic = None,
) -> None:
    """Add people to a gallery, or more views of them.

    Example: whowhere enroll hall.bag --labels who.csv --gallery staff.db
    """
    from whowhere_tools.cli import stills

    if labels:
        topics = dict(zip(SensorKind, (scan, color, "none", "none", odom), strict=True))
        stills.enroll_recording(source, topics, labels, gallery, identity)
    else:
        stills.enroll_folder(source, gallery, identity)


@app.command()
def identify(
    path: Annotated[Path, Argument(help="A crop of one person, or a folder of unrelated crops.")],
    gallery: Gallery = None,
    identity: Running = None,
    as_json: AsJson = False,
) -> None:
    """Say who is in each crop.

    Example: whowhere identify crops/ --gallery staff.db --json
    """
    from whowhere_tools.cli import stills

    stills.identify(path, gallery, identity, as_json)


@app.command()
def detect(
    path: Annotated[Path, Argument(help="A colour picture, or a folder of them.")],
    background: Annotated[
        Path, Option(help="The same view with nobody in it: a picture, or a folder of them.")
    ],
    min_score: Annotated[
        float, Option(min=0, max=1, help="Leave out weaker boxes. `present` is unchanged.")
    ] = 0,
    detector: Running = None,
    as_json: AsJson = False,
) -> None:
    """Find the people in a fixed camera's pictures.

    Example: whowhere detect door.jpg --background empty.jpg --json
    """
    from whowhere_tools.cli import stills

    stills.detect(path, background, min_score, detector, as_json)
