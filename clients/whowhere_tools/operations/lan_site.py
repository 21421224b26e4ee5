"""Prepares the site of `whowhere up --lan`, where one machine serves a robot on the local network."""

import ipaddress
import socket
from collections.abc import Collection, Mapping
from pathlib import Path

import psutil

from whowhere.credentials import Credentials
from whowhere.errors import InvalidInputError, UnavailableError
from whowhere.limits import checked_name
from whowhere_services.runtime.rights import Right
from whowhere_tools.operations.local_services import LocalService
from whowhere_tools.operations.site_access import SiteAccess
from whowhere_tools.output.terminal import say

_OPERATOR = "operator"
_ROBOT_RIGHTS = frozenset({Right.STREAM, Right.CONFIRM})
_OPERATOR_RIGHTS = frozenset(Right) - {Right.SERVICE}


def _first_address() -> str:
    """Return this machine's first IPv4 address that is up and is not loopback."""
    states = psutil.net_if_stats()
    for _, interface in socket.if_nameindex():
        for each in psutil.net_if_addrs().get(interface, ()):
            is_usable = each.family == socket.AF_INET and states[interface].isup
            if is_usable and not ipaddress.ip_address(each.address).is_loopback:
                return each.address
    raise UnavailableError("this machine is on no network; connect it, or give its address with --host")


class LanSite:
    """Keeps a site with two credentials files: one for a robot, and one for its operator."""

    def __init__(self, folder: Path, robot: str, host: str | None) -> None:
        self.site, self._host = SiteAccess(folder), host or _first_address()
        self._robot = checked_name(robot, "the robot's name")
        self._robot_file = self.site.folder / "credentials.json"
        self.operator_file = self.site.folder / "operator.json"
        if self.site.has_ingress():
            raise InvalidInputError(f"{folder} is a cluster's site; give --lan another with --site")
        if self._robot == _OPERATOR:
            raise InvalidInputError(f"the name {_OPERATOR!r} is whowhere's own; choose another")
        self.site.set_up()
        self._upgrade_shared_credentials()
        # These are granted before the services start, so that the services know them at once.
        self._grant_once(self._robot, _ROBOT_RIGHTS, self._robot_file)
        self._grant_once(_OPERATOR, _OPERATOR_RIGHTS, self.operator_file)

    def _upgrade_shared_credentials(self) -> None:
        """Narrow the robot's rights in an older site, where it shared one file with the operator."""
        if self.operator_file.exists() or self.site.rights_of(_OPERATOR) or not self._robot_file.exists():
            return
        name = Credentials.read(self._robot_file).name
        if self.site.refresh(name, self._robot_file) and self.site.rights_of(name) == _OPERATOR_RIGHTS:
            self.site.narrow(name, _ROBOT_RIGHTS)
            say(f"The robot {name!r} may now only stream and confirm. The operator has a file of their own.")

    def _grant_once(self, name: str, rights: Collection[Right], file: Path) -> None:
        """Grant rights only to a new caller, so that a restart undoes no `access grant` or `revoke`."""
        was_granted = file.exists() and Credentials.read(file).name == name
        if not was_granted and self.site.rights_of(name) is None:
            self.site.grant(name, rights, file)

    def publish(self, services: Mapping[str, LocalService]) -> None:
        """Write the services' addresses into both files, and tell the user what to do with each."""
        ports = {name: service.address.rpartition(":")[2] for name, service in services.items()}
        self.site.move_to({name: f"{self._host}:{port}" for name, port in ports.items()})
        to_robot = f"Copy {self._robot_file} to the robot {self._robot!r}."
        self._publish(self._robot, self._robot_file, f"{to_robot} It finds this machine at {self._host}.")
        to_operator = f"Keep {self.operator_file} here. It can read, change and export the gallery."
        self._publish(_OPERATOR, self.operator_file, to_operator)

    def _publish(self, name: str, file: Path, advice: str) -> None:
        if self.site.refresh(name, file):
            say(advice)
        else:
            state = (
                "keeps the credentials that it was last granted"
                if self.site.rights_of(name)
                else "is revoked"
            )
            say(f"{name!r} {state}, so {file} does not work. `whowhere access grant` writes a new file.")
