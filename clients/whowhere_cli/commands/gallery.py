"""Commands that use the gallery."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from whowhere_cli.commands import AsJson, Gallery, Running, SettingOverrides, Topic, app
from whowhere_cli.commands.people import people
from whowhere_cli.commands.streaming import Rig, Scans, by_kind

app.add_typer(people, name="people")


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
    detector: Annotated[
        str | None,
        Option(metavar="HOST:PORT", help="For a recording: a running detector to cut the crops, or none."),
    ] = None,
    scan: Scans = None,
    color: Topic = None,
    odom: Topic = None,
    rig: Rig = None,
    changes: SettingOverrides = None,
) -> None:
    """Add people to a gallery, or more views of them.

    Example: whowhere enroll hall.bag --labels who.csv --gallery staff.db
    """
    from whowhere_cli import gallery as work

    if labels:
        topics = by_kind(scan, color, "none", "none", odom)
        work.enroll_recording(source, topics, rig, labels, gallery, identity, detector, changes)
    else:
        work.enroll_folder(source, gallery, identity, changes)


@app.command()
def identify(
    path: Annotated[Path, Argument(help="A crop of one person, or a folder of unrelated crops.")],
    claim: Annotated[
        str | None, Option(metavar="NAME", help="Only say whether each crop shows this person.")
    ] = None,
    gallery: Gallery = None,
    identity: Running = None,
    changes: SettingOverrides = None,
    as_json: AsJson = False,
) -> None:
    """Say who is in each crop.

    Example: whowhere identify crops/ --gallery staff.db --json
    """
    from whowhere_cli import gallery as work

    work.identify(path, claim, gallery, identity, changes, as_json)
