"""Reads a rig file, in which the user says what a recording or a robot does not say about its sensors."""

from pathlib import Path

from whowhere_tools.ros.convert.sensor_config import RigFile, SensorConfig

__all__ = ["RigFile", "SensorConfig", "read_rig"]


def read_rig(path: Path | None) -> RigFile:
    """Read and validate a rig file. With no path, return one that has no sections."""
    if path is None:
        return RigFile()
    # It is imported here, because loading pydantic would slow the start of every replay.
    from whowhere_tools.sources.rig_syntax import read_sections

    return RigFile(read_sections(path))
