"""The other gateway replicas.

An ingress places a call only as it starts. Once replicas have come or gone, a robot may be on another one
than its watchers, so Watch and Confirm are passed on, one step, to all of them.
"""

import asyncio
import socket
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from urllib.parse import quote, unquote

import grpc

from whowhere.errors import NotFoundError, WhowhereError, from_rpc_error
from whowhere.transport import open_async_channel
from whowhere.v1 import gateway_pb2, gateway_pb2_grpc
from whowhere_services.runtime.audit import caller_name
from whowhere_services.runtime.interceptor import Context
from whowhere_services.runtime.settings import split_address
from whowhere_services.runtime.tasks import BackgroundTasks

_NO_STREAM = "that stream has ended, or is not on this gateway"
_FROM, _FOR = "whowhere-from-gateway", "whowhere-for"
_PERIOD_S = 0.5
_CONFIRM_TIMEOUT_S = 15.0

Responses = AsyncIterator[gateway_pb2.WatchResponse]


def _header(context: Context, key: str) -> str:
    return str(dict(context.invocation_metadata() or ()).get(key, ""))


def first_caller(context: Context) -> str:
    return caller_name(unquote(_header(context, _FOR)))


class Replicas:
    def __init__(self, address: str | None) -> None:
        """The host's name has an address for each replica, this one included."""
        self._address, self._id = address, uuid.uuid4().hex
        self._channels: dict[str, grpc.aio.Channel] = {}

    async def keep_looking(self) -> None:
        while self._address:
            host, port = split_address(self._address)
            # While the name cannot be looked up, the last answer holds.
            with suppress(OSError):
                found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
                ips = {str(place[0]) for *_, place in found}
                addresses = {f"[{ip}]:{port}" if ":" in ip else f"{ip}:{port}" for ip in ips}
                for address in addresses - self._channels.keys():
                    self._channels[address] = open_async_channel(address)
                for address in self._channels.keys() - addresses:
                    await self._channels.pop(address).close()
            await asyncio.sleep(2 * _PERIOD_S)

    def is_own(self, context: Context) -> bool:
        """Whether this replica has called itself."""
        return _header(context, _FROM) == self._id

    async def confirm(
        self, request: gateway_pb2.ConfirmRequest, context: Context
    ) -> gateway_pb2.ConfirmResponse:
        """For a stream that is not on this replica."""
        metadata = (_FROM, self._id), (_FOR, quote(caller_name()))
        calls = [
            gateway_pb2_grpc.GatewayStub(channel).Confirm(
                request, timeout=_CONFIRM_TIMEOUT_S, metadata=metadata
            )
            for channel in self._channels.values()
            if not _header(context, _FROM)
        ]
        failure: WhowhereError = NotFoundError(_NO_STREAM)
        for answer in asyncio.as_completed(calls):
            try:
                return await answer
            except grpc.aio.AioRpcError as error:
                if error.details() != _NO_STREAM:
                    failure = from_rpc_error(error, "another gateway")
        raise failure

    @asynccontextmanager
    async def joined(
        self, own: Responses, request: gateway_pb2.WatchRequest, context: Context
    ) -> AsyncIterator[Responses]:
        """This replica's responses with all others'. Those that answer promptly are watching on entry."""
        if not self._address or _header(context, _FROM):
            yield own
            return
        with closing(_Merger(own, request, self._channels, self._id)) as merger:
            with suppress(asyncio.TimeoutError):
                await asyncio.wait_for(asyncio.gather(*(each.wait() for each in merger.join())), _PERIOD_S)
            yield merger.responses()


class _Merger:
    """One watcher's sources. `channels` changes as replicas come and go."""

    def __init__(
        self,
        own: Responses,
        request: gateway_pb2.WatchRequest,
        channels: dict[str, grpc.aio.Channel],
        own_id: str,
    ) -> None:
        self._request, self._channels, self._metadata = request, channels, ((_FROM, own_id),)
        # With one place, a slow watcher holds up each source, which then drops its oldest.
        self._merged = asyncio.Queue[gateway_pb2.WatchResponse](1)
        self._relays: dict[grpc.aio.Channel, asyncio.Task[None]] = {}
        self._jobs = BackgroundTasks(self._pour(own), self._keep_joining())

    def join(self) -> list[asyncio.Event]:
        """Watch each new replica. Its event is set once it has answered."""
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

    async def _pour(self, responses: Responses) -> None:
        async for response in responses:
            await self._merged.put(response)

    async def _relay(self, channel: grpc.aio.Channel, has_answered: asyncio.Event) -> None:
        while channel in self._channels.values():
            call = gateway_pb2_grpc.GatewayStub(channel).Watch(self._request, metadata=self._metadata)
            try:
                await call.initial_metadata()
                has_answered.set()
                await self._pour(aiter(call))
                # The one watch that ends well is that of this replica on itself.
                return
            except grpc.RpcError:
                await asyncio.sleep(_PERIOD_S)
            finally:
                call.cancel()
