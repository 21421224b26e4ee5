"""Defines what the services answer. The `.proto` files give each field's unit, frame and clock."""

from whowhere.results.detections import Detection, Detections
from whowhere.results.identifications import Candidate, Identification
from whowhere.results.people import Identity, Mode, People, Person, SensorState, SensorStatus
from whowhere.results.problems import Problem
from whowhere.results.tracks import Motion, Track, Tracks

__all__ = [
    "Candidate",
    "Detection",
    "Detections",
    "Identification",
    "Identity",
    "Mode",
    "Motion",
    "People",
    "Person",
    "Problem",
    "SensorState",
    "SensorStatus",
    "Track",
    "Tracks",
]
