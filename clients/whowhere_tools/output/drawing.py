"""One picture of a result: the camera's view beside a plot from above."""

import math
from collections import deque

import cv2
import numpy as np
from numpy.typing import ArrayLike

from whowhere.geometry import Floats, Transform
from whowhere.images import Rgb
from whowhere.readings import IMAGE_FRAME
from whowhere.results import People, Person
from whowhere_tools.output.text_output import COLORS, caption

HEIGHT, CAMERA_WIDTH = 480, 640
SIZE = CAMERA_WIDTH + HEIGHT, HEIGHT

_REACH_M = 5.5
# The plot is centred this far in front of the robot, where its camera looks.
_AHEAD_M = 2.0
_TRAIL = 25
_PAPER, _GRID, _INK = (24, 27, 33), (42, 46, 55), (215, 219, 226)

Color = tuple[int, int, int]
Pixel = tuple[int, int]


class Painter:
    def __init__(self) -> None:
        self._font = cv2.FontFace("sans")
        self._trails: dict[int, deque[tuple[float, float]]] = {}

    def paint(self, result: People, frame: Rgb | None, returns: Floats, robot: Transform) -> Rgb:
        """`returns` and `robot` are in the result's frame."""
        return np.hstack([self._camera(result, frame), self._plan(result, returns, robot)])

    def _camera(self, result: People, frame: Rgb | None) -> Rgb:
        panel = np.full((HEIGHT, CAMERA_WIDTH, 3), _PAPER, np.uint8)
        if frame is None:
            self._write(panel, "no colour frame", (12, 24), _INK)
            return panel
        scale = min(CAMERA_WIDTH / frame.shape[1], HEIGHT / frame.shape[0])
        height, width = (max(int(side * scale), 1) for side in frame.shape[:2])
        top, left = (HEIGHT - height) // 2, (CAMERA_WIDTH - width) // 2
        panel[top : top + height, left : left + width] = cv2.resize(
            frame, (width, height), interpolation=cv2.INTER_AREA
        )
        for person in sorted(result.people, key=lambda person: person.name is not None):
            if person.track.box:
                x0, y0, x1, y1 = (np.multiply(person.track.box, scale) + (left, top) * 2).astype(int).tolist()
                cv2.rectangle(
                    panel, (x0, y0), (x1, y1), COLORS[person.identity], 2 if person.track.seen else 1
                )
                self._tag(panel, person, (x0, y0))
        return panel

    def _plan(self, result: People, returns: Floats, robot: Transform) -> Rgb:
        panel = np.full((HEIGHT, HEIGHT, 3), _PAPER, np.uint8)
        if result.frame == IMAGE_FRAME:
            self._write(panel, "blind" if result.blind else "tracked in pixels", (12, 24), _INK)
            return panel

        centre = robot @ Transform(x=_AHEAD_M)

        def pixels(points: ArrayLike) -> list[Pixel]:
            offsets = (np.reshape(points, (-1, 2)) - (centre.x, centre.y)) * (1, -1)
            return list(
                map(
                    tuple, np.rint((offsets / _REACH_M + 1) * HEIGHT / 2).clip(-1e4, 1e4).astype(int).tolist()
                )
            )

        for metres in range(-math.ceil(_REACH_M), math.ceil(_REACH_M) + 1):
            ((u, v),) = pixels((round(centre.x) + metres, round(centre.y) + metres))
            cv2.line(panel, (u, 0), (u, HEIGHT), _GRID)
            cv2.line(panel, (0, v), (HEIGHT, v), _GRID)
        for u, v in pixels(returns):
            cv2.circle(panel, (u, v), 1, _INK, -1)
        outline = robot.apply(np.array([(0.3, 0), (-0.2, 0.2), (-0.1, 0), (-0.2, -0.2)]))[:, :2]
        cv2.fillPoly(panel, [np.array(pixels(outline))], (90, 170, 255), cv2.LINE_AA)

        earlier, self._trails = self._trails, {}
        tags = []
        for person in result.people:
            if motion := person.track.motion:
                trail = self._trails[person.track.number] = earlier.get(
                    person.track.number, deque(maxlen=_TRAIL)
                )
                trail.append((motion.x, motion.y))
                color, path = COLORS[person.identity], pixels(list(trail))
                (u, v), (ahead,) = path[-1], pixels(motion.position_after(0.7))
                cv2.polylines(panel, [np.array(path)], False, color, 1, cv2.LINE_AA)
                cv2.arrowedLine(panel, (u, v), ahead, color, 2, cv2.LINE_AA, tipLength=0.3)
                cv2.circle(panel, (u, v), 10, color, 2 if person.track.seen else 1, cv2.LINE_AA)
                if 0 <= u < HEIGHT and 0 <= v < HEIGHT:
                    tags.append((person, (u - 10, v - 14)))
        for person, corner in sorted(tags, key=lambda tag: tag[0].name is not None):
            self._tag(panel, person, corner)
        self._write(
            panel, f"frame {result.frame}, 1 m grid{', blind' * result.blind}", (12, HEIGHT - 12), _INK
        )
        return panel

    def _tag(self, panel: Rgb, person: Person, corner: Pixel) -> None:
        text = caption(person)
        width = cv2.getTextSize((0, 0), text, (0, 0), self._font, 14)[2] + 8
        left, bottom = min(corner[0], panel.shape[1] - width), max(corner[1], 18)
        cv2.rectangle(panel, (left, bottom - 18), (left + width, bottom), COLORS[person.identity], -1)
        self._write(panel, text, (left + 4, bottom - 5), _PAPER)

    def _write(self, panel: Rgb, text: str, baseline: Pixel, color: Color) -> None:
        cv2.putText(panel, text, baseline, color, self._font, 14, 500)
