"""Runs `whowhere calibrate`: reads a robot's readings, calibrates each camera, and writes what it found."""

import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

from whowhere.errors import InvalidInputError
from whowhere.faults import FaultCode
from whowhere.geometry import Transform
from whowhere.readings import Calibration, Reading, SensorKind
from whowhere.results import Problem
from whowhere_services.common.checks.calibrations import GIVE_MOUNT
from whowhere_tools.calibration.collector import Collector, PeopleInScan, pose_by_mounts
from whowhere_tools.calibration.config import CalibrationConfig
from whowhere_tools.calibration.outcome import RECORD_WALKERS, Outcome, calibrate_camera
from whowhere_tools.calibration.picture import before_and_after
from whowhere_tools.calibration.rig_output import RIG_FILE, RigOutput
from whowhere_tools.calibration.services import Services
from whowhere_tools.calibration.tf_command import tf_command
from whowhere_tools.output.files import OutputFile
from whowhere_tools.output.scan_overlay import save_picture
from whowhere_tools.output.terminal import ProblemLog, say, show, with_progress
from whowhere_tools.ros.bag.recording import BagRecording
from whowhere_tools.ros.convert.shared_topics import topic_of
from whowhere_tools.ros.convert.translator import Translator
from whowhere_tools.sources.live_ros import listen
from whowhere_tools.sources.recording import Choices, open_recording
from whowhere_tools.sources.rig_file import RigFile, read_rig

_NEEDS_SENSORS = "calibration needs a laser and a camera"


class Source(NamedTuple):
    """Gives a robot's readings, and the translator that has made them so far."""

    items: Iterable[Reading | Problem]
    translator: Callable[[], Translator | None]

    @classmethod
    def of_recording(cls, path: Path, topics: Choices, rig: Path | None) -> "Source":
        recording = open_recording(path, topics, rig)
        if not isinstance(recording, BagRecording):
            raise InvalidInputError(f"{_NEEDS_SENSORS}, and {path} is a video")
        say(f"Reading {recording.summary}.")
        return cls(recording.readings(), lambda: recording.translator)

    @classmethod
    def of_ros(
        cls, topics: Choices, rig: Path | None, domain: int, loopback: bool, seconds: float
    ) -> "Source":
        listener, items = listen(topics, read_rig(rig), domain, loopback, seconds, say)
        say("Have people walk about in view of the laser and the cameras now.")
        return cls(items, lambda: listener.translator)


class Files(NamedTuple):
    """Names the rig file that was given, and the files to write."""

    rig: Path | None
    out: Path
    picture: Path | None


def calibrate(source: Source, seconds: float, files: Files, services: Services, as_json: bool) -> bool:
    """Calibrate every camera from the first `seconds` of a source. Returns whether all values are settled."""
    rig = read_rig(files.rig)
    collector = _collect(source, seconds, rig, services)
    translator = source.translator()
    if not (translator and collector.rig.lasers and collector.cameras):
        heard = translator.summary if translator else "nothing"
        raise InvalidInputError(f"{_NEEDS_SENSORS} that both give readings, and it has {heard}")
    for laser in collector.rig.lasers.values():
        if not laser.mount:
            text = f"the cameras are placed from the laser, and the mount of {laser.sensor} is not known"
            raise InvalidInputError(f"{text}; {GIVE_MOUNT}")
    scans = collector.track(services.tracker)
    if len(scans) < 2:
        raise InvalidInputError("the laser gave no usable scans; `whowhere doctor` says why")
    if not any(each.has_people or not each.lens for each in collector.cameras.values()) and not any(
        each.tracks.tracks for each in scans
    ):
        raise InvalidInputError(f"neither the laser nor a camera saw anybody; {RECORD_WALKERS}")

    configs, outcomes, failures = rig.sensor_configs(translator.sensors), [], []
    for name, camera in collector.cameras.items():
        offset_s = configs[name].clock_offset_ns / 1e9
        try:
            outcomes.append(calibrate_camera(camera, scans, offset_s, CalibrationConfig()))
        except InvalidInputError as error:
            failures.append(f"{name} cannot be calibrated: {error}")
    if not outcomes:
        raise InvalidInputError(". ".join(failures))

    for outcome in outcomes:
        _print(outcome, _tf_command(outcome, collector, translator), as_json)
    for failure in failures:
        say(f"{failure}.")
    _write(outcomes, collector, scans, translator, files)
    return not failures and not any(value.advice for outcome in outcomes for value in outcome.values)


