"""Services as child processes on this machine."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from whowhere import credentials
from whowhere.errors import InvalidInputError, UnavailableError
from whowhere_services import NAMES
from whowhere_tools.operations import fetch_models
from whowhere_tools.output.terminal import say

if TYPE_CHECKING:
    from whowhere_tools.operations.site_access import SiteAccess

_HERE, _ANYWHERE = "127.0.0.1", "0.0.0.0"
_DRAIN_S = 1
_METRICS_PORT_OFFSET = 10
_POLL_S = 0.1
# The pause before a restart doubles each time, and is short again once the service has run for a while.
_FIRST_PAUSE_S, _LONGEST_PAUSE_S, _HEALTHY_AFTER_S = 0.5, 30.0, 60.0
# Camera work yields to scans.
_NICENESS = {"detector": 5, "identity": 5}


class LocalService:
    """It stops when its standard input closes, so it cannot outlive this process."""

    def __init__(self, name: str, flags: Sequence[str] | None = ()) -> None:
        """With None for `flags`, it loads its code and waits for `configure`."""
        self.name = name
        self.address = self.metrics_address = ""
        self._flags: list[str] = []
        self._places: list[str] = []
        self._start()
        if flags is not None:
            self.configure(flags)

    def _start(self) -> None:
        # The child inherits the mask. Ctrl-C then reaches only the parent, which stops its services in order.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "whowhere_services", self.name, "--supervised"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
                # Files in the working folder must not shadow modules.
                env=os.environ | {"PYTHONSAFEPATH": "1", credentials.VARIABLE: ""},
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        os.setpriority(os.PRIO_PROCESS, self.process.pid, os.nice(0) + _NICENESS.get(self.name, 0))

    def configure(self, flags: Sequence[str]) -> None:
        """Every user can read a command line, and a gallery's URL may hold a password; so they go by pipe."""
        own_flags = ["--listen=127.0.0.1:0", f"--drain-s={_DRAIN_S}", "--log-level=warning"]
        self._flags = list(flags)
        # If it has ended already, `wait_until_ready` says so.
        with suppress(BrokenPipeError):
            print(json.dumps([*own_flags, *flags]), file=self.process.stdin, flush=True)

    def wait_until_ready(self) -> None:
        assert self.process.stdout
        report = json.loads(self.process.stdout.readline() or "{}")
        if "listen" not in report:
            raise UnavailableError(report.get("error", f"the {self.name} service did not start"))
        self.address, self.metrics_address = report["listen"].replace(_ANYWHERE, _HERE), report["metrics"]
        # A restart takes the same ports, also where they were free ones, so that callers find it again.
        self._places = [f"--listen={report['listen']}", f"--metrics={report['metrics']}"]

    def keep_running(self, stopping: threading.Event) -> None:
        """Start the service again whenever it ends, until `stopping` is set."""
        flags, pause_s, started_at = [*self._flags, *self._places], _FIRST_PAUSE_S, time.monotonic()
        while not stopping.wait(_POLL_S):
            if (status := self.process.poll()) is None:
                continue
            if time.monotonic() - started_at > _HEALTHY_AFTER_S:
                pause_s = _FIRST_PAUSE_S
            say(f"The {self.name} service ended with status {status}. Restarting it in {pause_s:g} s.")
            self.stop()
            if stopping.wait(pause_s):
                return
            pause_s, started_at = min(2 * pause_s, _LONGEST_PAUSE_S), time.monotonic()
            self._start()
            self.configure(flags)
            try:
                self.wait_until_ready()
            except UnavailableError as error:
                say(f"The {self.name} service cannot start: {error}")
            else:
                say(f"The {self.name} service is back.")

    def stop(self) -> None:
        if self.process.stdout and self.process.stdout.closed:
            return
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
        flag = f"--{key.replace('_', '-')}"
        if any(each.partition("=")[0] == flag for each in flags[name]):
            raise InvalidInputError(f"the setting {name}.{key} is given twice")
        flags[name].append(f"{flag}{equals}{value}")
    return flags


@contextmanager
def local_services(
    names: Collection[str],
    gallery: str | Path | None = None,
    first_port: int = 0,
    changes: Sequence[str] | None = None,
    site: "SiteAccess | None" = None,
    *,
    fetches: bool = True,
    restarts: bool = False,
) -> Iterator[dict[str, LocalService]]:
    """Start the named services: on free ports, or on consecutive ones from `first_port`.

    They listen on loopback; with a site, on every address, with its certificate and for its callers.
    With `restarts`, a service that ends is started again.
    """
    changed = _flags(changes or ())
    missing_models = fetch_models.prepare(names, say) if fetches else {}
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
        if restarts:
            stopping = threading.Event()
            for service in services.values():
                supervisor = threading.Thread(target=service.keep_running, args=[stopping], daemon=True)
                supervisor.start()
                stack.callback(supervisor.join)
            stack.callback(stopping.set)
        yield services
