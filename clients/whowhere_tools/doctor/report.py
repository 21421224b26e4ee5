"""Defines the report in which an examination collects its findings."""

import enum
from dataclasses import dataclass, field
from typing import NamedTuple

from whowhere_tools.output.scan_overlay import ScanOverlay


class Level(enum.Enum):
    """Says how serious a finding is."""

    OK = "ok"
    NOTE = "note"
    """The subject works, but not as well as it could."""
    FAULT = "fault"


class Finding(NamedTuple):
    """Holds one line of a report: a fact about a sensor or service, and how to fix it if it is bad."""

    level: Level
    subject: str
    text: str
    fix: str = ""
    code: str = ""
    """This is the `FaultCode`, if the gateway's results would report the same fault."""


@dataclass
class Report:
    """Collects findings in the order in which they are made."""

    findings: list[Finding] = field(default_factory=list)
    overlays: dict[str, ScanOverlay] = field(default_factory=dict)
    """For each colour camera, this has an image and a scan that can be drawn together."""

    @property
    def fault_count(self) -> int:
        return sum(finding.level is Level.FAULT for finding in self.findings)

    def ok(self, subject: str, text: str) -> None:
        """Add a fact about something that works."""
        self.findings.append(Finding(Level.OK, subject, text))

    def note(self, subject: str, text: str, fix: str = "") -> None:
        """Add a remark about something that works, but could work better."""
        self.findings.append(Finding(Level.NOTE, subject, text, fix))

    def fault(self, subject: str, text: str, fix: str, code: str = "") -> None:
        """Add a fault, which makes `whowhere doctor` exit with status 1."""
        self.findings.append(Finding(Level.FAULT, subject, text, fix, code))

    def problem(self, subject: str, cause: str, code: str) -> None:
        """Add a fault from a problem's text. What follows its first semicolon, if any, is the fix."""
        text, _, fix = cause.partition("; ")
        self.fault(subject, text, fix or "check the sensor's driver", code)
