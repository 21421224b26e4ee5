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
from whowhere_tools.cli.terminal import say
from whowhere_tools.sites import INNER_NAME, Site, write_private

_ADDRESS = re.compile(r"(?P<host>[a-z0-9]([a-z0-9.-]*[a-z0-9])?)(:(?P<port>[0-9]{1,5}))?")


def init(site: Site, address: str) -> None:
    match = _ADDRESS.fullmatch(address.lower())
    if not match or int(match["port"] or 0) > 65535:
        raise InvalidInputError(f"{address!r} must be HOST or HOST:PORT")
    host = match["host"]
    server_name = INNER_NAME if host.replace(".", "").isdecimal() else host
    site.set_up(server_name)
    site.move_to(dict.fromkeys(NAMES, f"{host}:{match['port'] or 443}"), server_name)
    say(f"{site.folder} holds a certificate that is good until {site.expiry():%Y-%m-%d}.")


def grant(site: Site, name: str, rights: Collection[Right], out: Path) -> None:
    if out.exists() and Credentials.read(out).name != name:
        raise InvalidInputError(f"{out} holds another caller's credentials")
    site.grant(name, rights, out)
    say(f"Wrote {out}. Whoever holds it can call as {name}.")


def show(site: Site) -> None:
    for caller in sorted(site.callers().values(), key=lambda caller: caller.name):
        print(f"{caller.name}\t{' '.join(right.value for right in Right if right in caller.rights)}")
    say(f"The certificate is good until {site.expiry():%Y-%m-%d}.")


def print_secrets(site: Site, for_cert_manager: bool) -> None:
    site.callers()
    if not (password := site.folder / "database-password").exists():
        write_private(password, secrets.token_urlsafe(32).encode())

    def secret(name: str, kind: str, files: dict[str, str]) -> dict[str, object]:
        data = {
            key: base64.b64encode((site.folder / file).read_bytes()).decode() for key, file in files.items()
        }
        metadata = {"name": name, "namespace": "whowhere"}
        return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": kind, "data": data}

    name, stem = ("whowhere-authority", "ca") if for_cert_manager else ("whowhere-tls", "tls")
    items = [
        secret(
            name,
            "kubernetes.io/tls",
            {"tls.crt": f"{stem}.crt", "tls.key": f"{stem}.key", "ca.crt": "ca.crt"},
        ),
        secret("whowhere-callers", "Opaque", {"callers.json": site.callers_file.name}),
        secret("whowhere-gateway", "Opaque", {"gateway.json": site.gateway_credentials.name}),
        secret("whowhere-database", "Opaque", {"password": password.name}),
    ]
    print(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}, indent=2))
