"""Cuts one person's picture from a watched scene, for a human to look at. Nothing here stores it."""

import math
from dataclasses import dataclass

import numpy as np
import PIL.Image

from whowhere.geometry import Box
from whowhere.images import Image
from whowhere.readings import Frame, SensorKind
from whowhere.results import People
from whowhere.scenes import Scene
from whowhere_services.common.orientation import QuarterTurns

# The picture reaches past the box by this share of the box's longer side, so that head and feet are whole.
_MARGIN = 0.08
# A box that ends this close to the image's edge, in pixels, probably shows only part of the person.
_EDGE_PX = 2
# Half a person tells less than a whole one who is a third as tall, since the head may be the missing half.
_CUT_OFF_WEIGHT = 0.3


@dataclass(frozen=True)
class PersonInFrame:
    """Says where one camera's frame shows a person. The frame is decoded only by `picture`."""

    frame: Frame
    box: Box
    turns: QuarterTurns
    """These bring the person upright, if the camera is mounted on its side or upside down."""
    quality: float
    """This is the person's height in pixels, reduced if the image's edge or somebody else hides a part."""

    def picture(self, longest_side: int = 320) -> bytes:
        """Return the upright person as a JPEG file. Raise `InvalidInputError` if the frame is damaged."""
        box, margin = self.box, _MARGIN * max(self.box.width, self.box.height)
        rows = slice(max(math.floor(box.y0 - margin), 0), math.ceil(box.y1 + margin))
        columns = slice(max(math.floor(box.x0 - margin), 0), math.ceil(box.x1 + margin))
        picture = PIL.Image.fromarray(self.turns.pixels(self.frame.image.rgb()[rows, columns]))
        picture.thumbnail((longest_side, longest_side))
        return Image.jpeg(np.asarray(picture), quality=85).message.file


def best_view(result: People, scene: Scene, track: int) -> PersonInFrame | None:
    """Return the best view of a track among the scene's frames, or None if none of them shows it.

    `result` and `scene` are one item of `GatewayClient.watch_scenes`. The first scene of a watch has every
    camera's frame, and later ones have only new frames.
    """
    mounts = {each.sensor: each.mount for each in scene.calibrations if each.kind is SensorKind.COLOR}
    views = []
    for camera, frame in scene.colors.items():
        boxes = {each.track.number: box for each in result.people if (box := each.track.boxes.get(camera))}
        if track not in boxes or result.image_stamps_ns.get(camera) != frame.stamp_ns:
            continue
        width, height = frame.image.size()
        box = boxes.pop(track).intersection(Box(0, 0, width, height))
        if not box.area:
            continue
        turns = QuarterTurns.of(mounts.get(camera))
        hidden = max((box.intersection(other).area / box.area for other in boxes.values()), default=0)
        is_cut_off = min(box.x0, box.y0, width - box.x1, height - box.y1) < _EDGE_PX
        quality = turns.box(box, width, height).height * (1 - hidden) * (_CUT_OFF_WEIGHT if is_cut_off else 1)
        views.append(PersonInFrame(frame, box, turns, quality))
    return max(views, key=lambda view: view.quality, default=None)
