"""The one file that lets a program reach services that use TLS."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import grpc

from whowhere.errors import InvalidInputError

VARIABLE = "WHOWHERE_CREDENTIALS"
CredentialsFile = str | os.PathLike[str] | None
"""A path. None means the file that $WHOWHERE_CREDENTIALS names, if it names one."""


@dataclass(frozen=True)
class Credentials:
    path: Path
    name: str
    """Who the services take the holder for. It is the one robot that the holder may stream as."""
    token: str = field(repr=False)
    authority: str = field(repr=False)
    """The certificates, as PEM, of those who may sign the services' certificate."""
    server_name: str
    """The name that the services' certificate must hold, whatever their address is."""
    addresses: dict[str, str]

    @classmethod
    def read(cls, path: Path) -> Credentials:
        try:
            credentials = cls(path, **json.loads(path.read_bytes()))
            texts = [credentials.name, credentials.authority, *credentials.addresses.values()]
            if not all(isinstance(text, str) for text in texts):
                raise TypeError
            # gRPC takes these two as headers, and would fail each call with no word of the cause.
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
        file = file or os.environ.get(VARIABLE)
        return cls.read(Path(file).expanduser().absolute()) if file else None

    def for_grpc(self) -> grpc.ChannelCredentials:
        token = self.token

        def sign(_: grpc.AuthMetadataContext, send: grpc.AuthMetadataPluginCallback) -> None:
            nonlocal token
            # Read for each call, so that a new token needs no restart.
            with suppress(InvalidInputError):
                token = self.read(self.path).token
            send((("authorization", f"Bearer {token}"),), None)

        trust = grpc.ssl_channel_credentials(self.authority.encode())
        signing = grpc.metadata_call_credentials(sign)  # type: ignore[arg-type]
        return grpc.composite_channel_credentials(trust, signing)


def own_name(otherwise: str) -> str:
    """The name for a robot whose user gave it none."""
    credentials = Credentials.find()
    return credentials.name if credentials else otherwise
