"""`whowhere access`: a site's certificates and callers."""

import base64
import json
import re
import secrets
from collections.abc import Collection
from pathlib import Path

from whowhere.credentials import Credentials
from whowhere.errors import InvalidInputError
from whowhere_services import NAMES
from whowhere_services.runtime.rights import Right
from whowhere_tools.operations.site_access import INNER_NAME, SiteAccess, write_site_file
from whowhere_tools.output.terminal import say

_FIRST_PORT = 7471
_ADDRESS = re.compile(r"(?P<host>[a-z0-9]([a-z0-9.-]*[a-z0-9])?)(:(?P<port>[0-9]{1,5}))?")


def init(site: SiteAccess, address: str, has_ingress: bool) -> None:
    match = _ADDRESS.fullmatch(address.lower())
    if not match or int(match["port"] or 0) > 65535:
        raise InvalidInputError(f"{address!r} must be HOST or HOST:PORT")
    host, port = match["host"], int(match["port"] or (443 if has_ingress else _FIRST_PORT))
    server_name = host if has_ingress and not host.replace(".", "").isdecimal() else INNER_NAME
    site.set_up(server_name)
    ports = {name: port if has_ingress else port + index for index, name in enumerate(NAMES)}
    site.move_to({name: f"{host}:{port}" for name, port in ports.items()}, server_name)
    say(f"{site.folder} holds a certificate that is good until {site.expiry():%Y-%m-%d}.")


def grant(site: SiteAccess, name: str, rights: Collection[Right], out: Path) -> None:
    if out.exists() and Credentials.read(out).name != name:
        raise InvalidInputError(f"{out} holds another caller's credentials")
    site.grant(name, rights, out)
    say(f"Wrote {out}. Whoever holds it can call as {name}.")


def show(site: SiteAccess) -> None:
    for caller in sorted(site.callers().values(), key=lambda caller: caller.name):
        print(f"{caller.name}\t{' '.join(right.value for right in Right if right in caller.rights)}")
    say(f"The certificate is good until {site.expiry():%Y-%m-%d}.")


def print_secrets(site: SiteAccess, for_cert_manager: bool) -> None:
    site.callers()
    if not (password := site.folder / "postgres-password").exists():
        write_site_file(password, secrets.token_urlsafe(32).encode())

    authority = site.folder / "ca.crt"
    name, stem = ("authority", site.folder / "ca") if for_cert_manager else ("tls", site.served / "tls")
    pair = {f"tls{ending}": stem.with_suffix(ending) for ending in (".crt", ".key")}
    items = [
        _secret(name, pair | {"ca.crt": authority}, "kubernetes.io/tls"),
        _secret("callers", {"callers.json": site.callers_file}),
        _secret("gateway", {"gateway.json": site.gateway_credentials}),
        _secret("postgres", {"password": password}),
    ]
    print(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}, indent=2))


def _secret(name: str, files: dict[str, Path], kind: str = "Opaque") -> dict[str, object]:
    data = {key: base64.b64encode(file.read_bytes()).decode() for key, file in files.items()}
    metadata = {"name": f"whowhere-{name}", "namespace": "whowhere"}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": kind, "data": data}
