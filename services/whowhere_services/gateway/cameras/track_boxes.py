"""Works out where each track is in one camera's image, also in the frames that no detector has seen."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from whowhere.geometry import Box
from whowhere.results import Tracks
from whowhere_services.common.camera_model import CameraModel
from whowhere_services.common.person_view import PersonView

Views = Mapping[int, PersonView]
"""How each track's person appears in an image, by track number."""


class FrameBoxes(NamedTuple):
    """Each track's box in one image, as the camera sent it."""

    stream_id: str
    stamp_ns: int
    boxes: Mapping[int, Box]


class BoxPredictor:
    """Gives the tracks their boxes in one camera. A projected box is corrected by the last detection."""

    def __init__(self) -> None:
        self._offsets: dict[int, list[float]] = {}
        """For each track, the detector's box minus the projected box, in pixels, at the last detection."""

    def note_detections(self, projected: Views, detected: Views) -> None:
        """Note how the tracks' projections differ from their detections in the same frame."""
        self._offsets = {
            number: np.subtract(detected[number].box, projected[number].box).tolist()
            for number in detected.keys() & projected.keys()
        }

    def from_views(self, projected: Views, camera: CameraModel) -> dict[int, Box]:
        """Return the box of each track that is visible in its projection."""
        image, boxes = Box(0, 0, camera.intrinsics.width, camera.intrinsics.height), {}
        for number, view in projected.items():
            if view.is_visible:
                box = Box(*np.add(view.box, self._offsets.get(number, 0)).tolist()).intersection(image)
                boxes[number] = box if box.area else view.box
        return boxes

    def from_tracks(self, tracks: Tracks, camera: CameraModel | None, stamp_ns: int) -> dict[int, Box]:
        """Return each track's box at a frame's stamp. With no camera model, the tracks are boxes already."""
        if camera:
            return self.from_views(project_tracks(tracks, camera, stamp_ns), camera)
        return {track.number: track.box for track in tracks.tracks if track.box}


def boxes_of(views: Views) -> dict[int, Box]:
    """Return each view's box, by track number."""
    return {number: view.box for number, view in views.items()}


def project_tracks(tracks: Tracks, camera: CameraModel, stamp_ns: int) -> Views:
    """Predict the tracks to a frame's stamp, and return the views of those that are in its image."""
    seconds = (stamp_ns - tracks.stamp_ns) / 1e9
    positions = {
        track.number: track.motion.position_after(seconds) for track in tracks.tracks if track.motion
    }
    views = camera.views(list(positions.values())) if positions else []
    return {number: view for number, view in zip(positions, views, strict=True) if view}
