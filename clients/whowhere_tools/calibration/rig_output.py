"""Writes a rig file that has the calibrated values, and everything else that the given one had."""

import io
import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from whowhere.geometry import Transform
from whowhere.readings import SensorKind
from whowhere_services.runtime.yaml_files import read_mapping
from whowhere_tools.calibration.collector import LEVEL_CAMERA
from whowhere_tools.calibration.outcome import CLOCK_KEY, MOUNT_KEYS, Outcome, rig_values
from whowhere_tools.output.files import FileKind
from whowhere_tools.sources.rig_syntax import key_name, section_name

_HEADING = b"# This rig file was written by `whowhere calibrate`.\n"
# A tenth of a millimetre, or of a millisecond, is far below what can be measured.
_DECIMALS = 4


def _has_heading(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_HEADING)) == _HEADING


RIG_FILE = FileKind("a rig file that `whowhere calibrate` wrote", _has_heading)


class RigOutput:
    """Holds the sections of the file to write. `sensors` has the kind of each of the robot's topics."""

    def __init__(
        self,
        given: Path | None,
        out: Path,
        sensors: Mapping[str, SensorKind],
        kinds_with_several: Collection[SensorKind] = (),
    ) -> None:
        """`kinds_with_several` also counts the robot's sensors that this run leaves out."""
        self._sensors, self._kinds_with_several = sensors, kinds_with_several
        self._sections: dict[str, dict[str, Any]] = {
            section_name(name): {key_name(key): value for key, value in (section or {}).items()}
            for name, section in (read_mapping(given) if given else {}).items()
        }
        # The path of a lens's file is relative to the rig file, and the new one may be in another folder.
        for section in self._sections.values():
            if given and (lens := section.get("calibration")) and not Path(lens).expanduser().is_absolute():
                section["calibration"] = os.path.relpath(given.parent.resolve() / lens, out.resolve().parent)

    def add(self, outcome: Outcome) -> None:
        """Set a camera's settled values. Its companions move with it, and their clocks shift with its own."""
        camera = outcome.camera
        for sensor, pose in [(camera.calibration, None), *camera.companions]:
            section = self._section_of(sensor.sensor)
            if mount := outcome.mount:
                section["mount"] = _mount_fields(mount @ (pose or Transform()))
            is_depth_companion = sensor.kind is SensorKind.DEPTH and sensor is not camera.calibration
            later_s = outcome.later_s + (outcome.depth_later_s if is_depth_companion else 0)
            section[CLOCK_KEY] = round(float(section.get(CLOCK_KEY, 0)) + later_s, _DECIMALS)

    def add_laser(self, topic: str, mount: Transform) -> None:
        """Set a laser's mount, unless the file gives one."""
        self._section_of(topic).setdefault("mount", _mount_fields(mount @ LEVEL_CAMERA))

    def to_bytes(self) -> bytes:
        yaml, file = YAML(typ="safe", pure=True), io.BytesIO()
        yaml.default_flow_style, yaml.width = None, 120
        yaml.representer.sort_base_mapping_type_on_output = False
        yaml.dump(self._sections, file)
        return _HEADING + file.getvalue()

    def _section_of(self, topic: str) -> dict[str, Any]:
        """Return a sensor's section. It is named after the kind if no other sensor is of that kind."""
        kind, own_name = self._sensors[topic], f"/{topic.lstrip('/')}"
        # Otherwise a later command that is given another camera would take this one's mount for it.
        is_alone = list(self._sensors.values()).count(kind) == 1 and kind not in self._kinds_with_several
        if is_alone and own_name not in self._sections:
            return self._sections.setdefault(str(kind), {})
        # A topic's section replaces its kind's, so it must repeat what that says.
        return self._sections.setdefault(own_name, dict(self._sections.get(str(kind), {})))


def _mount_fields(optical_frame: Transform) -> dict[str, float]:
    # Adding 0 turns -0.0 into 0.0.
    values = (round(value, _DECIMALS) + 0.0 for value in rig_values(optical_frame))
    return dict(zip(MOUNT_KEYS, values, strict=True))
