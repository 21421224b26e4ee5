"""Defines the problem, with which a stream reports a bad reading and goes on."""

from __future__ import annotations

from dataclasses import dataclass

from whowhere import limits
from whowhere.faults import FaultCode
from whowhere.v1 import sensors_pb2


@dataclass(frozen=True)
class Problem:
    """Reports a reading that could not be used in full, or the start of a fault.

    `stamp_ns` is the reading's stamp, in nanoseconds on the robot's clock. `cause` is for people to read.
    `code` is for programs, and is usually one of `FaultCode`.
    """

    sensor: str
    stamp_ns: int
    cause: str
    code: str = FaultCode.INVALID_READING

    def to_proto(self) -> sensors_pb2.Problem:
        sensor = self.sensor[: limits.NAME_CHARACTERS]
        return sensors_pb2.Problem(
            sensor=sensor, stamp_ns=self.stamp_ns, cause=self.cause, code=str(self.code)
        )

    @classmethod
    def from_proto(cls, message: sensors_pb2.Problem) -> Problem:
        return cls(message.sensor, message.stamp_ns, message.cause, message.code)


def unrecognized_answer(service: str) -> Problem:
    """Return what stands in for an answer of a new kind, on a stream that has one answer for each request."""
    cause = f"the {service} gave a kind of answer that this release does not know; upgrade whowhere"
    return Problem("", 0, cause, "unrecognized_answer")
