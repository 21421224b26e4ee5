"""`whowhere up`."""

import ipaddress
import socket
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from whowhere.errors import InvalidInputError, UnavailableError
from whowhere_services import NAMES
from whowhere_services.runtime.rights import Right
from whowhere_tools.cli.terminal import say
from whowhere_tools.local import LocalService, local_services
from whowhere_tools.sites import Site
from whowhere_tools.view import serving


def _first_address() -> str:
    states = psutil.net_if_stats()
    for _, interface in socket.if_nameindex():
        for each in psutil.net_if_addrs().get(interface, ()):
            is_usable = each.family == socket.AF_INET and states[interface].isup
            if is_usable and not ipaddress.ip_address(each.address).is_loopback:
                return each.address
    raise UnavailableError("this machine is on no network; connect it, or give its address with --host")


class Lan:
    """A site for one robot and this machine, which share one credentials file."""

    def __init__(self, folder: Path, robot: str, host: str | None) -> None:
        self.site, self._robot, self._host = Site(folder), robot, host or _first_address()
        self.credentials = self.site.folder / "credentials.json"
        if self.site.has_ingress():
            raise InvalidInputError(f"{folder} is a cluster's site; give --lan another with --site")
        self.site.set_up()
        # Granted before the services start, so that they know the robot at once.
        self._keep_credentials()

    def _keep_credentials(self) -> None:
        self.site.keep(self._robot, set(Right) - {Right.SERVICE}, self.credentials)

    def publish(self, services: Mapping[str, LocalService]) -> None:
        ports = {name: service.address.rpartition(":")[2] for name, service in services.items()}
        self.site.move_to({name: f"{self._host}:{port}" for name, port in ports.items()})
        self._keep_credentials()
        say(f"Copy {self.credentials} to the robot {self._robot!r}. It finds this machine at {self._host}.")


def up(gallery: str | None, port: int, changes: Sequence[str] | None, lan: Lan | None) -> None:
    with (
        local_services(NAMES, gallery, port, changes, lan.site if lan else None) as services,
        suppress(KeyboardInterrupt),
        ExitStack() as stack,
    ):
        if lan:
            lan.publish(services)
        for name in NAMES:
            if service := services.get(name):
                print(
                    f"{name:9}{service.address}  metrics http://{service.metrics_address}/metrics", flush=True
                )
        if "identity" in services:
            addresses = services["gateway"].address, services["identity"].address
            page = stack.enter_context(serving(*addresses, credentials=lan.credentials if lan else None))
            print(f"{'view':9}{page}", flush=True)
        say("Running. Ctrl-C stops all four.")
        while not (
            ended := [name for name, service in services.items() if service.process.poll() is not None]
        ):
            time.sleep(0.2)
        raise UnavailableError(f"the {ended[0]} service ended")
