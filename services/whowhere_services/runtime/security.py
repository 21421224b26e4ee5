"""Loads a service's TLS certificate and its list of callers, and reloads them when their files change."""

import asyncio
import ipaddress
import socket
import ssl
from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

import grpc
import pydantic
import structlog

from whowhere.errors import InvalidInputError
from whowhere.limits import checked_name
from whowhere_services.runtime.rights import Caller
from whowhere_services.runtime.settings import ServiceSettings, split_address

Value = TypeVar("Value")
Callers = dict[str, Caller]
"""This maps the digest of each token to its caller."""

CALLERS = pydantic.TypeAdapter(Callers)
# The files are checked at this period, in seconds. A revoked token may work for that long.
_RELOAD_PERIOD_S = 1.0

_log = structlog.get_logger()


class _ReloadedValue(Generic[Value]):
    """Holds a value that is read from files, and reads it again when their content changes."""

    def __init__(self, read: Callable[..., Value], *files: Path) -> None:
        self._read, self._files = read, files
        self._last_contents = self._read_contents()
        self.value = read(*files)

    def _read_contents(self) -> list[bytes | None]:
        return [file.read_bytes() if file.exists() else None for file in self._files]

    def refresh(self) -> None:
        """Read the files again if they changed. If they are half written or wrong, keep the old value."""
        try:
            if self._last_contents != (contents := self._read_contents()):
                self._last_contents = contents
                self.value = self._read(*self._files)
                _log.info("reloaded a changed file", file=str(self._files[0]))
        except (InvalidInputError, OSError) as error:
            _log.error("a changed file cannot be used, so the old content stays in force", cause=str(error))


def read_callers(file: Path) -> Callers:
    """Read a callers.json file."""
    try:
        callers = CALLERS.validate_json(file.read_bytes())
    except pydantic.ValidationError as error:
        raise InvalidInputError(f"{file} is not a list of callers: {error.errors()[0]['msg']}") from None
    # Names are compared in their checked form, which a name in an older file may not have.
    return {
        key: Caller(checked_name(each.name, f"a name in {file}"), each.rights)
        for key, each in callers.items()
    }


def _read_certificate(certificate: Path, key: Path) -> grpc.ServerCertificateConfiguration:
    pair = key.read_bytes(), certificate.read_bytes()
    try:
        # Check now that the two belong together. gRPC would notice only at a handshake.
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password="")
    except ssl.SSLError:
        raise InvalidInputError(f"{certificate} and {key} are not a certificate and its key") from None
    return grpc.ssl_server_certificate_configuration([pair])


def _is_loopback(host: str) -> bool:
    try:
        found = socket.getaddrinfo(host.strip("[]"), None)
    except (OSError, UnicodeError):
        return False
    return all(ipaddress.ip_address(address[0]).is_loopback for *_, address in found)


class Security:
    """Holds the current certificate and callers of a service that runs with TLS."""

    def __init__(self, tls: Path, callers: Path) -> None:
        self._certificate = _ReloadedValue(_read_certificate, tls / "tls.crt", tls / "tls.key")
        self._callers = _ReloadedValue(read_callers, callers)

    @classmethod
    def of(cls, settings: ServiceSettings) -> "Security | None":
        """Return the security that the settings ask for, or None for a service on loopback without TLS.

        Any other address without TLS is refused.
        """
        if settings.tls and settings.callers:
            return cls(settings.tls, settings.callers)
        if settings.tls or settings.callers:
            raise InvalidInputError("--tls and --callers go together")
        if not _is_loopback(split_address(settings.listen)[0]):
            raise InvalidInputError(
                f"{settings.listen} is not on loopback, so it needs --tls and --callers; "
                "`whowhere up --lan` or `whowhere access init` makes them"
            )
        return None

    def caller(self, digest: str) -> Caller | None:
        """Return the caller whose token has this digest, or None if there is none."""
        return self._callers.value.get(digest)

    def tls(self) -> grpc.ServerCredentials:
        """Return gRPC credentials that present the newest certificate at each handshake."""
        given = self._certificate.value

        def renewed() -> grpc.ServerCertificateConfiguration | None:
            nonlocal given
            before, given = given, self._certificate.value
            return None if given is before else given

        return grpc.dynamic_ssl_server_credentials(given, renewed)  # type: ignore[arg-type]

    async def keep_fresh(self) -> None:
        """Reload the certificate and the callers whenever their files change. This never returns."""
        while True:
            await asyncio.sleep(_RELOAD_PERIOD_S)
            self._certificate.refresh()
            self._callers.refresh()
