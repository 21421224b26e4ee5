"""Draws one result as an image: the cameras' views beside a plot from above."""

import math
from collections import deque
from collections.abc import Mapping, Sequence
from functools import partial

import cv2
import numpy as np
from numpy.typing import ArrayLike

from whowhere.geometry import Floats, Transform
from whowhere.images import Rgb
from whowhere.maps import Area
from whowhere.readings import IMAGE_FRAME
from whowhere.results import People, Person, SensorState
from whowhere_tools.output.text_output import COLORS, caption

_HEIGHT = 480
_CAMERA_WIDTH = 640
_TITLE_HEIGHT = 20
SIZE = _CAMERA_WIDTH + _HEIGHT, _HEIGHT
"""The width and height of the whole image, in pixels. The plot is square."""

# The plot shows this distance from its centre to each edge.
_HALF_WIDTH_M = 5.5
# The plot is centred this far in front of the robot, where its camera looks, if it has only one.
_AHEAD_M = 2.0
# A person's trail joins their positions in this many results.
_TRAIL_LENGTH = 25
# A person's arrow ends where they will be after this time.
_ARROW_S = 0.7
# The robot is drawn as an arrowhead with these corners, in metres in its base frame.
_ROBOT_OUTLINE = np.array([(0.3, 0), (-0.2, 0.2), (-0.1, 0), (-0.2, -0.2)])

# The colours are RGB.
_BACKGROUND_COLOR = (24, 27, 33)
_GRID_COLOR = (42, 46, 55)
_FOREGROUND_COLOR = (215, 219, 226)
_ROBOT_COLOR = (90, 170, 255)
_AREA_COLOR = (190, 140, 255)
_BANNER_COLOR = (190, 30, 45)
_BANNER_HEIGHT = 28
_BANNER_NS = 4 * 10**9

Color = tuple[int, int, int]
Pixel = tuple[int, int]


