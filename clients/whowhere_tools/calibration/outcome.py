"""Calibrates one camera, decides which values the data settle, and says what to record for the rest."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from whowhere.errors import InvalidInputError
from whowhere.geometry import Transform
from whowhere_services.common.checks.calibrations import GIVE_LENS
from whowhere_tools.calibration.camera_boxes import CameraBoxes
from whowhere_tools.calibration.collector import LEVEL_CAMERA, CameraData, PeopleInScan
from whowhere_tools.calibration.config import CalibrationConfig
from whowhere_tools.calibration.laser_paths import LaserPaths
from whowhere_tools.calibration.measurement_model import Unknowns
from whowhere_tools.calibration.solver import Solution, settled_limits, solve
from whowhere_tools.calibration.surfaces import Surfaces

MOUNT_KEYS = ("x", "y", "z", "roll_deg", "pitch_deg", "yaw_deg")
CLOCK_KEY = "clock_offset_s"
# Two clocks differ if they are this many standard deviations apart.
_CLEARLY = 3.0

RECORD_WALKERS = "record half a minute of people walking about, 1.5 to 5 m away, in view of laser and camera"
_ACROSS = "record people who cross the whole image, from side to side"
_NEAR_AND_FAR = "record people both near the camera and 5 m or more from it"
_WHOLE = "record adults seen from head to foot, both near and far, or let a depth camera see open floor"
_ADVICE = {
    "x": _ACROSS,
    "y": _NEAR_AND_FAR,
    "z": _WHOLE,
    "roll_deg": _ACROSS,
    "pitch_deg": _WHOLE,
    "yaw_deg": _NEAR_AND_FAR,
    CLOCK_KEY: "record people who cross the image both ways at a brisk pace, or turn the robot to and fro",
}
_BREAK_SYMMETRY = "record people who walk irregularly, and not in step, in a row or in a circle"


class Value(NamedTuple):
    """Holds one value of a rig file, in that file's unit: metres, degrees or seconds."""

    key: str
    given: float | None
    found: float
    deviation: float
    advice: str
    """This says what to record to settle the value. It is empty if the value is settled."""

    @property
    def written(self) -> float | None:
        """This goes into the rig file. A value that is not settled stays as it was given."""
        return self.given if self.advice else self.found


@dataclass(frozen=True)
class Outcome:
    """Holds what was found for one camera. `values` has those of `MOUNT_KEYS`, and then the clock offset."""

    camera: CameraData
    values: Sequence[Value]
    solution: Solution

    @property
    def mount(self) -> Transform | None:
        """This is the new optical frame in the base frame. It is None if nothing of it can be written."""
        values = self.values[: len(MOUNT_KEYS)]
        numbers = [each.written for each in values if each.written is not None]
        if len(numbers) < len(values) or all(each.advice for each in values):
            return None
        return Unknowns(*numbers[:3], *map(math.radians, numbers[3:])).housing @ LEVEL_CAMERA

    @property
    def later_s(self) -> float:
        """This is to be added to the camera's clock offset."""
        return 0.0 if self.values[-1].advice else self.solution.values.clock_s

    @property
    def depth_later_s(self) -> float:
        """This is to be added to a depth companion's offset too, if its clock is clearly not the camera's."""
        found, deviation = self.solution.values.depth_clock_s, self.solution.deviations.depth_clock_s
        return found if abs(found) > _CLEARLY * deviation and not self.values[-1].advice else 0.0


def rig_values(mount: Transform) -> list[float]:
    """Return the values of `MOUNT_KEYS` for a camera that has this optical frame in the base frame."""
    return _in_rig_units(Unknowns.of_housing(mount @ LEVEL_CAMERA.inverse()))


def calibrate_camera(
    camera: CameraData, scans: Sequence[PeopleInScan], clock_offset_s: float, config: CalibrationConfig
) -> Outcome:
    """Solve for one camera. `clock_offset_s` is what has been added to its stamps already.

    Raises `InvalidInputError`, with the cause and its fix, if nothing can be found.
    """
    if not camera.lens:
        raise InvalidInputError(f"it has no intrinsics that fit its images; {GIVE_LENS}")
    if camera.has_moved:
        raise InvalidInputError("its mount on tf changes; hold it still while you record")
    start_ns = scans[0].placed.stamp_ns
    boxes, paths = CameraBoxes.of(camera, start_ns), LaserPaths.of(scans, start_ns)
    if not len(boxes.times_s):
        sideways = (
            "if it is on its side or upside down, give that as `roll_deg` of its `mount` in a --rig file"
        )
        raise InvalidInputError(f"it saw nobody; {RECORD_WALKERS}; {sideways}")
    if not paths.paths:
        raise InvalidInputError(f"the laser saw nobody; {RECORD_WALKERS}")

    given = camera.calibration.mount
    start = Unknowns.of_housing(camera.turns.mount(given) @ LEVEL_CAMERA.inverse()) if given else None
    solution = solve(boxes, paths, Surfaces(camera.depth_points, scans), start, config)
    if solution.matches < config.least_matches:
        text = f"only {solution.matches} of its {len(boxes.times_s)} boxes match people whom the laser saw"
        raise InvalidInputError(f"{text}, and {config.least_matches} must; {RECORD_WALKERS}")

    found = rig_values(camera.turns.back.mount(solution.values.housing @ LEVEL_CAMERA))
    columns = zip(
        (*MOUNT_KEYS, CLOCK_KEY),
        (*(rig_values(given) if given else [None] * len(MOUNT_KEYS)), clock_offset_s),
        (*found, clock_offset_s + solution.values.clock_s),
        (*_in_rig_units(solution.deviations), solution.deviations.clock_s),
        (each <= limit for each, limit in zip(solution.deviations, settled_limits(config), strict=False)),
        strict=True,
    )
    values = [
        Value(key, before, after, deviation, "" if is_settled else _advice(key, solution))
        for key, before, after, deviation, is_settled in columns
    ]
    return Outcome(camera, values, solution)


def _advice(key: str, solution: Solution) -> str:
    return f"another mount fits almost as well; {_BREAK_SYMMETRY}" if solution.has_rival else _ADVICE[key]


def _in_rig_units(values: Unknowns) -> list[float]:
    return [*values[:3], *map(math.degrees, values[3:6])]
