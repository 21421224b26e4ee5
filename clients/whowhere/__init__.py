"""The whowhere SDK: typed values, and a client for each service."""

from whowhere.detector import DetectorClient
from whowhere.errors import InvalidInputError, LimitError, ReplacedError, UnavailableError, WhowhereError
from whowhere.gateway import GatewayClient
from whowhere.geometry import Box, Transform
from whowhere.identity import IdentityClient
from whowhere.images import Image
from whowhere.lens import Intrinsics
from whowhere.readings import Calibration, Frame, Pose, Reading, Scan, SensorKind
from whowhere.results import (
    Candidate,
    Detection,
    Detections,
    Identification,
    Identity,
    Mode,
    Motion,
    People,
    Person,
    Problem,
    SensorState,
    SensorStatus,
    Track,
    Tracks,
)
from whowhere.tracker import ImageBoxes, PlacedScan, TrackerClient

__all__ = [
    "Box",
    "Calibration",
    "Candidate",
    "Detection",
    "Detections",
    "DetectorClient",
    "Frame",
    "GatewayClient",
    "Identification",
    "Identity",
    "IdentityClient",
    "Image",
    "ImageBoxes",
    "Intrinsics",
    "InvalidInputError",
    "LimitError",
    "Mode",
    "Motion",
    "People",
    "Person",
    "PlacedScan",
    "Pose",
    "Problem",
    "Reading",
    "ReplacedError",
    "Scan",
    "SensorKind",
    "SensorState",
    "SensorStatus",
    "Track",
    "TrackerClient",
    "Tracks",
    "Transform",
    "UnavailableError",
    "WhowhereError",
]
