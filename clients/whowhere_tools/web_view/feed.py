"""Makes the live states that one open page shows."""

import asyncio
import math
from collections.abc import Iterator
from contextlib import suppress
from typing import cast

import numpy as np
from pydantic import BaseModel

from whowhere import limits
from whowhere.errors import InvalidInputError
from whowhere.images import Image
from whowhere.readings import SensorKind
from whowhere.results import People
from whowhere.scenes import Scene
from whowhere_services.runtime.tasks import BackgroundTasks
from whowhere_tools.output import text_output
from whowhere_tools.output.lens_angles import field_of_view
from whowhere_tools.web_view.floors import Floor, FloorView
from whowhere_tools.web_view.monitor import Monitor
from whowhere_tools.web_view.watching import Heard

# The page gets a state at least this often, even if nothing has changed.
_MAX_WAIT_S = 0.5
# A floor has many robots, so it is sent at a steady rate and not with each result.
_FLOOR_WAIT_S = 0.08
_JPEG_START = b"\xff\xd8"


class Wanted(BaseModel, strict=True):
    """Says what a page shows just now. The page sends it to ask for each state."""

    robot: str = ""
    with_scene: bool = True
    floor: str | None = None


class Feed:
    """Adds the chosen robot's scene, or the chosen floor, to what the monitor knows of all robots.

    Only the newest state is kept, so a slow page delays nothing and builds up no backlog.
    """

    def __init__(self, monitor: Monitor) -> None:
        self._monitor, self._floor_view = monitor, FloorView()
        self._watched = ""
        self._watching = BackgroundTasks()
        self._shown: Heard | None = None
        self._unsent_images: dict[str, Image] = {}
        self._has_changed = asyncio.Event()
        monitor.open_pages += 1

    def close(self) -> None:
        self._watching.cancel()
        self._monitor.open_pages -= 1

    async def next_state(self, wanted: Wanted) -> tuple[dict[str, object], list[bytes]]:
        """Wait briefly for a change. Return the state, and a JPEG for each camera in its `pictures`."""
        robot = wanted.robot and limits.checked_name(wanted.robot, "the robot's name")
        self._watch(robot if wanted.with_scene else "")
        with suppress(asyncio.TimeoutError):
            await asyncio.wait_for(self._has_changed.wait(), _FLOOR_WAIT_S if wanted.floor else _MAX_WAIT_S)
        self._has_changed.clear()
        images, self._unsent_images = self._unsent_images, {}
        floor = wanted.floor and self._floor_view.state(Floor.from_key(wanted.floor), self._monitor.newest())
        state = self._monitor.overview(robot) | {"robot": robot, "scene": self._scene(), "floor": floor}
        pictures = await asyncio.to_thread(_as_jpegs, images) if images else {}
        return state | {"pictures": list(pictures)}, list(pictures.values())

    def _watch(self, robot: str) -> None:
        if robot != self._watched:
            self._watching.cancel()
            self._watched, self._shown, self._unsent_images = robot, None, {}
            if robot:
                self._watching = BackgroundTasks(self._monitor.watcher.keep_watching(robot, self._hear))

    def _hear(self, heard: Heard) -> None:
        response = heard.response
        if (response.HasField("scene") or response.people.blind) and heard.replaces(self._shown):
            self._shown = heard
            self._unsent_images |= {
                name: each.image for name, each in Scene.from_proto(response.scene).colors.items()
            }
            self._has_changed.set()

    def _scene(self) -> dict[str, object] | None:
        if not self._shown:
            return None
        result, scene = self._shown.result, Scene.from_proto(self._shown.response.scene)
        fields = text_output.people_fields(result)
        people = cast(list[dict[str, object]], fields["people"])
        for person, shown in zip(result.people, people, strict=True):
            shown |= {
                "robot": result.robot,
                "stream_id": result.stream_id,
                "areas": person.areas,
                "boxes": {camera: text_output.box_json(box) for camera, box in person.track.boxes.items()},
            }
        return fields | {
            # The stamp is sent as text, because a JavaScript number cannot hold all its digits.
            "stamp_ns": str(result.stamp_ns),
            "stream_id": result.stream_id,
            "age_s": self._shown.age_s,
            "base": result.base and {"x": result.base.x, "y": result.base.y, "yaw": result.base.yaw},
            "fields_of_view": list(_fields_of_view(result, scene)),
            "points": np.round(scene.points.astype(float), 2).ravel().tolist(),
        }


def _fields_of_view(result: People, scene: Scene) -> Iterator[dict[str, float]]:
    """Yield each calibrated colour camera's pose on the floor, and its horizontal field of view.

    `x` and `y` are metres in the result's coordinate frame. `yaw` and `width` are radians.
    """
    for each in scene.calibrations:
        if each.kind is SensorKind.COLOR and each.mount and each.intrinsics and result.base:
            camera = result.base @ each.mount
            forward_x, forward_y, _ = camera.rotate(0, 0, 1)
            yield {
                "x": camera.x,
                "y": camera.y,
                "yaw": math.atan2(forward_y, forward_x),
                "width": field_of_view(each.intrinsics),
            }


def _as_jpegs(images: dict[str, Image]) -> dict[str, bytes]:
    """Return images as JPEG. One that cannot be decoded is left out, and its camera's status says so."""
    pictures = {}
    for camera, image in images.items():
        with suppress(InvalidInputError):
            is_jpeg = image.message.file.startswith(_JPEG_START)
            pictures[camera] = (image if is_jpeg else Image.jpeg(image.rgb())).message.file
    return pictures
