"""Starts one service without the command line's package: `python -m whowhere_services NAME [FLAGS]`."""

import sys

from whowhere_services.runtime.program import loading_code, run_as_program


def _run_service() -> None:
    with loading_code():
        from whowhere_services.runtime.launch import launch

    name, *flags = sys.argv[1:] or [""]
    launch(name, flags)


if __name__ == "__main__":
    run_as_program(_run_service)
