"""Starts the `whowhere` command."""

from whowhere_services.runtime.program import run_as_program


def _run_command() -> None:
    from whowhere_cli.app import command

    command()(prog_name="whowhere")


def main() -> None:
    """Run the command that the program's arguments name."""
    run_as_program(_run_command)


if __name__ == "__main__":
    main()