class Painter:
    """Draws the results of one stream in order. It remembers recent positions, to draw trails."""

    def __init__(self, areas: Sequence[Area] = ()) -> None:
        """`areas` are drawn while the robot is localised on their map."""
        self.banner: tuple[str, int] | None = None
        """This is a line of text, and the stamp from which it is shown for a few seconds."""
        self._areas = areas
        self._font = cv2.FontFace("sans")
        self._trails: dict[int, deque[tuple[float, float]]] = {}

    def paint(self, result: People, images: Mapping[str, Rgb], returns: Floats, robot: Transform) -> Rgb:
        """Return an RGB image of `SIZE`.

        `images` has each camera's latest colour image, by its name. `returns` is (N, 2): the x and y of the
        laser's returns in metres. They and the pose `robot` are in the result's coordinate frame.
        """
        image = np.hstack([self._camera_panel(result, images), self._plot_panel(result, returns, robot)])
        if self.banner and result.stamp_ns - self.banner[1] < _BANNER_NS:
            image[:_BANNER_HEIGHT] = _BANNER_COLOR
            self._write(image, self.banner[0], (12, _BANNER_HEIGHT - 9), (255, 255, 255))
        return image

    def _camera_panel(self, result: People, images: Mapping[str, Rgb]) -> Rgb:
        """Draw the cameras' views in a grid, row by row."""
        panel = np.full((_HEIGHT, _CAMERA_WIDTH, 3), _BACKGROUND_COLOR, np.uint8)
        cameras = result.cameras or ("",)
        columns = math.ceil(math.sqrt(len(cameras)))
        width, height = _CAMERA_WIDTH // columns, _HEIGHT // math.ceil(len(cameras) / columns)
        silent = {each.sensor for each in result.sensors if each.state is SensorState.SILENT}
        for index, camera in enumerate(cameras):
            top, left = index // columns * height, index % columns * width
            tile = panel[top : top + height, left : left + width]
            if camera in images:
                self._draw_view(
                    tile[:-_TITLE_HEIGHT] if len(cameras) > 1 else tile, result, camera, images[camera]
                )
            else:
                self._write(tile, "no colour frame", (12, 24), _FOREGROUND_COLOR)
            if len(cameras) > 1:
                tile[:, -2:] = _BACKGROUND_COLOR
                title = f"silent: {camera}" if camera in silent else camera
                self._write(tile, title, (4, height - 6), _FOREGROUND_COLOR)
        return panel

    def _draw_view(self, panel: Rgb, result: People, camera: str, image: Rgb) -> None:
        """Draw one camera's image and boxes in the middle of a panel."""
        scale = min(panel.shape[1] / image.shape[1], panel.shape[0] / image.shape[0])
        height, width = (max(int(side * scale), 1) for side in image.shape[:2])
        top, left = (panel.shape[0] - height) // 2, (panel.shape[1] - width) // 2
        panel[top : top + height, left : left + width] = cv2.resize(
            image, (width, height), interpolation=cv2.INTER_AREA
        )
        # Named people are drawn last, so that nothing covers their captions.
        for person in sorted(result.people, key=lambda person: person.name is not None):
            if (
                in_image := person.track.box
                if camera == result.cameras[0]
                else person.track.boxes.get(camera)
            ):
                box = np.multiply(in_image, scale) + np.array([left, top, left, top])
                x0, y0, x1, y1 = box.astype(int).tolist()
                cv2.rectangle(panel, (x0, y0), (x1, y1), COLORS[person.identity], _thickness(person))
                self._write_caption(panel, person, (x0, y0))

    def _plot_panel(self, result: People, returns: Floats, robot: Transform) -> Rgb:
        panel = np.full((_HEIGHT, _HEIGHT, 3), _BACKGROUND_COLOR, np.uint8)
        if result.frame == IMAGE_FRAME:
            self._write(panel, "blind" if result.blind else "tracked in pixels", (12, 24), _FOREGROUND_COLOR)
            return panel

        centre = robot @ Transform(x=_AHEAD_M if len(result.cameras) < 2 else 0)
        to_pixels = partial(_plot_pixels, centre)
        for metres in range(-math.ceil(_HALF_WIDTH_M), math.ceil(_HALF_WIDTH_M) + 1):
            ((u, v),) = to_pixels((round(centre.x) + metres, round(centre.y) + metres))
            cv2.line(panel, (u, 0), (u, _HEIGHT), _GRID_COLOR)
            cv2.line(panel, (0, v), (_HEIGHT, v), _GRID_COLOR)
        self._plot_areas(panel, result, centre)
        for u, v in to_pixels(returns):
            cv2.circle(panel, (u, v), 1, _FOREGROUND_COLOR, -1)
        outline = robot.apply(_ROBOT_OUTLINE)[:, :2]
        cv2.fillPoly(panel, [np.array(to_pixels(outline))], _ROBOT_COLOR, cv2.LINE_AA)
        self._plot_people(panel, result, centre)
        legend = f"frame {result.frame}, 1 m grid{', blind' if result.blind else ''}"
        self._write(panel, legend, (12, _HEIGHT - 12), _FOREGROUND_COLOR)
        return panel

    def _plot_areas(self, panel: Rgb, result: People, centre: Transform) -> None:
        for area in self._areas:
            if result.map and area.map == result.map_name:
                corners = _plot_pixels(centre, result.map.inverse().apply(np.array(area.corners))[:, :2])
                cv2.polylines(panel, [np.array(corners)], True, _AREA_COLOR, 2, cv2.LINE_AA)
                right, bottom = np.max(corners, axis=0).tolist()
                width = cv2.getTextSize((0, 0), area.name, (0, 0), self._font, 14)[2]
                self._write(panel, area.name, (min(right, _HEIGHT) - width - 8, bottom + 20), _AREA_COLOR)

    def _plot_people(self, panel: Rgb, result: People, centre: Transform) -> None:
        # The trails are collected anew, so that those of ended tracks are dropped.
        earlier_trails, self._trails = self._trails, {}
        captions = []
        for person in result.people:
            if not (motion := person.track.motion):
                continue
            trail = earlier_trails.get(person.track.number, deque(maxlen=_TRAIL_LENGTH))
            trail.append((motion.x, motion.y))
            self._trails[person.track.number] = trail
            color, path = COLORS[person.identity], _plot_pixels(centre, list(trail))
            u, v = path[-1]
            (arrow_tip,) = _plot_pixels(centre, motion.position_after(_ARROW_S))
            cv2.polylines(panel, [np.array(path)], False, color, 1, cv2.LINE_AA)
            cv2.arrowedLine(panel, (u, v), arrow_tip, color, 2, cv2.LINE_AA, tipLength=0.3)
            cv2.circle(panel, (u, v), 10, color, _thickness(person), cv2.LINE_AA)
            if 0 <= u < _HEIGHT and 0 <= v < _HEIGHT:
                captions.append((person, (u - 10, v - 14)))
        for person, corner in sorted(captions, key=lambda each: each[0].name is not None):
            self._write_caption(panel, person, corner)

    def _write_caption(self, panel: Rgb, person: Person, bottom_left: Pixel) -> None:
        text = caption(person)
        width = cv2.getTextSize((0, 0), text, (0, 0), self._font, 14)[2] + 8
        left, bottom = min(bottom_left[0], panel.shape[1] - width), max(bottom_left[1], 18)
        cv2.rectangle(panel, (left, bottom - 18), (left + width, bottom), COLORS[person.identity], -1)
        self._write(panel, text, (left + 4, bottom - 5), _BACKGROUND_COLOR)

    def _write(self, panel: Rgb, text: str, baseline: Pixel, color: Color) -> None:
        cv2.putText(panel, text, baseline, color, self._font, 14, 500)


def _thickness(person: Person) -> int:
    """Return the width of a person's outline in pixels. It is thin while the track is only predicted."""
    return 2 if person.track.seen else 1


def _plot_pixels(centre: Transform, points: ArrayLike) -> list[Pixel]:
    """Return where points, given as x and y in metres, lie in the plot. x points right, and y points up."""
    offsets_m = (np.reshape(points, (-1, 2)) - (centre.x, centre.y)) * (1, -1)
    pixels = np.rint((offsets_m / _HALF_WIDTH_M + 1) * _HEIGHT / 2)
    # OpenCV takes only coordinates that fit an integer of 32 bits.
    return [(u, v) for u, v in pixels.clip(-1e4, 1e4).astype(int).tolist()]
