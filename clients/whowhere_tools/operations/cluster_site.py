"""Prepares a site whose services run on Kubernetes: their addresses, and the site's files as Secrets."""

import base64
import re
import secrets
from pathlib import Path

from whowhere.errors import InvalidInputError
from whowhere_services import NAMES
from whowhere_tools.operations.site_access import INNER_NAME, SiteAccess, write_site_file

_INGRESS_PORT = 443
_GATEWAY_PORT = 7471
_ADDRESS = re.compile(r"(?P<host>[a-z0-9]([a-z0-9.-]*[a-z0-9])?)(:(?P<port>[0-9]{1,5}))?")


def set_up_cluster_site(site: SiteAccess, address: str, *, has_ingress: bool) -> None:
    """Create the site or renew its certificate, for services that are reached at HOST or HOST:PORT.

    Behind an ingress, all services share one port. Otherwise they use consecutive ports.
    """
    match = _ADDRESS.fullmatch(address.lower())
    if not match or int(match["port"] or 0) > 65535:
        raise InvalidInputError(f"{address!r} must be HOST or HOST:PORT")
    host = match["host"]
    first_port = int(match["port"] or (_INGRESS_PORT if has_ingress else _GATEWAY_PORT))
    is_ip_address = host.replace(".", "").isdecimal()
    server_name = host if has_ingress and not is_ip_address else INNER_NAME
    site.set_up(server_name)
    ports = {name: first_port if has_ingress else first_port + index for index, name in enumerate(NAMES)}
    site.move_to({name: f"{host}:{port}" for name, port in ports.items()}, server_name)


def kubernetes_secrets(site: SiteAccess, *, for_cert_manager: bool) -> dict[str, object]:
    """Return the site's files as a Kubernetes List of Secrets. The first call makes PostgreSQL's password.

    cert-manager issues the services' certificate itself, so it gets the authority's key in its place.
    """
    # This raises an error if the folder is not a site.
    site.callers()
    password = site.folder / "postgres-password"
    if not password.exists():
        write_site_file(password, secrets.token_urlsafe(32).encode())

    name, stem = ("authority", site.folder / "ca") if for_cert_manager else ("tls", site.served / "tls")
    key_pair = {f"tls{suffix}": stem.with_suffix(suffix) for suffix in (".crt", ".key")}
    items = [
        _secret(name, key_pair | {"ca.crt": site.folder / "ca.crt"}, "kubernetes.io/tls"),
        _secret("callers", {"callers.json": site.callers_file}),
        _secret("gateway", {"gateway.json": site.gateway_credentials}),
        _secret("postgres", {"password": password}),
    ]
    return {"apiVersion": "v1", "kind": "List", "items": items}


def _secret(name: str, files: dict[str, Path], kind: str = "Opaque") -> dict[str, object]:
    data = {key: base64.b64encode(file.read_bytes()).decode() for key, file in files.items()}
    metadata = {"name": f"whowhere-{name}", "namespace": "whowhere"}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": kind, "data": data}
