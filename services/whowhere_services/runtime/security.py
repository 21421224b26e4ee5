"""A service's certificate and its list of callers. Both are read again as their files change."""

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
"""By the digest of their token."""

CALLERS = pydantic.TypeAdapter(Callers)
_PERIOD_S = 1.0

_log = structlog.get_logger()


class _FromFiles(Generic[Value]):
    def __init__(self, read: Callable[..., Value], *files: Path) -> None:
        self._read, self._files = read, files
        self._seen = self._versions()
        self.value = read(*files)

    def _versions(self) -> list[bytes | None]:
        return [file.read_bytes() if file.exists() else None for file in self._files]

    def refresh(self) -> None:
        """Files that are half written, or wrong, leave the last good value in force."""
        try:
            if self._seen != (versions := self._versions()):
                self._seen = versions
                self.value = self._read(*self._files)
                _log.info("read again", file=str(self._files[0]))
        except (InvalidInputError, OSError) as error:
            _log.error("kept the old", cause=str(error))


def read_callers(file: Path) -> Callers:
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
        # gRPC checks them only at a handshake.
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
    def __init__(self, tls: Path, callers: Path) -> None:
        self._certificate = _FromFiles(_read_certificate, tls / "tls.crt", tls / "tls.key")
        self._callers = _FromFiles(read_callers, callers)

    @classmethod
    def of(cls, settings: ServiceSettings) -> "Security | None":
        """None only on loopback."""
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
        return self._callers.value.get(digest)

    def tls(self) -> grpc.ServerCredentials:
        given = self._certificate.value

        def renewed() -> grpc.ServerCertificateConfiguration | None:
            nonlocal given
            before, given = given, self._certificate.value
            return None if given is before else given

        return grpc.dynamic_ssl_server_credentials(given, renewed)  # type: ignore[arg-type]

    async def keep_fresh(self) -> None:
        while True:
            await asyncio.sleep(_PERIOD_S)
            self._certificate.refresh()
            self._callers.refresh()
