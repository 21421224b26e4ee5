"""What every client shares: addresses, channel options, errors and two-way streams."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, TypeVar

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
CONNECTION_OPTIONS: tuple[tuple[str, int], ...] = (
    ("grpc.max_receive_message_length", limits.MESSAGE_BYTES),
    ("grpc.keepalive_time_ms", KEEPALIVE_MS),
    ("grpc.http2.ping_timeout_ms", 2 * KEEPALIVE_MS),
    ("grpc.http2.max_pings_without_data", 0),
)
CHANNEL_OPTIONS = (
    *CONNECTION_OPTIONS,
    ("grpc.max_reconnect_backoff_ms", 1000),
    # Pictures of people must not go to a web proxy just because the shell names one.
    ("grpc.enable_http_proxy", 0),
    # Otherwise a new channel would get the dead connection of another one in the same process.
    ("grpc.use_local_subchannel_pool", 1),
    # A name is looked up again whenever a connection ends; by default, at most twice a minute.
    ("grpc.dns_min_time_between_resolutions_ms", 1000),
)
_BALANCED = ("grpc.lb_policy_name", "round_robin")

Options = Sequence[tuple[str, int | str]]

Request = TypeVar("Request")
Response = TypeVar("Response")
AnyClient = TypeVar("AnyClient", bound="Client")


def default_address(service: str, credentials: CredentialsFile = None) -> str:
    """Where a service is, if the user does not say: where the credentials put it, or on this machine."""
    found = Credentials.find(credentials)
    return (DEFAULT_ADDRESSES | (found.addresses if found else {}))[service]


def _options(found: Credentials | None, changes: Options) -> Options:
    named: Options = [("grpc.ssl_target_name_override", found.server_name)] if found else []
    return tuple(dict[str, int | str]((*CHANNEL_OPTIONS, *named, *changes)).items())


def open_channel(address: str, credentials: CredentialsFile = None, options: Options = ()) -> grpc.Channel:
    if found := Credentials.find(credentials):
        return grpc.secure_channel(address, found.for_grpc(), _options(found, options))
    return grpc.insecure_channel(address, _options(None, options))


def open_async_channel(
    address: str, credentials: CredentialsFile = None, options: Options = ()
) -> grpc.aio.Channel:
    """If the host's name has several addresses, calls go to each in turn."""
    options = (_BALANCED, *options)
    if found := Credentials.find(credentials):
        return grpc.aio.secure_channel(address, found.for_grpc(), _options(found, options))
    return grpc.aio.insecure_channel(address, _options(None, options))


class Client:
    """A connection to one service. Close it, or use it in a `with` block."""

    service: ClassVar[str]

    def __init__(
        self, address: str | None = None, *, credentials: CredentialsFile = None, timeout_s: float = 60.0
    ) -> None:
        """`timeout_s` bounds single calls; streams have no deadline."""
        self.address = address or default_address(self.service, credentials)
        self._timeout_s = timeout_s
        self._channel = open_channel(self.address, credentials)
        plain = "" if Credentials.find(credentials) else ", asked with no credentials,"
        self._title = f"the {self.service} service at {self.address}{plain}"

    def close(self) -> None:
        self._channel.close()

    def __enter__(self: AnyClient) -> AnyClient:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def _calling(self) -> Iterator[None]:
        try:
            yield
        except grpc.RpcError as error:
            raise from_rpc_error(error, self._title) from None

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
