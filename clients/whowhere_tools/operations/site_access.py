"""A site's folder: its certificate authority, the services' certificate, and who may call them."""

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
_INSIDE: dict[str, Any] = {"server_name": INNER_NAME, "addresses": {}}


# The names in a site's folder are fixed, and no user chooses them.
_SITE_FILE = FileKind("a file of the site", lambda _: True)
_CREDENTIALS = FileKind("a credentials file", lambda path: bool(Credentials.read(path)))


def write_site_file(path: Path, data: bytes) -> None:
    OutputFile(path, _SITE_FILE).write(data)


class SiteAccess:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        # All that the services need, and so not the authority's key.
        self.served = self.folder / "services"
        self.callers_file = self.served / "callers.json"
        self.gateway_credentials = self.served / "gateway.json"
        self._places = self.folder / "site.json"

    def set_up(self, server_name: str = INNER_NAME) -> None:
        """Make what is missing, and a new certificate for the services. Credentials stay good."""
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
        """Say where credentials that are written from now on send their holders."""
        write_site_file(self._places, _as_json({"server_name": server_name, "addresses": addresses}))

    def has_ingress(self) -> bool:
        """Whether all services are reached at one address."""
        return len(set(self._place()["addresses"].values())) == 1

    def _place(self) -> dict[str, Any]:
        return json.loads(self._places.read_bytes()) if self._places.exists() else _INSIDE

    def expiry(self) -> datetime:
        return certificates.expiry((self.served / "tls.crt").read_bytes())

    def callers(self) -> Callers:
        if not self.callers_file.exists():
            raise InvalidInputError(f"{self.folder} is no site; `whowhere access init` makes one")
        return read_callers(self.callers_file)

    def grant(self, name: str, rights: Collection[Right], file: Path) -> None:
        """Write new credentials. The name's earlier ones stop working."""
        name = checked_name(name, "the caller's name")
        if name == LOCAL.name or (name == GATEWAY and file.absolute() != self.gateway_credentials):
            raise InvalidInputError(f"the name {name!r} is whowhere's own; choose another")
        token = secrets.token_urlsafe(32)
        with self._changing(without=name) as callers:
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
        """Take all other rights from a caller. Its credentials stay good."""
        with self._changing() as callers:
            for key, caller in callers.items():
                if caller.name == name:
                    callers[key] = Caller(name, caller.rights.intersection(rights))

    def revoke(self, name: str) -> None:
        name = checked_name(name, "the caller's name")
        if self.rights_of(name) is None:
            raise InvalidInputError(f"{self.folder} has no caller named {name!r}")
        with self._changing(without=name):
            pass

    @contextmanager
    def _changing(self, without: str = "") -> Iterator[Callers]:
        self.callers()
        with (self.folder / "ca.crt").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            callers = {key: caller for key, caller in self.callers().items() if caller.name != without}
            yield callers
            write_site_file(self.callers_file, CALLERS.dump_json(callers, indent=2))

    def _write_credentials(self, name: str, token: str, rights: Collection[Right], file: Path) -> None:
        places = _INSIDE if Right.SERVICE in rights else self._place()
        authority = (self.folder / "ca.crt").read_text()
        content = {"name": name, "token": token, **places, "authority": authority}
        OutputFile(file, _CREDENTIALS).write(_as_json(content))


def _as_json(content: object) -> bytes:
    return f"{json.dumps(content, indent=2)}\n".encode()
