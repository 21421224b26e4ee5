"""Connects a command to a service: either a running one, or one that is started for the command."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from whowhere.credentials import NO_CREDENTIALS, CredentialsFile
from whowhere.errors import InvalidInputError
from whowhere.transport import AnyClient
from whowhere_tools.operations.local_services import LocalService, local_services, service_on_a_thread

Location = TypeVar("Location", bound=str | Path | None)


@dataclass(frozen=True)
class Endpoint:
    """Says where a service is, and which credentials to call it with."""

    address: str
    credentials: CredentialsFile

    @classmethod
    def given(cls, address: str | None, credentials: CredentialsFile) -> "Endpoint | None":
        """Return the running service that the user named, or None if they gave no address."""
        return cls(address, credentials) if address else None

    @classmethod
    def local(cls, service: LocalService) -> "Endpoint":
        """Return the endpoint of a service that this process started without TLS.

        The user's credentials are meant for services elsewhere, so this one is never sent a token.
        """
        return cls(service.address, NO_CREDENTIALS)

    def open(self, client_type: type[AnyClient]) -> AnyClient:
        """Return a new client of the service. The caller closes it."""
        return client_type(self.address, credentials=self.credentials)


@contextmanager
def endpoint_of(
    name: str,
    running: Endpoint | None,
    *,
    gallery: str | Path | None = None,
    needs: Collection[str] = (),
    overrides: Sequence[str] | None = None,
    fetches: bool = True,
    on_a_thread: bool = False,
) -> Iterator[Endpoint]:
    """Yield `running` if it is given. Otherwise start the service `name`, and stop it after the block.

    `needs` names further services to start with it. `overrides` are the values of `--set`.
    `gallery` and `fetches` are as for `local_services`. A command that needs no other service, and has no
    asyncio client, starts sooner with `on_a_thread`.
    """
    if running and gallery:
        raise InvalidInputError(
            f"--gallery and --{name} exclude each other: a running service has its own gallery"
        )
    if running and overrides:
        raise InvalidInputError(
            f"--set and --{name} exclude each other: a running service has its own settings"
        )
    if running:
        yield running
    elif on_a_thread:
        with service_on_a_thread(name, gallery, overrides, fetches=fetches) as address:
            yield Endpoint(address, NO_CREDENTIALS)
    else:
        with local_services([name, *needs], gallery, changes=overrides, fetches=fetches) as services:
            yield Endpoint.local(services[name])


@contextmanager
def connect(
    client_type: type[AnyClient],
    running: Endpoint | None,
    *,
    gallery: str | Path | None = None,
    needs: Collection[str] = (),
    overrides: Sequence[str] | None = None,
    fetches: bool = True,
    on_a_thread: bool = False,
) -> Iterator[AnyClient]:
    """Yield a client of the service that `endpoint_of` finds or starts with these arguments."""
    service = endpoint_of(
        client_type.service,
        running,
        gallery=gallery,
        needs=needs,
        overrides=overrides,
        fetches=fetches,
        on_a_thread=on_a_thread,
    )
    with service as endpoint, endpoint.open(client_type) as client:
        yield client


def is_missing_file(gallery: str | Path) -> bool:
    """Say whether a gallery is a file's path, and not a URL, and the file does not exist."""
    return ":/" not in str(gallery) and not Path(gallery).exists()


def existing_gallery(gallery: Location) -> Location:
    """Return `gallery` unchanged, but raise an error if it is a file's path and the file does not exist."""
    if gallery and is_missing_file(str(gallery)):
        raise InvalidInputError(f"the gallery {gallery} does not exist; `whowhere enroll` makes one")
    return gallery
