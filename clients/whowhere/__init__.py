"""This is the whowhere SDK. It has a client for each service, and typed values for what they exchange.

A robot's own program should start with `Robot`. `docs/reference/api.md` has examples.
"""

from whowhere.async_identity import AsyncIdentityClient
from whowhere.clouds import CloudReducer
from whowhere.cropping import crop
from whowhere.detector import AsyncDetectorClient, DetectorClient
from whowhere.errors import (
    InvalidInputError,
    LimitError,
    NotFoundError,
    RefusedError,
    ReplacedError,
    UnauthenticatedError,
    UnavailableError,
    WhowhereError,
)
from whowhere.faults import Fault, FaultCode
from whowhere.following import Follower, FollowerConfig, Target, TargetState
from whowhere.gateway import AsyncGatewayClient, GatewayClient
from whowhere.geometry import Box, Transform
from whowhere.identity import IdentityClient, Outfit
from whowhere.images import Image
from whowhere.lens import Intrinsics
from whowhere.maps import Area, FloorMap, Layout
from whowhere.prediction import Prediction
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
from whowhere.results.detections import Evidence, Position
from whowhere.results.gallery import AuditRecord, Enrolled, OutfitSummary, Profile, ProfilePage, Verification
from whowhere.results.history import EventFilter, EventPage, RobotStatus, Visit
from whowhere.results.identifications import Face
from whowhere.results.sightings import Event, EventKind, Sighting
from whowhere.robot import AsyncRobot, Connection, Robot
from whowhere.scenes import Scene
from whowhere.site import SiteClient
from whowhere.tracker import (
    Coverage,
    ImageBoxes,
    ImageMotion,
    Observation,
    Observations,
    PlacedScan,
    TrackerClient,
)

__all__ = [
    "Area",
    "AsyncDetectorClient",
    "AsyncGatewayClient",
    "AsyncIdentityClient",
    "AsyncRobot",
    "AuditRecord",
    "Box",
    "Calibration",
    "Candidate",
    "CloudReducer",
    "Connection",
    "Coverage",
    "Detection",
    "Detections",
    "DetectorClient",
    "Enrolled",
    "Event",
    "EventFilter",
    "EventKind",
    "EventPage",
    "Evidence",
    "Face",
    "Fault",
    "FaultCode",
    "FloorMap",
    "Follower",
    "FollowerConfig",
    "Frame",
    "GatewayClient",
    "Identification",
    "Identity",
    "IdentityClient",
    "Image",
    "ImageBoxes",
    "ImageMotion",
    "Intrinsics",
    "InvalidInputError",
    "Layout",
    "LimitError",
    "Mode",
    "Motion",
    "NotFoundError",
    "Observation",
    "Observations",
    "Outfit",
    "OutfitSummary",
    "People",
    "Person",
    "PlacedScan",
    "Pose",
    "Position",
    "Prediction",
    "Problem",
    "Profile",
    "ProfilePage",
    "Reading",
    "RefusedError",
    "ReplacedError",
    "Robot",
    "RobotStatus",
    "Scan",
    "Scene",
    "SensorKind",
    "SensorState",
    "SensorStatus",
    "Sighting",
    "SiteClient",
    "Target",
    "TargetState",
    "Track",
    "TrackerClient",
    "Tracks",
    "Transform",
    "UnauthenticatedError",
    "UnavailableError",
    "Verification",
    "Visit",
    "WhowhereError",
    "crop",
]
