"""Assembles the `whowhere` command from the files in `commands`."""

from collections import Counter
from typing import Annotated, Any

import typer

from whowhere_cli.commands import (
    access,
    alerts,
    areas,
    calibrate,
    camera,
    crops,
    demo,
    detect,
    doctor,
    enroll,
    evaluate,
    history,
    identify,
    maps,
    models,
    people,
    replay,
    ros,
    serve,
    train,
    up,
    view,
)


def command() -> Any:
    """Return the whole command, as the Click group that Typer builds. `--help` lists it in this order."""
    app = typer.Typer(
        help="Tells an indoor mobile robot who is where. Start with: whowhere demo",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback()(_common_options)
    app.command()(demo.demo)
    app.command()(replay.replay)
    app.command()(camera.camera)
    app.command()(ros.ros)
    app.command()(doctor.doctor)
    app.command()(calibrate.calibrate)
    app.command()(up.up)
    app.command(context_settings=serve.PASS_FLAGS_THROUGH, add_help_option=False)(serve.serve)
    app.command()(view.view)
    app.command()(alerts.alerts)
    app.command()(crops.crops)
    app.command()(enroll.enroll)
    app.command()(identify.identify)
    app.command()(detect.detect)
    app.add_typer(train.group, name="train")
    app.add_typer(evaluate.group, name="evaluate")
    app.add_typer(access.group, name="access")
    app.add_typer(people.group, name="people")
    app.add_typer(maps.group, name="maps")
    app.add_typer(areas.group, name="areas")
    app.add_typer(history.group, name="history")
    app.add_typer(models.group, name="models")
    root = typer.main.get_command(app)
    _refuse_repeated_options(root)
    return root


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"whowhere {version('whowhere')}")
        raise typer.Exit


def _common_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Declare the options that come before a command's name."""


def _refuse_repeated_options(command: Any) -> None:
    """Make a command and its subcommands refuse a single-valued option that is given twice.

    The parser would silently keep only the last value.
    """
    parse_args = command.parse_args

    def parse_args_checked(context: Any, args: list[str]) -> Any:
        _, _, given = command.make_parser(context).parse_args(args=list(args))
        for option, count in Counter(given).items():
            if count > 1 and not (option.multiple or option.is_flag):
                from whowhere.errors import InvalidInputError

                raise InvalidInputError(f"{option.opts[0]} takes one value, but is given {count} times")
        return parse_args(context, args)

    command.parse_args = parse_args_checked
    for subcommand in getattr(command, "commands", {}).values():
        _refuse_repeated_options(subcommand)
