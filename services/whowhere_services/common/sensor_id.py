"""The key under which each of a robot's sensors is kept."""

from typing import Protocol

from whowhere.readings import SensorKind

SensorId = tuple[SensorKind, str]
"""A sensor's kind and name. The kind is needed, since an RGB-D camera may use one name for both images."""


class SensorReading(Protocol):
    """Any reading, as far as it says which sensor made it, and when."""

    @property
    def sensor(self) -> str: ...

    @property
    def kind(self) -> SensorKind: ...

    @property
    def stamp_ns(self) -> int: ...


def sensor_id(reading: SensorReading) -> SensorId:
    """Return the key of the sensor that made a reading."""
    return reading.kind, reading.sensor
