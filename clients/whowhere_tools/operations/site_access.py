"""Manages a site's folder: its certificate authority, the services' certificate, and who may call."""

import fcntl
import json
import secrets
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

from whowhere.credentials import Credentials
from whowhere.errors import InvalidInputError
from whowhere.limits import checked_name
from whowhere_services.runtime.rights import LOCAL, Caller, Right, digest
from whowhere_services.runtime.security import CALLERS, Callers, read_callers
from whowhere_tools.operations import certificates
from whowhere_tools.output.files import FileKind, OutputFile

INNER_NAME = "whowhere"
"""Every site's certificate holds this name, so it stays good when the services' addresses change."""
_DATABASE_NAME = "postgres"
GATEWAY = "gateway"
"""The caller's name under which the gateway calls the other services."""
# The gateway gets its addresses from its settings, so its credentials hold none.
_NO_ADDRESSES: dict[str, Any] = {"server_name": INNER_NAME, "addresses": {}}


# The files in a site's folder have fixed names that no user chooses, so each may always be replaced.
_SITE_FILE = FileKind("a file of the site", lambda _: True)
_CREDENTIALS = FileKind("a credentials file", lambda path: bool(Credentials.read(path)))


def write_site_file(path: Path, data: bytes) -> None:
    """Write a file in a site's folder, privately and atomically."""
    OutputFile(path, _SITE_FILE).write(data)


class SiteAccess:
    """Reads and changes the folder of one site, which is one installation of the services.

    docs/reference/security.md describes the files. Running services notice each change by themselves.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        # This subfolder holds all that the services need. The authority's key is kept out of it.
        self.served = self.folder / "services"
        self.callers_file = self.served / "callers.json"
        self.gateway_credentials = self.served / "gateway.json"
        self._addresses_file = self.folder / "site.json"

    def set_up(self, server_name: str = INNER_NAME) -> None:
        """Create whatever is missing, and issue a new server certificate. Credentials stay valid."""
        for folder in (self.folder, self.served):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        authority = self.folder / "ca.key", self.folder / "ca.crt"
        if not authority[1].exists():
            for path, data in zip(authority, certificates.new_authority(), strict=True):
                write_site_file(path, data)
        key, certificate = (path.read_bytes() for path in authority)
        issued = certificates.issue(key, certificate, {INNER_NAME, _DATABASE_NAME, server_name})
        for name, data in zip(("tls.key", "tls.crt"), issued, strict=True):
            write_site_file(self.served / name, data)
        if not self.callers_file.exists():
            write_site_file(self.callers_file, b"{}")
        if not self.refresh(GATEWAY, self.gateway_credentials):
            self.grant(GATEWAY, [Right.SERVICE], self.gateway_credentials)

    def move_to(self, addresses: Mapping[str, str], server_name: str = INNER_NAME) -> None:
        """Store the services' addresses, for the credentials files that are written from now on."""
        write_site_file(self._addresses_file, _as_json({"server_name": server_name, "addresses": addresses}))

    def has_ingress(self) -> bool:
        """Say whether all services are reached at one address."""
        return len(set(self._read_addresses()["addresses"].values())) == 1

    def _read_addresses(self) -> dict[str, Any]:
        return (
            json.loads(self._addresses_file.read_bytes()) if self._addresses_file.exists() else _NO_ADDRESSES
        )

    def expiry(self) -> datetime:
        """Return the time, in UTC, at which the services' certificate expires."""
        return certificates.expiry((self.served / "tls.crt").read_bytes())

    def callers(self) -> Callers:
        """Return the callers, keyed by their token's hash. Raise an error if the folder is not a site."""
        if not self.callers_file.exists():
            raise InvalidInputError(f"{self.folder} is no site; `whowhere access init` makes one")
        return read_callers(self.callers_file)

    def grant(self, name: str, rights: Collection[Right], file: Path) -> None:
        """Write a credentials file with a new token. The caller's earlier token stops working."""
        name = checked_name(name, "the caller's name")
        if name == LOCAL.name or (name == GATEWAY and file.absolute() != self.gateway_credentials):
            raise InvalidInputError(f"the name {name!r} is whowhere's own; choose another")
        token = secrets.token_urlsafe(32)
        with self._editing_callers(without=name) as callers:
            callers[digest(token)] = Caller(name, frozenset(rights))
            self._write_credentials(name, token, rights, file)

    def rights_of(self, name: str) -> frozenset[Right] | None:
        """Return a caller's rights, or None if there is no such caller."""
        name = checked_name(name, "the caller's name")
        return next((each.rights for each in self.callers().values() if each.name == name), None)

    def refresh(self, name: str, file: Path) -> bool:
        """If the file holds this caller's present token, update its addresses and return True."""
        token = Credentials.read(file).token if file.exists() else ""
        caller = self.callers().get(digest(token))
        if not caller or caller.name != checked_name(name, "the caller's name"):
            return False
        self._write_credentials(caller.name, token, caller.rights, file)
        return True

    def narrow(self, name: str, rights: Collection[Right]) -> None:
        """Take from a caller every right that is not in `rights`. The caller's token stays valid."""
        with self._editing_callers() as callers:
            for key, caller in callers.items():
                if caller.name == name:
                    callers[key] = Caller(name, caller.rights.intersection(rights))

    def revoke(self, name: str) -> None:
        """Remove a caller, so that its token stops working."""
        name = checked_name(name, "the caller's name")
        if self.rights_of(name) is None:
            raise InvalidInputError(f"{self.folder} has no caller named {name!r}")
        with self._editing_callers(without=name):
            pass

    @contextmanager
    def _editing_callers(self, without: str = "") -> Iterator[Callers]:
        """Yield the callers, except the one named `without`, and save them after the block.

        A file lock keeps two commands from overwriting each other's change.
        """
        # This raises an error if the folder is not a site.
        self.callers()
        with (self.folder / "ca.crt").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            callers = {key: caller for key, caller in self.callers().items() if caller.name != without}
            yield callers
            write_site_file(self.callers_file, CALLERS.dump_json(callers, indent=2))

    def _write_credentials(self, name: str, token: str, rights: Collection[Right], file: Path) -> None:
        addresses = _NO_ADDRESSES if Right.SERVICE in rights else self._read_addresses()
        authority = (self.folder / "ca.crt").read_text()
        content = {"name": name, "token": token, **addresses, "authority": authority}
        OutputFile(file, _CREDENTIALS).write(_as_json(content))


def _as_json(content: object) -> bytes:
    return f"{json.dumps(content, indent=2)}\n".encode()
