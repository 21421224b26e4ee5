"""Runs services on this machine, as child processes or on a thread of this process."""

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
from whowhere_services.runtime.program import loading_code
from whowhere_tools.operations import fetch_models
from whowhere_tools.output.terminal import say

if TYPE_CHECKING:
    from whowhere_tools.operations.site_access import SiteAccess

_LOOPBACK = "127.0.0.1"
_ALL_INTERFACES = "0.0.0.0"
# A service that is stopped gives its open calls this long to finish.
_DRAIN_S = 1
# A service's metrics port is its own port plus this.
_METRICS_PORT_OFFSET = 10
_DEFAULT_FLAGS = (f"--listen={_LOOPBACK}:0", f"--drain-s={_DRAIN_S}", "--log-level=warning")
_POLL_S = 0.1
# The pause before a restart starts at this value, and doubles with each restart up to the maximum.
_FIRST_PAUSE_S = 0.5
_MAX_PAUSE_S = 30.0
# After a service has run for this long, the pause starts at its first value again.
_HEALTHY_AFTER_S = 60.0
# The services that work on images run at a lower priority, so that they do not delay the scans.
_NICENESS = {"detector": 5, "identity": 5}
# A fleet can fill every core, and then the scans need a larger share. One robot or a replay would gain
# nothing from this, and any other busy program would slow it.
_NICENESS_FOR_A_FLEET = {"detector": 15, "identity": 10}


class LocalService:
    """Runs one service as a child process.

    The service stops when its standard input closes, so it cannot outlive this process.
    """

    def __init__(self, name: str, flags: Sequence[str] | None = (), niceness: int = 0) -> None:
        """Start the process. If `flags` is None, it loads its code and then waits for `configure`."""
        self.name, self._niceness = name, niceness
        self.address = self.metrics_address = ""
        self._flags: list[str] = []
        self._port_flags: list[str] = []
        self._start()
        if flags is not None:
            self.configure(flags)

    def _start(self) -> None:
        # The child inherits the blocked SIGINT, so Ctrl-C reaches only the parent. The parent then stops
        # its services in order.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "whowhere_services", self.name, "--supervised"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
                # PYTHONSAFEPATH keeps files in the working folder from shadowing modules. The user's
                # credentials are for services elsewhere, so the child must not inherit them.
                env=os.environ | {"PYTHONSAFEPATH": "1", credentials.VARIABLE: ""},
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        os.setpriority(os.PRIO_PROCESS, self.process.pid, os.nice(0) + self._niceness)

    def configure(self, flags: Sequence[str]) -> None:
        """Send the service its settings, as command-line flags.

        They go through a pipe, because every user of the machine can read a process's command line, and
        a gallery's URL may hold a password.
        """
        self._flags = list(flags)
        # If the process has ended already, `wait_until_ready` reports that.
        with suppress(BrokenPipeError):
            print(json.dumps([*_DEFAULT_FLAGS, *flags]), file=self.process.stdin, flush=True)

    def wait_until_ready(self) -> None:
        """Wait until the service listens, and set `address` and `metrics_address`. Raise if it fails."""
        assert self.process.stdout
        report = json.loads(self.process.stdout.readline() or "{}")
        if "listen" not in report:
            raise UnavailableError(report.get("error", f"the {self.name} service did not start"))
        self.address, self.metrics_address = (
            report["listen"].replace(_ALL_INTERFACES, _LOOPBACK),
            report["metrics"],
        )
        # A restart uses the same ports, even if the system chose them, so that callers find it again.
        self._port_flags = [f"--listen={report['listen']}", f"--metrics={report['metrics']}"]

    def keep_running(self, stopping: threading.Event) -> None:
        """Start the service again whenever it ends, until `stopping` is set."""
        flags, pause_s, started_at = [*self._flags, *self._port_flags], _FIRST_PAUSE_S, time.monotonic()
        while not stopping.wait(_POLL_S):
            if (status := self.process.poll()) is None:
                continue
            if time.monotonic() - started_at > _HEALTHY_AFTER_S:
                pause_s = _FIRST_PAUSE_S
            say(f"The {self.name} service ended with status {status}. Restarting it in {pause_s:g} s.")
            self.stop()
            if stopping.wait(pause_s):
                return
            pause_s, started_at = min(2 * pause_s, _MAX_PAUSE_S), time.monotonic()
            self._start()
            self.configure(flags)
            try:
                self.wait_until_ready()
            except UnavailableError as error:
                say(f"The {self.name} service cannot start: {error}")
            else:
                say(f"The {self.name} service is back.")

    def stop(self) -> None:
        """Stop the service, and kill it if it takes too long. A second call does nothing."""
        if self.process.stdout and self.process.stdout.closed:
            return
        try:
            self.process.communicate(timeout=_DRAIN_S + 10)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.communicate()


