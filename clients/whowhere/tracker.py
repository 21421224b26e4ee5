"""The tracker's client: scans or boxes in, tracks out."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from whowhere import limits
from whowhere.errors import InvalidInputError
from whowhere.geometry import Box, Transform
from whowhere.readings import IMAGE_FRAME, Scan, checked_frame
from whowhere.results import Problem, Tracks
from whowhere.transport import Client
from whowhere.v1 import tracker_pb2, tracker_pb2_grpc


@dataclass(frozen=True)
class PlacedScan:
    """A scan, and where the laser then was in the frame to track in."""

    scan: Scan
    frame: str
    laser: Transform

    @property
    def stamp_ns(self) -> int:
        return self.scan.stamp_ns

    def to_request(self) -> tracker_pb2.TrackRequest:
        placed = tracker_pb2.PlacedScan(
            scan=self.scan.to_proto(), frame=self.frame, laser=self.laser.to_proto()
        )
        return tracker_pb2.TrackRequest(scan=placed)

    @classmethod
    def from_proto(cls, message: tracker_pb2.PlacedScan) -> PlacedScan:
        scan = Scan.from_proto(message.scan)
        frame = checked_frame(message.frame or scan.sensor)
        placed = message.HasField("laser")
        return cls(
            scan, frame, Transform.from_proto(message.laser, "the laser's pose") if placed else Transform()
        )


@dataclass(frozen=True)
class ImageBoxes:
    """The people found in one frame of a fixed camera."""

    stamp_ns: int
    boxes: Sequence[Box]
    sensor: str = "color"

    frame = IMAGE_FRAME

    def to_request(self) -> tracker_pb2.TrackRequest:
        boxes = [box.to_proto() for box in self.boxes]
        message = tracker_pb2.ImageBoxes(sensor=self.sensor, stamp_ns=self.stamp_ns, boxes=boxes)
        return tracker_pb2.TrackRequest(boxes=message)

    @classmethod
    def from_proto(cls, message: tracker_pb2.ImageBoxes) -> ImageBoxes:
        limits.at_most(limits.TRACKS, len(message.boxes), "boxes")
        boxes = [Box.from_proto(box) for box in message.boxes]
        if not all(min(box.width, box.height) >= 1 and all(abs(edge) < 1e6 for edge in box) for box in boxes):
            raise InvalidInputError("a box must be finite, and at least a pixel wide and high")
        return cls(message.stamp_ns, boxes, message.sensor)


def outcome(response: tracker_pb2.TrackResponse) -> Tracks | Problem:
    if response.HasField("problem"):
        return Problem.from_proto(response.problem)
    return Tracks.from_proto(response.tracks)


class TrackerClient(Client):
    service = "tracker"

    def track(self, readings: Iterable[Scan | PlacedScan | ImageBoxes]) -> Iterator[Tracks | Problem]:
        """One answer for each reading. A plain scan is tracked in its laser's frame."""
        placed = (
            PlacedScan(each, each.sensor, Transform()) if isinstance(each, Scan) else each
            for each in readings
        )
        requests = (each.to_request() for each in placed)
        return map(outcome, self._exchange(tracker_pb2_grpc.TrackerStub(self._channel).Track, requests))
