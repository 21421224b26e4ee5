"""`up`, and how the other commands reach a service."""

import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from whowhere.errors import InvalidInputError, UnavailableError
from whowhere_services import NAMES
from whowhere_tools.cli.terminal import say
from whowhere_tools.local import local_services


def up(gallery: Path, port: int) -> None:
    with local_services(NAMES, gallery, port) as services, suppress(KeyboardInterrupt):
        for name in NAMES:
            print(
                f"{name:9}{services[name].address}  metrics http://{services[name].metrics_address}/metrics",
                flush=True,
            )
        say("Running. Ctrl-C stops all four.")
        while not (
            ended := [name for name, service in services.items() if service.process.poll() is not None]
        ):
            time.sleep(0.2)
        raise UnavailableError(f"the {ended[0]} service ended")


@contextmanager
def address_of(
    name: str,
    given: str | None,
    gallery: Path | None = None,
    needs: Collection[str] = (),
    changes: Sequence[str] | None = None,
) -> Iterator[str]:
    """The address that the user gave, or that of a service started for the occasion."""
    if given and gallery:
        raise InvalidInputError(
            f"--gallery and --{name} exclude each other: a running service has its own gallery"
        )
    if given and changes:
        raise InvalidInputError(
            f"--set and --{name} exclude each other: a running service has its own settings"
        )
    if given:
        yield given
    else:
        with local_services([name, *needs], gallery, changes=changes) as services:
            yield services[name].address


def existing_gallery(path: Path | None) -> Path | None:
    if path and not path.exists():
        raise InvalidInputError(f"the gallery {path} does not exist; `whowhere enroll` makes one")
    return path
