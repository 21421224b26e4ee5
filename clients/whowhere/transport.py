"""What every client shares: addresses, channel options, errors and two-way streams."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import ClassVar, TypeVar

import grpc

from whowhere import limits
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
)

Request = TypeVar("Request")
Response = TypeVar("Response")
AnyClient = TypeVar("AnyClient", bound="Client")


def open_channel(address: str) -> grpc.Channel:
    return grpc.insecure_channel(address, CHANNEL_OPTIONS)


def open_async_channel(address: str) -> grpc.aio.Channel:
    return grpc.aio.insecure_channel(address, CHANNEL_OPTIONS)


class Client:
    """A connection to one service. Close it, or use it in a `with` block."""

    service: ClassVar[str]

    def __init__(self, address: str | None = None, *, timeout_s: float = 60.0) -> None:
        """`timeout_s` bounds single calls; streams have no deadline."""
        self.address = address or DEFAULT_ADDRESSES[self.service]
        self._timeout_s = timeout_s
        self._channel = open_channel(self.address)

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
            raise from_rpc_error(error, f"the {self.service} service at {self.address}") from None

    def _exchange(
        self, method: grpc.StreamStreamMultiCallable[Request, Response], requests: Iterable[Request]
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
            call = method(guarded())
            try:
                yield from call
            finally:
                call.cancel()
        if failures:
            raise failures[0]