def _collect(source: Source, seconds: float, rig: RigFile, services: Services) -> Collector:
    with closing(ProblemLog()) as problems:

        def report(problem: Problem) -> None:
            # A missing mount is what this command is here to find.
            if problem.code != FaultCode.NO_MOUNT:
                problems.report(problem)

        collector = Collector(lambda: services.detector, report, partial(_companion_pose, source, rig))
        for item in with_progress(source.items, "reading", None):
            if isinstance(item, Problem):
                report(item)
            else:
                collector.push(item)
            if collector.seconds > seconds:
                say(f"Only the first {seconds:g} s are used; --seconds changes that.")
                break
        collector.finish()
    return collector


def _companion_pose(
    source: Source, rig: RigFile, camera: Calibration, companion: Calibration
) -> Transform | None:
    """Return a companion's optical frame in its camera's.

    That comes from tf, which has the maker's values, unless the rig file places both sensors.
    """
    translator = source.translator()
    assert translator, "a reading has come from it"
    configs = rig.sensor_configs(translator.sensors)
    if all(each.sensor in configs and configs[each.sensor].body for each in (camera, companion)):
        return pose_by_mounts(camera, companion)
    return translator.mounts.tree.lookup(camera.frame, companion.frame) or pose_by_mounts(camera, companion)


def _tf_command(outcome: Outcome, collector: Collector, translator: Translator) -> str | None:
    camera, mounts = outcome.camera, translator.mounts
    own = {camera.calibration.sensor, *(each.sensor for each, _ in camera.companions)}
    sensors = *collector.rig.lasers.values(), *collector.rig.cameras.values()
    others = [each.frame for each in sensors if each.sensor not in own]
    mount = outcome.mount
    return tf_command(mounts.tree, mounts.base, camera.calibration.frame, mount, others) if mount else None


def _print(outcome: Outcome, command: str | None, as_json: bool) -> None:
    name, solution = outcome.camera.calibration.sensor, outcome.solution
    if as_json:
        values = {
            key: {"given": given, "found": None if advice else found, "std": deviation, "fix": advice or None}
            for key, given, found, deviation, advice in outcome.values
        }
        fields = {"matches": solution.matches, "floor": solution.has_floor, "values": values, "tf": command}
        show(json.dumps({"camera": name, **fields}))
        return
    floor = ", and depth shows the floor" if solution.has_floor else ""
    show(f"{name}: {solution.matches} boxes match the laser's people{floor}")
    show(f"  {'':14} {'given':>9} {'found':>9} {'std':>8}")
    for key, given, found, deviation, advice in outcome.values:
        digits = 1 if key.endswith("_deg") else 3
        before, after, spread = (
            "-" if each is None else f"{round(each, digits) + 0.0:.{digits}f}"
            for each in (given, None if advice else found, deviation)
        )
        show(f"  {key:14} {before:>9} {after:>9} {spread:>8}{advice and '  not settled'}")
    for advice in dict.fromkeys(value.advice for value in outcome.values if value.advice):
        show(f"  For {', '.join(each.key for each in outcome.values if each.advice == advice)}: {advice}.")
    for companion, pose in outcome.camera.companions if outcome.mount else ():
        how = "moves with it" if pose else "is taken to be at the same place, since nothing says where it is"
        show(f"  {companion.sensor} {how}.")
    if outcome.depth_later_s:
        show(
            f"  Depth has another clock, and its offset changes by a further {outcome.depth_later_s:+.3f} s."
        )
    if command:
        show("  To have the mount on tf, run this in place of whatever publishes that edge now:")
        show(f"  {command}")


def _write(
    outcomes: Sequence[Outcome],
    collector: Collector,
    scans: Sequence[PeopleInScan],
    translator: Translator,
    files: Files,
) -> None:
    if not (outcomes := [each for each in outcomes if each.mount or each.later_s]):
        say(f"Too little is settled, so {files.out} was not written.")
        return
    rig = RigOutput(files.rig, files.out, translator.sensors, translator.kinds_with_several)
    for outcome in outcomes:
        rig.add(outcome)
    # If tf's base frame is only a guess, any mount in a rig file ends that guess, so the lasers need theirs.
    for laser in collector.rig.lasers.values() if translator.mounts.base_is_a_guess else ():
        if laser.mount and laser.sensor == topic_of(laser.sensor):
            rig.add_laser(laser.sensor, laser.mount)
    OutputFile(files.out, RIG_FILE).write(rig.to_bytes())
    say(f"Wrote {files.out}. Give it to other commands as --rig.")
    if not files.picture:
        return
    rows = [
        before_and_after(each.camera, scans, mount, round(each.later_s * 1e9))
        for each in outcomes
        if (mount := each.mount) and each.camera.calibration.kind is SensorKind.COLOR
    ]
    if rows:
        save_picture(rows, files.picture)
    say(f"Wrote {files.picture}." if rows else "No colour camera has a new mount, so no picture was drawn.")
