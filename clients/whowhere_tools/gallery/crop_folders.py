"""Writes a folder of crops for each person in a recording, for the user to rename and enrol."""

import shlex
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from whowhere.detector import DetectorClient
from whowhere.errors import InvalidInputError
from whowhere.gateway import GatewayClient
from whowhere.readings import SensorKind
from whowhere.results import Mode
from whowhere_services import NAMES
from whowhere_tools.gallery.labelled_crops import Crop, boxes_to_cut, crops_by_label
from whowhere_tools.operations.connect import Endpoint
from whowhere_tools.operations.local_services import local_services
from whowhere_tools.output.files import OutputFolder
from whowhere_tools.output.gallery_text import counted
from whowhere_tools.output.terminal import ProblemLog, say, with_progress
from whowhere_tools.sources.playback import Playback
from whowhere_tools.sources.recording import RecordedFile, without_problems

# Fewer crops than this make a poor outfit, and are often of somebody who has another folder.
_LEAST_CROPS = 3


def write_crop_folders(recording: RecordedFile, out: OutputFolder, overrides: Sequence[str]) -> None:
    """Write a subfolder for each person who is seen clearly, and tell the user what to do next."""
    if SensorKind.COLOR not in recording.kinds:
        raise InvalidInputError("the recording has no colour images to cut crops from")
    out.check()
    everybody = _crops_of_each_person(recording, overrides)
    people = [crops for crops in everybody if len(crops) >= _LEAST_CROPS]
    if not people:
        raise InvalidInputError(
            "nobody in the recording is seen clearly, from head to feet; `whowhere doctor` checks the cameras"
        )
    digits = len(str(len(people)))
    folders = {f"person {number:0{digits}}": crops for number, crops in enumerate(people, 1)}
    # No two files have the same name, so that the user can move them from one folder to another.
    ordered = [(name, crop) for name, crops in folders.items() for crop in crops]
    out.write(
        (Path(name, f"{crop.stamp_ns}-{number}.jpg"), crop.image.message.file)
        for number, (name, crop) in enumerate(ordered, 1)
    )
    for name, crops in folders.items():
        say(f"{name}: {counted(len(crops), 'crop')}")
    if left_out := len(everybody) - len(people):
        say(f"Left out: {counted(left_out, 'more folder')} with fewer than {_LEAST_CROPS} crops.")
    say("Look at the pictures. Give each folder its person's name, and delete those of everybody else.")
    say(f"Then run: whowhere enroll {shlex.quote(str(out.path))}")


def _crops_of_each_person(recording: RecordedFile, overrides: Sequence[str]) -> list[list[Crop]]:
    """Replay the recording to label its people, and read it once more to cut their crops."""
    with ExitStack() as stack:
        # The identity service describes the crops for the labels. Its gallery stays empty.
        gallery = Path(stack.enter_context(tempfile.TemporaryDirectory()), "gallery.db")
        services = stack.enter_context(local_services(NAMES, gallery, changes=overrides))
        gateway = stack.enter_context(Endpoint.local(services["gateway"]).open(GatewayClient))
        detector = stack.enter_context(Endpoint.local(services["detector"]).open(DetectorClient))
        problems = stack.enter_context(closing(ProblemLog()))

        say(f"Looking for people in {recording.summary}.")
        readings = without_problems(recording.readings(), problems.report)
        outcomes = gateway.stream("crops", readings, Mode.REPLAY, batched=True)
        results = without_problems(outcomes, problems.report)
        wanted = boxes_to_cut(with_progress(results, "replaying", recording.result_count))
        # The replay has reported every problem of the readings already.
        playback = Playback(with_progress(recording.readings(), "cutting", None), report=lambda _: None)
        return list(crops_by_label(playback, wanted, detector.detect).values())
