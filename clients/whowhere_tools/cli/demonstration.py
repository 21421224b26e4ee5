"""`demo`."""

import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from whowhere.detector import DetectorClient
from whowhere_services import NAMES
from whowhere_tools.cli.gallery import enroll_all
from whowhere_tools.cli.outputs import Outputs
from whowhere_tools.cli.streaming import stream
from whowhere_tools.cli.terminal import ProblemLog, say
from whowhere_tools.enrolment import crops_by_person
from whowhere_tools.local import local_services
from whowhere_tools.simulator.figures import CAST
from whowhere_tools.simulator.simulation import Simulation, introductions
from whowhere_tools.view import serving

_ROBOT = "simulated"
_DAY_S = 86_400


def demo(
    seed: int,
    seconds: float,
    changes: Sequence[str] | None,
    outputs: Outputs,
    rate: float | None,
    *,
    watch: bool,
) -> None:
    outputs.refuse_to_overwrite()
    stranger = CAST[1]
    with (
        tempfile.TemporaryDirectory() as folder,
        local_services(NAMES, Path(folder, "gallery.db"), changes=changes) as services,
        serving(gateway := services["gateway"].address, identity := services["identity"].address) as page,
    ):
        say(f"The four services are up. Enrolling the simulated people, all but {stranger.name}.")
        readings, labels = introductions([figure for figure in CAST if figure is not stranger], seed)
        with DetectorClient(services["detector"].address) as detector:
            enroll_all(identity, crops_by_person(readings, labels, ProblemLog().report, detector.detect))
        if watch:
            greeting = f"The simulated robot sets off; Ctrl-C stops it. Watch it at {page}"
            with suppress(KeyboardInterrupt):
                stream(gateway, _ROBOT, Simulation(seed, _DAY_S), outputs, greeting, rate or 1, record=True)
        else:
            say(f"The live view is at {page} while this runs; --watch keeps it running in real time.")
            stream(gateway, _ROBOT, Simulation(seed, seconds), outputs, "The simulated robot sets off.", rate)
    outputs.say_written()
