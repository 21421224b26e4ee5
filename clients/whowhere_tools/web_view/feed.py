"""Watches the gateway for one open page."""

import asyncio
import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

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

# The page gets a state at least this often, even if nothing has changed.
_MAX_WAIT_S = 0.5
_RETRY_S = 1.0
# A robot stays in the page's list for this long after its last result.
_LISTED_S = 30.0
_JPEG_START = b"\xff\xd8"


class _LastResult(NamedTuple):
    """Summarises a robot's latest result, for the page's list of robots."""

    people: int | None
    """This is the number of people, or None if the robot was blind."""
    received_s: float
    """This is the time of arrival, by `time.monotonic`."""


class Feed:
    """Keeps the state that one page shows: the list of robots, and the chosen robot's scene.

    Only the newest state is kept, so a slow page delays nothing and builds up no backlog.
    """

    def __init__(self, gateway: str, credentials: CredentialsFile, always_listed: Sequence[str]) -> None:
        self._gateway, self._always_listed = gateway, always_listed
        self._channel = open_async_channel(gateway, credentials)
        self._last_results: dict[str, _LastResult] = {}
        self._error = ""
        self._robot = ""
        self._shown: tuple[gateway_pb2.WatchResponse, float] | None = None
        self._unsent_image: Image | None = None
        self._has_changed = asyncio.Event()
        self._all_robots_task = asyncio.create_task(self._watch("", self._update_list))
        self._chosen_robot_task: asyncio.Task[None] | None = None

    async def aclose(self) -> None:
        """Stop watching, and close the channel."""
        for task in filter(None, (self._all_robots_task, self._chosen_robot_task)):
            task.cancel()
        await self._channel.close()

    def choose(self, robot: str) -> None:
        """Show the scene of this robot from now on. An empty name chooses none."""
        robot = robot and limits.checked_name(robot, "the robot's name")
        if robot != self._robot:
            if self._chosen_robot_task:
                self._chosen_robot_task.cancel()
            self._robot, self._shown, self._unsent_image = robot, None, None
            self._chosen_robot_task = (
                asyncio.create_task(self._watch(robot, self._update_scene)) if robot else None
            )

    async def next_state(self) -> tuple[dict[str, object], bytes | None]:
        """Wait briefly for a change. Return the state, and the camera image as JPEG if it is new."""
        with suppress(asyncio.TimeoutError):
            await asyncio.wait_for(self._has_changed.wait(), _MAX_WAIT_S)
        self._has_changed.clear()
        image, self._unsent_image = self._unsent_image, None
        state: dict[str, object] = {
            "error": self._error,
            "robots": self._robots(),
            "robot": self._robot,
            "scene": self._scene(),
        }
        return state, await asyncio.to_thread(_as_jpeg, image) if image else None

    async def _watch(self, robot: str, on_response: Callable[[gateway_pb2.WatchResponse], None]) -> None:
        """Watch one robot with its scenes, or all robots if the name is empty. Reconnect after errors."""
        request = gateway_pb2.WatchRequest(robot=robot, with_scene=bool(robot))
        stub = gateway_pb2_grpc.GatewayStub(self._channel)
        while True:
            call = stub.Watch(request, metadata=routing(robot) if robot else ())
            try:
                await call.wait_for_connection()
                self._error = ""
                async for response in call:
                    on_response(response)
            except grpc.aio.AioRpcError as error:
                self._error = str(from_rpc_error(error, f"the gateway at {self._gateway}"))
            finally:
                call.cancel()
            await asyncio.sleep(_RETRY_S)

    def _update_list(self, response: gateway_pb2.WatchResponse) -> None:
        result = response.people
        self._last_results[result.robot] = _LastResult(
            None if result.blind else len(result.people), time.monotonic()
        )
        if len(self._last_results) > limits.ROBOTS:
            del self._last_results[
                min(self._last_results, key=lambda robot: self._last_results[robot].received_s)
            ]

    def _update_scene(self, response: gateway_pb2.WatchResponse) -> None:
        self._update_list(response)
        if response.HasField("scene") or response.people.blind:
            self._shown = response, time.monotonic()
            if response.scene.HasField("color"):
                self._unsent_image = Image(response.scene.color.image)
            self._has_changed.set()

    def _robots(self) -> list[dict[str, object]]:
        now = time.monotonic()
        ages = {robot: now - last.received_s for robot, last in self._last_results.items()}
        ages = {robot: age_s for robot, age_s in ages.items() if age_s < _LISTED_S}
        counts = {robot: last.people for robot, last in self._last_results.items()}
        return [
            {"name": robot, "age_s": ages.get(robot), "people": counts.get(robot, 0)}
            for robot in sorted({*ages, *self._always_listed, self._robot} - {""})
        ]

    def _scene(self) -> dict[str, object] | None:
        if not self._shown:
            return None
        response, received_s = self._shown
        result, scene = People.from_proto(response.people), Scene.from_proto(response.scene)
        return {
            **text_output.people_fields(result),
            # The stamp is sent as text, because a JavaScript number cannot hold all its digits.
            "stamp_ns": str(result.stamp_ns),
            "stream_id": result.stream_id,
            "age_s": time.monotonic() - received_s,
            "base": result.base and {"x": result.base.x, "y": result.base.y, "yaw": result.base.yaw},
            "camera": _camera_view(result, scene),
            "points": np.round(scene.points.astype(float), 2).ravel().tolist(),
        }


def _camera_view(result: People, scene: Scene) -> dict[str, float] | None:
    """Return the colour camera's pose on the floor and its horizontal field of view, if it is calibrated.

    `x` and `y` are metres in the result's coordinate frame. `yaw` and `width` are radians.
    """
    for each in scene.calibrations:
        if each.kind is SensorKind.COLOR and each.mount and each.intrinsics and result.base:
            camera = result.base @ each.mount
            forward_x, forward_y, _ = camera.rotate(0, 0, 1)
            field_of_view = 2 * math.atan(each.intrinsics.width / 2 / each.intrinsics.fx)
            return {
                "x": camera.x,
                "y": camera.y,
                "yaw": math.atan2(forward_y, forward_x),
                "width": field_of_view,
            }
    return None


def _as_jpeg(image: Image) -> bytes | None:
    """Return an image as JPEG, or None if it cannot be decoded. The camera's status reports that fault."""
    with suppress(InvalidInputError):
        return (image if image.message.file.startswith(_JPEG_START) else Image.jpeg(image.rgb())).message.file
    return None
