"""The checks on a robot's sensors, clocks, odometry and calibration. `docs/checks.md` describes them.

They do no I/O. `gateway/intake.py` applies them, for live streams, replays and `whowhere doctor` alike.
"""

from typing import NamedTuple

from whowhere.errors import InvalidInputError
from whowhere.faults import FaultCode


class Finding(NamedTuple):
    """What a check found. `text` says what is wrong and then, after a semicolon, how to fix it."""

    code: str
    text: str
    is_fatal: bool = False
    """The sensor's readings must be left out for as long as this lasts."""


class FaultError(InvalidInputError):
    """A reading cannot be used, for a reason that has a code."""

    def __init__(self, code: str, text: str) -> None:
        super().__init__(text)
        self.code = code


def code_of(error: InvalidInputError) -> str:
    return error.code if isinstance(error, FaultError) else FaultCode.INVALID_READING
