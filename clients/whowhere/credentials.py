"""Reads the credentials file, which holds all that a program needs to call services that use TLS."""

from __future__ import annotations

import enum
import json
import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Final

import grpc

from whowhere.errors import InvalidInputError

VARIABLE = "WHOWHERE_CREDENTIALS"
"""The environment variable that names the default credentials file."""


class NoCredentials(enum.Enum):
    """The type of `NO_CREDENTIALS`."""

    NO_CREDENTIALS = enum.auto()


NO_CREDENTIALS: Final = NoCredentials.NO_CREDENTIALS
"""Give this as a client's `credentials` to connect without TLS and a token, even if the variable is set."""

CredentialsFile = str | os.PathLike[str] | NoCredentials | None
"""A file's path, or `NO_CREDENTIALS`. None means the file that $WHOWHERE_CREDENTIALS names, if any."""


@dataclass(frozen=True)
class Credentials:
    """Holds the content of a credentials file, and the path that it was read from."""

    path: Path
    name: str
    """The caller's name, as the services know it. The holder may stream only as the robot of this name."""
    token: str = field(repr=False)
    """The secret that proves the caller's name. It is sent with each call."""
    authority: str = field(repr=False)
    """The certificates, in PEM format, of the authorities that may sign the services' certificate."""
    server_name: str
    """The name that the services' certificate must hold, whatever their address is."""
    addresses: dict[str, str]
    """The HOST:PORT of each service, by the service's name."""

    @classmethod
    def read(cls, path: Path) -> Credentials:
        """Read a credentials file. Raise InvalidInputError if it is missing or malformed."""
        try:
            credentials = cls(path, **json.loads(path.read_bytes()))
            texts = [credentials.name, credentials.authority, *credentials.addresses.values()]
            if not all(isinstance(text, str) for text in texts):
                raise TypeError
            # gRPC sends these two as headers. With other characters, each call would fail without a cause.
            if not all(
                text.isascii() and text.isprintable() for text in (credentials.token, credentials.server_name)
            ):
                raise ValueError
        except OSError as error:
            raise InvalidInputError(f"cannot read the credentials {path}: {error.strerror}") from None
        except (ValueError, TypeError, AttributeError):
            raise InvalidInputError(
                f"{path} is not a credentials file; `whowhere up --lan` or `whowhere access grant` makes one"
            ) from None
        return credentials

    @classmethod
    def find(cls, file: CredentialsFile = None) -> Credentials | None:
        """Return the credentials that a client's `credentials` argument selects, or None for none."""
        if file is NO_CREDENTIALS:
            return None
        file = file or os.environ.get(VARIABLE)
        return cls.read(Path(file).expanduser().absolute()) if file else None

    def for_grpc(self) -> grpc.ChannelCredentials:
        """Return gRPC channel credentials that trust the authority and add the token to each call."""
        token = self.token

        def add_token(_: grpc.AuthMetadataContext, send: grpc.AuthMetadataPluginCallback) -> None:
            nonlocal token
            # The file is read again for each call, so that a new token needs no restart.
            with suppress(InvalidInputError):
                token = self.read(self.path).token
            send((("authorization", f"Bearer {token}"),), None)

        tls = grpc.ssl_channel_credentials(self.authority.encode())
        bearer_token = grpc.metadata_call_credentials(add_token)  # type: ignore[arg-type]
        return grpc.composite_channel_credentials(tls, bearer_token)


def own_name(otherwise: str, file: CredentialsFile = None) -> str:
    """Return the default name of a robot: the name in its credentials, or `otherwise` if it has none."""
    credentials = Credentials.find(file)
    return credentials.name if credentials else otherwise
