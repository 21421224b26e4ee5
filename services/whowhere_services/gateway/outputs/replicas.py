"""Passes `Watch` and `Confirm` on to the other replicas of the gateway.

An ingress chooses a replica only as a call starts. Once replicas have come or gone, a robot may be on
another one than its watchers. So these two calls go to every replica, and are passed on only once.
"""

import asyncio
import socket
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from urllib.parse import quote, unquote

import grpc

from whowhere.credentials import CredentialsFile
from whowhere.errors import NotFoundError, UnavailableError, WhowhereError, failure_in_words, from_rpc_error
from whowhere.transport import open_async_channel
from whowhere.v1 import gateway_pb2, gateway_pb2_grpc
from whowhere_services.runtime.audit import caller_name
from whowhere_services.runtime.interceptor import Context
from whowhere_services.runtime.settings import split_address
from whowhere_services.runtime.tasks import BackgroundTasks

_NO_STREAM = "that stream has ended, or is not on this gateway"
# A call that is passed on has these headers: the sending replica's id, and the first caller's name.
_FROM = "whowhere-from-gateway"
_FOR = "whowhere-for"
# A replica that lacks the stream of a `Confirm` says so in this trailer. A missing track is NOT_FOUND too.
_NOT_HERE = "whowhere-stream-not-here"
_PERIOD_S = 0.5
_CONFIRM_TIMEOUT_S = 15.0

Responses = AsyncIterator[gateway_pb2.WatchResponse]


def _header(context: Context, key: str) -> str:
    return str(dict(context.invocation_metadata() or ()).get(key, ""))


def first_caller(context: Context) -> str:
    """Return the name of whoever made a call, even if another replica has passed it on."""
    return caller_name(unquote(_header(context, _FOR)))


class Replicas:
    """Keeps a channel to every replica of the gateway, this one included."""

    def __init__(self, address: str | None, credentials: CredentialsFile = None) -> None:
        """`address` is a host name and a port. The name must resolve to one IP address for each replica."""
        self._address, self._credentials, self._id = address, credentials, uuid.uuid4().hex
        self._channels: dict[str, grpc.aio.Channel] = {}

    async def keep_resolving(self) -> None:
        """Look the replicas up once a second, for ever, and open and close channels to match."""
        while self._address:
            host, port = split_address(self._address)
            # While the name cannot be looked up, the last answer holds.
            with suppress(OSError):
                found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
                ips = {str(place[0]) for *_, place in found}
                addresses = {f"[{ip}]:{port}" if ":" in ip else f"{ip}:{port}" for ip in ips}
                for address in addresses - self._channels.keys():
                    self._channels[address] = open_async_channel(address, self._credentials)
                for address in self._channels.keys() - addresses:
                    await self._channels.pop(address).close()
            await asyncio.sleep(2 * _PERIOD_S)

    def is_own_call(self, context: Context) -> bool:
        """Say whether a call is one that this replica has passed on to itself."""
        return _header(context, _FROM) == self._id

    async def confirm(
        self, request: gateway_pb2.ConfirmRequest, context: Context
    ) -> gateway_pb2.ConfirmResponse:
        """Pass on a confirmation whose stream is not here, and return the answer of the stream's replica."""
        if _header(context, _FROM):
            context.set_trailing_metadata([(_NOT_HERE, "true")])
            raise NotFoundError(_NO_STREAM)
        metadata = (_FROM, self._id), (_FOR, quote(caller_name()))
        calls = [
            gateway_pb2_grpc.GatewayStub(channel).Confirm(
                request, timeout=_CONFIRM_TIMEOUT_S, metadata=metadata
            )
            for channel in self._channels.values()
        ]
        failure: WhowhereError = NotFoundError(_NO_STREAM)
        for answer in asyncio.as_completed(calls):
            try:
                return await answer
            except grpc.aio.AioRpcError as error:
                if _NOT_HERE not in (error.trailing_metadata() or ()):
                    failure = from_rpc_error(error, "another gateway")
                    if isinstance(failure, UnavailableError):
                        failure = UnavailableError(failure_in_words("another gateway", error.details() or ""))
        raise failure

    @asynccontextmanager
    async def merged_with_others(
        self, own: Responses, request: gateway_pb2.WatchRequest, context: Context
    ) -> AsyncIterator[Responses]:
        """Merge this replica's responses to a `Watch` with those of all others.

        The block starts once every replica has accepted the call, or after half a second.
        """
        if not self._address or _header(context, _FROM):
            yield own
            return
        with closing(_Merger(own, request, self._channels, self._id)) as merger:
            with suppress(asyncio.TimeoutError):
                await asyncio.wait_for(asyncio.gather(*(each.wait() for each in merger.join())), _PERIOD_S)
            yield merger.responses()


class _Merger:
    """Merges all replicas' responses for one watcher. `channels` changes as replicas come and go."""

    def __init__(
        self,
        own: Responses,
        request: gateway_pb2.WatchRequest,
        channels: dict[str, grpc.aio.Channel],
        own_id: str,
    ) -> None:
        self._request, self._channels, self._metadata = request, channels, ((_FROM, own_id),)
        # The queue has a size of 1. A slow watcher then blocks each source, which drops its oldest results.
        self._merged = asyncio.Queue[gateway_pb2.WatchResponse](1)
        self._relays: dict[grpc.aio.Channel, asyncio.Task[None]] = {}
        self._jobs = BackgroundTasks(self._forward(own), self._keep_joining())

    def join(self) -> list[asyncio.Event]:
        """Start to watch each new replica. Returns an event for each, which is set once it has answered."""
        for channel in self._relays.keys() - self._channels.values():
            self._relays.pop(channel).cancel()
        new = {channel: asyncio.Event() for channel in self._channels.values() if channel not in self._relays}
        self._relays |= {channel: asyncio.create_task(self._relay(channel, new[channel])) for channel in new}
        return list(new.values())

    async def responses(self) -> Responses:
        while True:
            yield await self._merged.get()

    def close(self) -> None:
        self._jobs.cancel()
        for task in self._relays.values():
            task.cancel()

    async def _keep_joining(self) -> None:
        while True:
            await asyncio.sleep(_PERIOD_S)
            self.join()

    async def _forward(self, responses: Responses) -> None:
        async for response in responses:
            await self._merged.put(response)

    async def _relay(self, channel: grpc.aio.Channel, has_answered: asyncio.Event) -> None:
        while channel in self._channels.values():
            call = gateway_pb2_grpc.GatewayStub(channel).Watch(self._request, metadata=self._metadata)
            try:
                await call.initial_metadata()
                has_answered.set()
                await self._forward(aiter(call))
                # Only this replica's call to itself ends without an error, and it need not be made again.
                return
            except grpc.RpcError:
                await asyncio.sleep(_PERIOD_S)
            finally:
                call.cancel()
