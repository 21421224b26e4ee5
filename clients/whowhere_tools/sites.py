"""A site's folder: its certificate authority, the services' certificate, and who may call them."""

import fcntl
import json
import os
import secrets
import tempfile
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
from whowhere_tools import certificates

INNER_NAME = "whowhere"
"""Every site's certificate holds this name, so it stays good when the services' addresses change."""
_DATABASE_NAME = "postgres"
GATEWAY = "gateway"
_INSIDE: dict[str, Any] = {"server_name": INNER_NAME, "addresses": {}}


def write_private(path: Path, data: bytes) -> None:
    """Whole or not at all, and for the owner's eyes only."""
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    Path(file.name).replace(path)


class Site:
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
                write_private(path, data)
        key, certificate = (path.read_bytes() for path in authority)
        issued = certificates.issue(key, certificate, {INNER_NAME, _DATABASE_NAME, server_name})
        for name, data in zip(("tls.key", "tls.crt"), issued, strict=True):
            write_private(self.served / name, data)
        if not self.callers_file.exists():
            write_private(self.callers_file, b"{}")
        self.keep(GATEWAY, [Right.SERVICE], self.gateway_credentials)

    def move_to(self, addresses: Mapping[str, str], server_name: str = INNER_NAME) -> None:
        """Say where credentials that are written from now on send their holders."""
        write_private(self._places, _as_json({"server_name": server_name, "addresses": addresses}))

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

    def keep(self, name: str, rights: Collection[Right], file: Path) -> None:
        """As `grant`, but credentials that are there and good keep their token and their rights."""
        token = Credentials.read(file).token if file.exists() else ""
        caller = self.callers().get(digest(token))
        if caller and caller.name == name:
            self._write_credentials(name, token, caller.rights, file)
        else:
            self.grant(name, rights, file)

    def revoke(self, name: str) -> None:
        name = checked_name(name, "the caller's name")
        if name not in (caller.name for caller in self.callers().values()):
            raise InvalidInputError(f"{self.folder} has no caller named {name!r}")
        with self._changing(without=name):
            pass

    @contextmanager
    def _changing(self, without: str) -> Iterator[Callers]:
        self.callers()
        with (self.folder / "ca.crt").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            callers = {key: caller for key, caller in self.callers().items() if caller.name != without}
            yield callers
            write_private(self.callers_file, CALLERS.dump_json(callers, indent=2))

    def _write_credentials(self, name: str, token: str, rights: Collection[Right], file: Path) -> None:
        places = _INSIDE if Right.SERVICE in rights else self._place()
        authority = (self.folder / "ca.crt").read_text()
        write_private(file, _as_json({"name": name, "token": token, **places, "authority": authority}))


def _as_json(content: object) -> bytes:
    return f"{json.dumps(content, indent=2)}\n".encode()
