"""What one open page is shown of the robots. Only the newest is kept, so a slow page holds nothing up."""

import asyncio
import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

import grpc
import numpy as np

from whowhere import limits
from whowhere.credentials import CredentialsFile
from whowhere.errors import InvalidInputError, from_rpc_error
from whowhere.gateway import routing
from whowhere.images import Image
from whowhere.readings import SensorKind
from whowhere.results import People
from whowhere.scenes import Scene
from whowhere.transport import open_async_channel
from whowhere.v1 import gateway_pb2, gateway_pb2_grpc
from whowhere_tools.output import text_output

_QUIET_S = 0.5
_RETRY_S = 1.0
_LISTED_S = 30.0
_JPEG_START = b"\xff\xd8"


class Feed:
    def __init__(self, gateway: str, credentials: CredentialsFile, always_listed: Sequence[str]) -> None:
        self._gateway, self._always_listed = gateway, always_listed
        self._channel = open_async_channel(gateway, credentials)
        self._heard: dict[str, tuple[int | None, float]] = {}
        """Of each robot: how many people it saw, unless it was blind, and when."""
        self._error = ""
        self._robot = ""
        self._shown: tuple[gateway_pb2.WatchResponse, float] | None = None
        self._picture: Image | None = None
        self._news = asyncio.Event()
        self._everyone = asyncio.create_task(self._watch("", self._list))
        self._chosen: asyncio.Task[None] | None = None

    async def aclose(self) -> None:
        for task in filter(None, (self._everyone, self._chosen)):
            task.cancel()
        await self._channel.close()

    def choose(self, robot: str) -> None:
        robot = robot and limits.checked_name(robot, "the robot's name")
        if robot != self._robot:
            if self._chosen:
                self._chosen.cancel()
            self._robot, self._shown, self._picture = robot, None, None
            self._chosen = asyncio.create_task(self._watch(robot, self._show)) if robot else None

    async def next(self) -> tuple[dict[str, object], bytes | None]:
        """The state once there is news, or soon anyway; and the camera's picture as JPEG, if it is new."""
        with suppress(asyncio.TimeoutError):
            await asyncio.wait_for(self._news.wait(), _QUIET_S)
        self._news.clear()
        picture, self._picture = self._picture, None
        state: dict[str, object] = {
            "error": self._error,
            "robots": self._robots(),
            "robot": self._robot,
            "scene": self._scene(),
        }
        return state, await asyncio.to_thread(_as_jpeg, picture) if picture else None

    async def _watch(self, robot: str, take: Callable[[gateway_pb2.WatchResponse], None]) -> None:
        request = gateway_pb2.WatchRequest(robot=robot, with_scene=bool(robot))
        stub = gateway_pb2_grpc.GatewayStub(self._channel)
        while True:
            call = stub.Watch(request, metadata=routing(robot) if robot else ())
            try:
                await call.wait_for_connection()
                self._error = ""
                async for response in call:
                    take(response)
            except grpc.aio.AioRpcError as error:
                self._error = str(from_rpc_error(error, f"the gateway at {self._gateway}"))
            finally:
                call.cancel()
            await asyncio.sleep(_RETRY_S)

    def _list(self, response: gateway_pb2.WatchResponse) -> None:
        result = response.people
        self._heard[result.robot] = None if result.blind else len(result.people), time.monotonic()
        if len(self._heard) > limits.ROBOTS:
            del self._heard[min(self._heard, key=lambda robot: self._heard[robot][1])]

    def _show(self, response: gateway_pb2.WatchResponse) -> None:
        self._list(response)
        if response.HasField("scene") or response.people.blind:
            self._shown = response, time.monotonic()
            if response.scene.HasField("color"):
                self._picture = Image(response.scene.color.image)
            self._news.set()

    def _robots(self) -> list[dict[str, object]]:
        now = time.monotonic()
        ages = {robot: now - at for robot, (_, at) in self._heard.items() if now - at < _LISTED_S}
        return [
            {"name": robot, "age_s": ages.get(robot), "people": self._heard.get(robot, (0,))[0]}
            for robot in sorted({*ages, *self._always_listed, self._robot} - {""})
        ]

    def _scene(self) -> dict[str, object] | None:
        if not self._shown:
            return None
        response, heard_at = self._shown
        result, scene = People.from_proto(response.people), Scene.from_proto(response.scene)
        return {
            **text_output.people_fields(result),
            # As text, since JavaScript's numbers are too short for it.
            "stamp_ns": str(result.stamp_ns),
            "stream_id": result.stream_id,
            "age_s": time.monotonic() - heard_at,
            "base": result.base and {"x": result.base.x, "y": result.base.y, "yaw": result.base.yaw},
            "camera": _camera(result, scene),
            "points": np.round(scene.points.astype(float), 2).ravel().tolist(),
        }


def _camera(result: People, scene: Scene) -> dict[str, float] | None:
    """Where the colour camera is in the result's frame, where it looks, and how wide, in radians."""
    for each in scene.calibrations:
        if each.kind is SensorKind.COLOR and each.mount and each.intrinsics and result.base:
            camera = result.base @ each.mount
            forward_x, forward_y, _ = camera.rotate(0, 0, 1)
            width = 2 * math.atan(each.intrinsics.width / 2 / each.intrinsics.fx)
            return {"x": camera.x, "y": camera.y, "yaw": math.atan2(forward_y, forward_x), "width": width}
    return None


def _as_jpeg(image: Image) -> bytes | None:
    """None if it cannot be decoded, which the camera's state then says."""
    with suppress(InvalidInputError):
        return (image if image.message.file.startswith(_JPEG_START) else Image.jpeg(image.rgb())).message.file
    return None
