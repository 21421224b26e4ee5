"""Reads a rig file, in which the user says what a recording or a robot does not say about its sensors."""

from pathlib import Path

from whowhere_tools.ros.convert.sensor_config import RigFile, SensorConfig

__all__ = ["RigFile", "SensorConfig", "read_rig"]


def read_rig(path: Path | None) -> RigFile:
    if path is None:
        return RigFile()
    # Here, since its libraries would add to the start of every replay.
    from whowhere_tools.sources.rig_syntax import sections

    return RigFile(sections(path))
