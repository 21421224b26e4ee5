"""What every service does with a bad reading on a stream."""

from typing import Protocol

from whowhere.errors import InvalidInputError
from whowhere.results import Problem
from whowhere_services.common.checks import code_of
from whowhere_services.runtime import metrics


class Stamped(Protocol):
    @property
    def sensor(self) -> str: ...

    @property
    def stamp_ns(self) -> int: ...


def dropped_as_invalid(kind: str, reading: Stamped, error: InvalidInputError) -> Problem:
    """Count the drop, and return what to tell the sender."""
    metrics.DROPS.labels(kind, "invalid").inc()
    return Problem(reading.sensor, reading.stamp_ns, str(error), code_of(error))
