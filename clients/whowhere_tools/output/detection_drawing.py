"""Draws the detector's answer for one set of images."""

from collections.abc import Mapping

import cv2
import numpy as np
import PIL.Image

from whowhere.images import Image, Rgb
from whowhere.readings import Frame, SensorKind
from whowhere.results.detections import LIKELY, Detection, Detections
from whowhere_services.detector.networks.preprocessing import depth_in_metres, network_input

_PANEL_HEIGHT_PX = 480
_MAX_PANEL_WIDTH_PX = 1920
_LINE_HEIGHT_PX = 16
# The colours are RGB.
_LIKELY_COLOR = (70, 210, 130)
_UNLIKELY_COLOR = (150, 165, 190)
_TEXT_COLOR = (24, 27, 33)
# The colour scale of a depth image ends at this distance.
_MAX_DEPTH_M = 8.0


def draw_detections(images: Mapping[SensorKind, Image], found: Detections) -> PIL.Image.Image:
    """Return the sensors' images side by side, with a captioned box for each person on the first."""
    panels = [_panel(kind, image) for kind, image in images.items()]
    first_size = next(iter(images.values())).size()
    # These four factors take a box's x0, y0, x1 and y1 from the first image to its panel.
    scale = np.tile(np.divide(panels[0].shape[1::-1], first_size), 2)
    font = cv2.FontFace("sans")
    for person in reversed(found.people):
        x0, y0, x1, y1 = np.multiply(person.box, scale).astype(int).tolist()
        color = _LIKELY_COLOR if person.score >= LIKELY else _UNLIKELY_COLOR
        lines = _caption(person)
        cv2.rectangle(panels[0], (x0, y0), (x1, y1), color, 2)
        width = max(cv2.getTextSize((0, 0), line, (0, 0), font, 12)[2] for line in lines) + 8
        # The caption lies below the box, and is moved as far as needed to stay inside the panel.
        left = max(min(x0, panels[0].shape[1] - width), 0)
        top = min(y1, _PANEL_HEIGHT_PX - _LINE_HEIGHT_PX * len(lines))
        cv2.rectangle(panels[0], (left, top), (left + width, top + _LINE_HEIGHT_PX * len(lines)), color, -1)
        for number, line in enumerate(lines, 1):
            cv2.putText(
                panels[0], line, (left + 4, top + _LINE_HEIGHT_PX * number - 4), _TEXT_COLOR, font, 12, 500
            )
    return PIL.Image.fromarray(np.hstack(panels))


def _caption(person: Detection) -> list[str]:
    """Return a box's lines of text: its score, each sensor's share of the evidence, and its position."""
    parts = person.evidence.parts()
    lines = [
        f"{person.score:.2f}",
        *(f"{sensor} {part:+.1f}" for sensor, part in parts.items() if len(parts) > 1),
    ]
    return [*lines, "{:.1f}, {:.1f}, {:.1f} m".format(*person.position)] if person.position else lines


def _panel(kind: SensorKind, image: Image) -> Rgb:
    """Return an image as RGB of the common height. Depth and heat are shown in false colours."""
    pixels = Frame(0, image, kind, str(kind)).pixels()
    height, width = pixels.shape[:2]
    size = min(max(round(width * _PANEL_HEIGHT_PX / height), 1), _MAX_PANEL_WIDTH_PX), _PANEL_HEIGHT_PX
    if kind is SensorKind.COLOR:
        return network_input(kind, pixels, size)
    if kind is SensorKind.DEPTH:
        depth = depth_in_metres(pixels)
        nearness = (255 * (1 - depth / _MAX_DEPTH_M).clip(0, 1)).astype(np.uint8)
        colored = cv2.applyColorMap(nearness, cv2.COLORMAP_TURBO) * (depth > 0)[..., None]
    else:
        colored = cv2.applyColorMap(
            network_input(kind, pixels, (width, height))[..., 0].copy(), cv2.COLORMAP_INFERNO
        )
    return np.asarray(cv2.resize(colored[..., ::-1], size, interpolation=cv2.INTER_NEAREST))
