"""Checks a robot's sensors, clocks, odometry and calibration.

`docs/reference/checks.md` describes each check.

The checks do no I/O. `common/reading_validator.py` applies them in the same way to live streams, replays and
`whowhere doctor`.
"""

from typing import NamedTuple

from whowhere.errors import InvalidInputError
from whowhere.faults import FaultCode


class Finding(NamedTuple):
    """Describes a fault that a check found.

    `text` says what is wrong and then, after a semicolon, how to fix it.
    """

    code: str
    text: str
    is_fatal: bool = False
    """If this is True, the sensor's readings are left out for as long as the fault lasts."""


class FaultError(InvalidInputError):
    """A reading cannot be used, for a reason that has a code."""

    def __init__(self, code: str, text: str) -> None:
        super().__init__(text)
        self.code = code


def code_of(error: InvalidInputError) -> str:
    """Return the fault code with which to report an error about a reading."""
    return error.code if isinstance(error, FaultError) else FaultCode.INVALID_READING
