"""A detector's answer as a picture: each sensor's image side by side, with the boxes on the first."""

from collections.abc import Mapping

import cv2
import numpy as np
import PIL.Image

from whowhere.images import Image, Rgb
from whowhere.readings import Frame, SensorKind
from whowhere.results.detections import LIKELY, Detection, Detections
from whowhere_services.detector.networks.preprocessing import metres, rendered

_HEIGHT, _WIDEST, _LINE = 480, 1920, 16
_LIKELY, _UNLIKELY, _INK = (70, 210, 130), (150, 165, 190), (24, 27, 33)
_FARTHEST_M = 8.0


def draw_detections(images: Mapping[SensorKind, Image], found: Detections) -> PIL.Image.Image:
    panels = [_panel(kind, image) for kind, image in images.items()]
    scale = np.tile(np.divide(panels[0].shape[1::-1], next(iter(images.values())).size()), 2)
    font = cv2.FontFace("sans")
    for person in reversed(found.people):
        x0, y0, x1, y1 = np.multiply(person.box, scale).astype(int).tolist()
        color, lines = _LIKELY if person.score >= LIKELY else _UNLIKELY, _caption(person)
        cv2.rectangle(panels[0], (x0, y0), (x1, y1), color, 2)
        width = max(cv2.getTextSize((0, 0), line, (0, 0), font, 12)[2] for line in lines) + 8
        left, top = max(min(x0, panels[0].shape[1] - width), 0), min(y1, _HEIGHT - _LINE * len(lines))
        cv2.rectangle(panels[0], (left, top), (left + width, top + _LINE * len(lines)), color, -1)
        for number, line in enumerate(lines, 1):
            cv2.putText(panels[0], line, (left + 4, top + _LINE * number - 4), _INK, font, 12, 500)
    return PIL.Image.fromarray(np.hstack(panels))


def _caption(person: Detection) -> list[str]:
    parts = person.evidence.parts()
    lines = [
        f"{person.score:.2f}",
        *(f"{sensor} {part:+.1f}" for sensor, part in parts.items() if len(parts) > 1),
    ]
    return [*lines, "{:.1f}, {:.1f}, {:.1f} m".format(*person.position)] if person.position else lines


def _panel(kind: SensorKind, image: Image) -> Rgb:
    pixels = Frame(0, image, kind, str(kind)).pixels()
    height, width = pixels.shape[:2]
    size = min(max(round(width * _HEIGHT / height), 1), _WIDEST), _HEIGHT
    if kind is SensorKind.COLOR:
        return rendered(kind, pixels, size)
    if kind is SensorKind.DEPTH:
        depth = metres(pixels)
        nearness = (255 * (1 - depth / _FARTHEST_M).clip(0, 1)).astype(np.uint8)
        colored = cv2.applyColorMap(nearness, cv2.COLORMAP_TURBO) * (depth > 0)[..., None]
    else:
        colored = cv2.applyColorMap(
            rendered(kind, pixels, (width, height))[..., 0].copy(), cv2.COLORMAP_INFERNO
        )
    return np.asarray(cv2.resize(colored[..., ::-1], size, interpolation=cv2.INTER_NEAREST))