def _flags_by_service(overrides: Sequence[str], gallery: str | Path | None) -> dict[str, list[str]]:
    """Turn the gallery and the values of --set, such as tracker.method=minima, into each service's flags."""
    flags: dict[str, list[str]] = {name: [] for name in NAMES}
    for override in overrides:
        name, _, setting = override.partition(".")
        if name not in flags or not setting:
            given = override.partition("=")[0]
            raise InvalidInputError(
                f"--set {given} must be SERVICE.SETTING=VALUE, for one of {', '.join(NAMES)}"
            )
        key, equals, value = setting.partition("=")
        flag = f"--{key.replace('_', '-')}"
        if any(each.partition("=")[0] == flag for each in flags[name]):
            raise InvalidInputError(f"the setting {name}.{key} is given twice")
        flags[name].append(f"{flag}{equals}{value}")
    if gallery:
        flags["identity"].insert(0, f"--gallery={gallery}")
    return flags


def _fetch_missing_models(names: Collection[str]) -> None:
    for name, cause in fetch_models.prepare(names, say).items():
        say(f"The {name} service starts without its model: {cause}")


@contextmanager
def service_on_a_thread(
    name: str, gallery: str | Path | None, changes: Sequence[str] | None, *, fetches: bool
) -> Iterator[str]:
    """Run one service inside this process during the block, and yield its HOST:PORT.

    The arguments are as for `local_services`. See `serving_on_a_thread` for when this may be used.
    """
    flags = _flags_by_service(changes or (), gallery)[name]
    if fetches:
        _fetch_missing_models([name])
    with loading_code():
        from whowhere_services.runtime.launch import serving_on_a_thread
    with serving_on_a_thread(name, [*_DEFAULT_FLAGS, f"--metrics={_LOOPBACK}:0", *flags]) as address:
        yield address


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
    for_a_fleet: bool = False,
) -> Iterator[dict[str, LocalService]]:
    """Start the named services, yield them by name, and stop them after the block.

    They listen on consecutive ports from `first_port`, or on free ones if that is 0. Without a `site`,
    they listen on loopback without TLS. With one, they listen on every address, with the site's
    certificate and for its callers. `Endpoint.local` says how to call those without a site.

    `changes` are the values of --set. With `fetches`, missing models are downloaded first. If that fails,
    the service still starts, and refuses the calls that need the model. With `restarts`, a service that ends
    is started again. `for_a_fleet` lowers the priority of the work on images further.
    """
    override_flags = _flags_by_service(changes or (), gallery)
    if fetches:
        _fetch_missing_models(names)
    with ExitStack() as stack:
        # All processes start before any is configured, so that they load their code in parallel.
        # The gateway starts last, and so is stopped first.
        services, niceness = {}, _NICENESS_FOR_A_FLEET if for_a_fleet else _NICENESS
        for name in reversed(NAMES):
            if name in names:
                services[name] = LocalService(name, None, niceness.get(name, 0))
                stack.callback(services[name].stop)

        def configure(name: str, *flags: str) -> None:
            port = first_port and first_port + NAMES.index(name)
            port_flags = [
                f"--listen={_ALL_INTERFACES if site else _LOOPBACK}:{port}",
                f"--metrics={_LOOPBACK}:{port and port + _METRICS_PORT_OFFSET}",
            ]
            tls_flags = [f"--tls={site.served}", f"--callers={site.callers_file}"] if site else []
            services[name].configure([*port_flags, *tls_flags, *flags, *override_flags[name]])

        backends = [name for name in NAMES[1:] if name in names]
        for name in backends:
            configure(name)
        for name in backends:
            services[name].wait_until_ready()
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
