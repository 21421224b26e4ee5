"""What an examination found."""

import enum
from dataclasses import dataclass, field
from typing import NamedTuple

from whowhere.geometry import Floats
from whowhere.readings import Calibration, Frame


class Level(enum.Enum):
    OK = "ok"
    NOTE = "note"
    """It works, with less than it could."""
    FAULT = "fault"


class Finding(NamedTuple):
    level: Level
    subject: str
    text: str
    fix: str = ""
    code: str = ""
    """A `FaultCode`, for a fault that results would carry too."""


class ScanOverlay(NamedTuple):
    """A colour frame, its camera, and the lasers' returns at that time: x, y and z in the base frame."""

    frame: Frame
    camera: Calibration
    returns: Floats


@dataclass
class Report:
    findings: list[Finding] = field(default_factory=list)
    overlay: ScanOverlay | None = None

    @property
    def fault_count(self) -> int:
        return sum(finding.level is Level.FAULT for finding in self.findings)

    def ok(self, subject: str, text: str) -> None:
        self.findings.append(Finding(Level.OK, subject, text))

    def note(self, subject: str, text: str, fix: str = "") -> None:
        self.findings.append(Finding(Level.NOTE, subject, text, fix))

    def fault(self, subject: str, text: str, fix: str, code: str = "") -> None:
        self.findings.append(Finding(Level.FAULT, subject, text, fix, code))

    def problem(self, subject: str, cause: str, code: str) -> None:
        """A cause gives its own fix, if it knows one, after a semicolon."""
        text, _, fix = cause.partition("; ")
        self.fault(subject, text, fix or "check the sensor's driver", code)
