"""Services as child processes on this machine."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from whowhere import credentials
from whowhere.errors import InvalidInputError, UnavailableError
from whowhere_services import NAMES
from whowhere_tools import models
from whowhere_tools.cli.terminal import say

if TYPE_CHECKING:
    from whowhere_tools.sites import Site

_HERE, _ANYWHERE = "127.0.0.1", "0.0.0.0"
_DRAIN_S = 1
_METRICS_PORT_OFFSET = 10
# Camera work yields to scans.
_NICENESS = {"detector": 5, "identity": 5}


class LocalService:
    """It stops when its standard input closes, so it cannot outlive this process."""

    def __init__(self, name: str, flags: Sequence[str] | None = ()) -> None:
        """With None for `flags`, it loads its code and waits for `configure`."""
        self.name = name
        self.address = self.metrics_address = ""
        # The child inherits the mask. Ctrl-C then reaches only the parent, which stops its services in order.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "whowhere_tools", "serve", name, "--supervised"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
                # Files in the working folder must not shadow modules.
                env=os.environ | {"PYTHONSAFEPATH": "1", credentials.VARIABLE: ""},
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        os.setpriority(os.PRIO_PROCESS, self.process.pid, os.nice(0) + _NICENESS.get(name, 0))
        if flags is not None:
            self.configure(flags)

    def configure(self, flags: Sequence[str]) -> None:
        """Every user can read a command line, and a gallery's URL may hold a password; so they go by pipe."""
        own_flags = ["--listen=127.0.0.1:0", f"--drain-s={_DRAIN_S}", "--log-level=warning"]
        # If it has ended already, `wait_until_ready` says so.
        with suppress(BrokenPipeError):
            print(json.dumps([*own_flags, *flags]), file=self.process.stdin, flush=True)

    def wait_until_ready(self) -> None:
        assert self.process.stdout
        report = json.loads(self.process.stdout.readline() or "{}")
        if "listen" not in report:
            raise UnavailableError(report.get("error", f"the {self.name} service did not start"))
        self.address, self.metrics_address = report["listen"].replace(_ANYWHERE, _HERE), report["metrics"]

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
            given = change.partition("=")[0]
            raise InvalidInputError(
                f"--set {given} must be SERVICE.SETTING=VALUE, for one of {', '.join(NAMES)}"
            )
        key, equals, value = setting.partition("=")
        flags[name].append(f"--{key.replace('_', '-')}{equals}{value}")
    return flags


@contextmanager
def local_services(
    names: Collection[str],
    gallery: str | Path | None = None,
    first_port: int = 0,
    changes: Sequence[str] | None = None,
    site: "Site | None" = None,
    *,
    fetches: bool = True,
) -> Iterator[dict[str, LocalService]]:
    """Start the named services: on free ports, or on consecutive ones from `first_port`.

    They listen on loopback; with a site, on every address, with its certificate and for its callers.
    """
    changed = _flags(changes or ())
    missing_models = models.prepare(names, say) if fetches else {}
    with ExitStack() as stack:
        # Credentials are for services elsewhere.
        if elsewhere := os.environ.pop(credentials.VARIABLE, None):
            stack.callback(os.environ.update, {credentials.VARIABLE: elsewhere})
        services = {}
        for name in reversed(NAMES):
            if name in names:
                services[name] = LocalService(name, None)
                stack.callback(services[name].stop)

        def configure(name: str, *flags: str) -> None:
            port = first_port and first_port + NAMES.index(name)
            places = [
                f"--listen={_ANYWHERE if site else _HERE}:{port}",
                f"--metrics={_HERE}:{port and port + _METRICS_PORT_OFFSET}",
            ]
            secure = [f"--tls={site.served}", f"--callers={site.callers_file}"] if site else []
            services[name].configure([*places, *secure, *flags, *changed[name]])

        backends = [name for name in NAMES[1:] if name in names]
        for name in backends:
            configure(name, *([f"--gallery={gallery}"] if name == "identity" and gallery else []))
        for name in backends:
            try:
                services[name].wait_until_ready()
            except UnavailableError:
                if name not in missing_models:
                    raise
                if "gateway" not in names:
                    raise UnavailableError(missing_models[name]) from None
                say(f"Going on without the {name} service: {missing_models[name]}")
                del services[name]
        if "gateway" in names:
            configure(
                "gateway",
                *(f"--{name}={services[name].address if name in services else 'none'}" for name in NAMES[1:]),
                *([f"--credentials={site.gateway_credentials}"] if site else []),
            )
            services["gateway"].wait_until_ready()
        yield services
