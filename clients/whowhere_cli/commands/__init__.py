"""The commands' options. Each imports its work when it runs, so `serve` needs only one service's extra."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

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
Gallery = Annotated[
    str | None,
    Option(
        metavar="FILE|URL", help="The gallery: a SQLite file or a postgresql:// URL.  [default: gallery.db]"
    ),
]
SiteFolder = Annotated[
    Path, Option(metavar="FOLDER", help="Where the site's certificates and callers are kept.")
]
DEFAULT_SITE = Path("whowhere-site")
Video = Annotated[
    Path | None, Option(metavar="F.mp4", help="Draw the camera's view beside a plot from above.")
]
Rate = Annotated[
    float | None, Option(min=0.01, help="Pace it: 1 is real time. By default, as fast as it goes.")
]
AsJson = Annotated[bool, Option("--json", help="One JSON object a line.")]
SettingOverrides = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="SERVICE.SETTING=VALUE",
        help="A setting of a service that this starts, such as tracker.method=minima. It may be repeated.",
    ),
]

train = typer.Typer(help="Fit a model.", no_args_is_help=True)
evaluate = typer.Typer(help="Score a method against the truth.", no_args_is_help=True)
app.add_typer(train, name="train")
app.add_typer(evaluate, name="evaluate")
