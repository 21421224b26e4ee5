"""Services as child processes on this machine."""

import json
import os
import subprocess
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from whowhere.errors import InvalidInputError, UnavailableError
from whowhere_services import NAMES

_DRAIN_S = 1
_METRICS_PORT_OFFSET = 10


class LocalService:
    """It stops when its standard input closes, so it cannot outlive this process."""

    def __init__(self, name: str, flags: Sequence[str] = ()) -> None:
        self.name = name
        self.address = self.metrics_address = ""
        own_flags = ["--supervised", "--listen=127.0.0.1:0", f"--drain-s={_DRAIN_S}", "--log-level=warning"]
        self.process = subprocess.Popen(
            [sys.executable, "-m", "whowhere_tools", "serve", name, *own_flags, *flags],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            # Ctrl-C then reaches only the parent, which stops its services in order.
            start_new_session=True,
            # Files in the working folder must not shadow modules.
            env=os.environ | {"PYTHONSAFEPATH": "1"},
        )

    def wait_until_ready(self) -> None:
        assert self.process.stdout
        report = json.loads(self.process.stdout.readline() or "{}")
        if "listen" not in report:
            raise UnavailableError(report.get("error", f"the {self.name} service did not start"))
        self.address, self.metrics_address = report["listen"], report["metrics"]

    def stop(self) -> None:
        try:
            self.process.communicate(timeout=_DRAIN_S + 10)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.communicate()


def _flags(changes: Sequence[str]) -> dict[str, list[str]]:
    """From texts such as tracker.method=minima to each service's flags."""
    flags: dict[str, list[str]] = {name: [] for name in NAMES}
    for change in changes:
        name, _, setting = change.partition(".")
        if name not in flags or not setting:
            raise InvalidInputError(
                f"--set {change} must be SERVICE.SETTING=VALUE, for one of {', '.join(NAMES)}"
            )
        flags[name].append(f"--{setting}")
    return flags


@contextmanager
def local_services(
    names: Collection[str],
    gallery: Path | None = None,
    first_port: int = 0,
    changes: Sequence[str] | None = None,
) -> Iterator[dict[str, LocalService]]:
    """Start the named services on loopback: on free ports, or on consecutive ones from `first_port`."""
    services: dict[str, LocalService] = {}
    changed = _flags(changes or ())
    with ExitStack() as stack:

        def start(name: str, *flags: str) -> None:
            port = first_port and first_port + NAMES.index(name)
            ports = [
                f"--listen=127.0.0.1:{port}",
                f"--metrics=127.0.0.1:{port and port + _METRICS_PORT_OFFSET}",
            ]
            services[name] = LocalService(name, [*ports, *flags, *changed[name]])
            stack.callback(services[name].stop)

        backends = NAMES[1:]
        for name in backends:
            if name in names:
                start(name, *([f"--gallery={gallery.absolute()}"] if name == "identity" and gallery else []))
        for service in services.values():
            service.wait_until_ready()
        if "gateway" in names:
            start(
                "gateway",
                *(f"--{name}={services[name].address if name in services else 'none'}" for name in backends),
            )
            services["gateway"].wait_until_ready()
        yield services
