"""Watches the gateway from asyncio."""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import dataclass, field
from functools import cached_property

import grpc

from whowhere.credentials import CredentialsFile
from whowhere.errors import WhowhereError, from_rpc_error
from whowhere.gateway import RIGHTS_HEADER, routing
from whowhere.results import People
from whowhere.transport import open_async_channel
from whowhere.v1 import gateway_pb2, gateway_pb2_grpc
from whowhere_tools.web_view.services import plain_words

STALE_S = 2.5
"""A connected robot gets results more often than this, even when blind. static/main.js has it too."""
_RETRY_S = 1.0


@dataclass(frozen=True)
class Heard:
    """Holds a watched result, which is converted only if it is needed."""

    response: gateway_pb2.WatchResponse
    received_s: float = field(default_factory=time.monotonic)

    @cached_property
    def result(self) -> People:
        return People.from_proto(self.response.people)

    @property
    def age_s(self) -> float:
        return time.monotonic() - self.received_s

    @property
    def is_fresh(self) -> bool:
        return self.age_s < STALE_S

    @property
    def is_replay(self) -> bool:
        return self.response.people.mode == gateway_pb2.MODE_REPLAY

    def replaces(self, last: "Heard | None") -> bool:
        """Say whether to show this result. A replay gives way to a running stream of the same name."""
        if last is None or not last.is_fresh or not self.is_replay:
            return True
        return self.response.people.stream_id == last.response.people.stream_id


class GatewayWatcher:
    """Opens `Watch` calls on one channel, and remembers how the last attempt went."""

    def __init__(self, address: str, credentials: CredentialsFile) -> None:
        self.error = ""
        """This says in plain words why the gateway cannot be watched, or it is empty."""
        self.rights: frozenset[str] | None = None
        """These are the rights of the page's credentials, once the gateway has told them."""
        self._title = f"the gateway at {address}"
        self._channel = open_async_channel(address, credentials)

    async def aclose(self) -> None:
        await self._channel.close()

    async def watch(self, robot: str) -> AsyncGenerator[Heard, None]:
        """Yield one robot's results with their scenes, or all robots' without if the name is empty."""
        request = gateway_pb2.WatchRequest(robot=robot, with_scene=bool(robot))
        call = gateway_pb2_grpc.GatewayStub(self._channel).Watch(
            request, metadata=routing(robot) if robot else ()
        )
        try:
            await call.wait_for_connection()
            if rights := (await call.initial_metadata()).get(RIGHTS_HEADER):
                self.error, self.rights = "", frozenset(str(rights).split(","))
            async for response in call:
                self.error = ""
                if response.HasField("people"):
                    yield Heard(response)
        except grpc.aio.AioRpcError as error:
            raise from_rpc_error(error, self._title) from None
        finally:
            call.cancel()

    async def keep_watching(self, robot: str, on_result: Callable[[Heard], None]) -> None:
        """Watch for ever, and connect again after an error."""
        while True:
            try:
                async with aclosing(self.watch(robot)) as results:
                    async for heard in results:
                        on_result(heard)
            except WhowhereError as error:
                self.error = plain_words(error)
            await asyncio.sleep(_RETRY_S)
