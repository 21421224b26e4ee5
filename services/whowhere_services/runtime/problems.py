"""Counts and reports a bad reading on a stream, in the same way for every service."""

from typing import Protocol

from whowhere.errors import InvalidInputError
from whowhere.results import Problem
from whowhere_services.common.checks import code_of
from whowhere_services.runtime import metrics


class Stamped(Protocol):
    """Stands for any reading or message that names its sensor and has a stamp."""

    @property
    def sensor(self) -> str: ...

    @property
    def stamp_ns(self) -> int: ...


def dropped_as_invalid(kind: str, reading: Stamped, error: InvalidInputError) -> Problem:
    """Count a reading as dropped, and return the problem to send back. `kind` labels the metric."""
    metrics.DROPS.labels(kind, "invalid").inc()
    return Problem(reading.sensor, reading.stamp_ns, str(error), code_of(error))
