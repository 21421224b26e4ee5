"""Opens a recording with its label file and a detector, to get the crops that `whowhere enroll` sends."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path

import numpy as np

from whowhere.detector import DetectorClient
from whowhere.errors import InvalidInputError, WhowhereError
from whowhere.images import Image
from whowhere.readings import SensorKind
from whowhere.results import Detections
from whowhere_tools.gallery.enrolment import crops_by_person
from whowhere_tools.gallery.labels import read_labels
from whowhere_tools.operations.connect import Endpoint, connect
from whowhere_tools.output.gallery_text import counted
from whowhere_tools.output.terminal import ProblemLog, say, with_progress
from whowhere_tools.sources.recording import Choices, open_recording

Detect = Callable[[Image], Detections]


@contextmanager
def optional_detector(running: Endpoint | None, overrides: Sequence[str]) -> Iterator[Detect | None]:
    """Yield the `detect` function of the running detector, or of one that is started here.

    A blank image tests the detector first. If one that was started here fails the test, None is yielded.
    If the user named the detector, its failure is an error.
    """
    with connect(DetectorClient, running, overrides=overrides) as client:
        try:
            client.detect(np.zeros((96, 128, 3), np.uint8))
        except WhowhereError as error:
            if running:
                raise
            say(f"Going on without the detector, so crops are cut by the labels alone: {error}")
        else:
            yield client.detect
            return
    yield None


def crops_of_recording(
    path: Path,
    topics: Choices,
    rig: Path | None,
    label_file: Path,
    detector: AbstractContextManager[Detect | None],
) -> dict[str, list[Image]]:
    """Return each labelled person's crops. `detector` is entered only after the files have been checked."""
    recording, labels = open_recording(path, topics, rig), read_labels(label_file)
    if SensorKind.COLOR not in recording.kinds:
        raise InvalidInputError(f"{path} has no colour images to enrol from")
    hidden: list[str] = []
    with closing(ProblemLog()) as problems, detector as detect:
        readings = with_progress(recording.readings(), "reading", None)
        crops = crops_by_person(readings, labels, problems.report, detect, hidden.append)
    for person, count in sorted(Counter(hidden).items()):
        say(f"{person}: left out {counted(count, 'frame')} in which somebody stands in front of them")
    if not any(crops.values()):
        raise InvalidInputError("no label puts a whole person in view; are x and y in the replay's frame?")
    return crops
