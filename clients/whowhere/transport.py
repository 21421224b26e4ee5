"""Provides what all clients share: default addresses, gRPC channels and their base classes."""

from __future__ import annotations

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, Generic, TypeVar

import grpc

from whowhere import limits
from whowhere.credentials import Credentials, CredentialsFile
from whowhere.errors import from_rpc_error

DEFAULT_ADDRESSES = {
    "gateway": "127.0.0.1:7471",
    "tracker": "127.0.0.1:7472",
    "detector": "127.0.0.1:7473",
    "identity": "127.0.0.1:7474",
}

KEEPALIVE_MS = 10_000
# Servers and clients both use these options.
CONNECTION_OPTIONS: tuple[tuple[str, int], ...] = (
    ("grpc.max_receive_message_length", limits.MESSAGE_BYTES),
    ("grpc.keepalive_time_ms", KEEPALIVE_MS),
    ("grpc.http2.ping_timeout_ms", 2 * KEEPALIVE_MS),
    ("grpc.http2.max_pings_without_data", 0),
)
# Only clients use the further options here.
CHANNEL_OPTIONS = (
    *CONNECTION_OPTIONS,
    ("grpc.max_reconnect_backoff_ms", 1000),
    # Pictures of people must not go to a web proxy just because the shell names one.
    ("grpc.enable_http_proxy", 0),
    # Without this, a new channel would reuse the dead connection of another channel in the same process.
    ("grpc.use_local_subchannel_pool", 1),
    # gRPC looks a host name up again when a connection ends, but by default at most twice a minute.
    ("grpc.dns_min_time_between_resolutions_ms", 1000),
)
_ROUND_ROBIN = ("grpc.lb_policy_name", "round_robin")

Options = Sequence[tuple[str, int | str]]

Request = TypeVar("Request")
Response = TypeVar("Response")
AnyClient = TypeVar("AnyClient", bound="Client")
AnyAsyncClient = TypeVar("AnyAsyncClient", bound="AsyncClient")
Channel = TypeVar("Channel")


def default_address(service: str, credentials: CredentialsFile = None) -> str:
    """Return a service's address from the credentials, or else its usual address on this machine."""
    found = Credentials.find(credentials)
    return (DEFAULT_ADDRESSES | (found.addresses if found else {}))[service]


def _options(found: Credentials | None, overrides: Options) -> Options:
    server_name: Options = [("grpc.ssl_target_name_override", found.server_name)] if found else []
    return tuple(dict[str, int | str]((*CHANNEL_OPTIONS, *server_name, *overrides)).items())


def open_channel(address: str, credentials: CredentialsFile = None, options: Options = ()) -> grpc.Channel:
    """Open a blocking gRPC channel. It uses TLS and a token if there are credentials."""
    if found := Credentials.find(credentials):
        return grpc.secure_channel(address, found.for_grpc(), _options(found, options))
    return grpc.insecure_channel(address, _options(None, options))


def open_async_channel(
    address: str, credentials: CredentialsFile = None, options: Options = ()
) -> grpc.aio.Channel:
    """Open an asyncio gRPC channel. If the host name has several addresses, calls go to each in turn."""
    options = (_ROUND_ROBIN, *options)
    if found := Credentials.find(credentials):
        return grpc.aio.secure_channel(address, found.for_grpc(), _options(found, options))
    return grpc.aio.insecure_channel(address, _options(None, options))


class _ClientBase(ABC, Generic[Channel]):
    """Has what the blocking clients and those for asyncio share."""

    service: ClassVar[str]

    def __init__(
        self, address: str | None = None, *, credentials: CredentialsFile = None, timeout_s: float = 60.0
    ) -> None:
        """Open the channel, which connects at the first call.

        Without `credentials`, the file that $WHOWHERE_CREDENTIALS names is used, if there is one.
        `timeout_s` is the deadline of each single call. Streams have no deadline.
        """
        self.address = address or default_address(self.service, credentials)
        self._timeout_s = timeout_s
        self._channel = self._open_channel(credentials)
        remark = "" if Credentials.find(credentials) else ", asked with no credentials,"
        self._title = f"the {self.service} service at {self.address}{remark}"

    @abstractmethod
    def _open_channel(self, credentials: CredentialsFile) -> Channel:
        """Open a channel to `address`."""

    @contextmanager
    def _calling(self) -> Iterator[None]:
        """Turn a gRPC error in the block into the SDK's own error."""
        try:
            yield
        except grpc.RpcError as error:
            raise from_rpc_error(error, self._title) from None


class Client(_ClientBase[grpc.Channel]):
    """Holds a connection to one service. Close it, or use it in a `with` block."""

    def _open_channel(self, credentials: CredentialsFile) -> grpc.Channel:
        return open_channel(self.address, credentials)

    def close(self) -> None:
        """Close the channel, which cancels any call that is still running."""
        self._channel.close()

    def __enter__(self: AnyClient) -> AnyClient:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _exchange(
        self, method: Callable[[Iterator[Request]], Iterator[Response]], requests: Iterable[Request]
    ) -> Iterator[Response]:
        """Run a two-way stream. If `requests` raises, the answers so far come first, then its error."""
        failures: list[Exception] = []

        def guarded() -> Iterator[Request]:
            # gRPC reads requests on its own thread, and would log the error and cancel the call.
            try:
                yield from requests
            except Exception as error:
                failures.append(error)

        with self._calling():
            call: Any = method(guarded())
            try:
                yield from call
            finally:
                call.cancel()
        if failures:
            raise failures[0]


class AsyncClient(_ClientBase[grpc.aio.Channel]):
    """Holds a connection for asyncio. Make it in a coroutine, and close it or use it in `async with`."""

    def _open_channel(self, credentials: CredentialsFile) -> grpc.aio.Channel:
        # A channel belongs to one event loop. If none runs, this raises, where gRPC would pick the wrong one.
        asyncio.get_running_loop()
        return open_async_channel(self.address, credentials)

    async def close(self) -> None:
        """Close the channel, which cancels any call that is still running."""
        await self._channel.close()

    async def __aenter__(self: AnyAsyncClient) -> AnyAsyncClient:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
