"""`demo`."""

import tempfile
import threading
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path

from whowhere.detector import DetectorClient
from whowhere.readings import Reading
from whowhere_cli.gallery import enroll_all
from whowhere_cli.live import WATCHING_EXPIRY_S, Session, stream_live
from whowhere_cli.streaming import Services, paced, stream
from whowhere_services import NAMES
from whowhere_tools.gallery.enrolment import crops_by_person
from whowhere_tools.operations.local_services import local_services
from whowhere_tools.output.sinks import Outputs
from whowhere_tools.output.terminal import ProblemLog, say
from whowhere_tools.simulator.figures import CAST
from whowhere_tools.simulator.simulation import Simulation, introductions
from whowhere_tools.web_view import serving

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
    outputs.check()
    stranger = CAST[1]
    with (
        tempfile.TemporaryDirectory() as folder,
        local_services(NAMES, Path(folder, "gallery.db"), changes=changes, restarts=watch) as services,
        serving(gateway := services["gateway"].address, identity := services["identity"].address) as page,
    ):
        say(f"The four services are up. Enrolling the simulated people, all but {stranger.name}.")
        readings, labels = introductions([figure for figure in CAST if figure is not stranger], seed)
        with DetectorClient(services["detector"].address) as detector:
            enroll_all(identity, crops_by_person(readings, labels, ProblemLog().report, detector.detect))
        if watch:
            say(f"Watch it at {page}")
            _drive_live(gateway, Simulation(seed, _DAY_S), outputs, rate or 1)
        else:
            say(f"The live view is at {page} while this runs; --watch keeps it running in real time.")
            stream(gateway, _ROBOT, Simulation(seed, seconds), outputs, "The simulated robot sets off.", rate)


def _drive_live(gateway: str, simulation: Simulation, outputs: Outputs, rate: float) -> None:
    """Stream as a real robot does, so that the demonstration outlives the restart of a service."""

    def source(stop: threading.Event) -> Iterator[Reading]:
        return takewhile(lambda _: not stop.is_set(), paced(simulation.readings(), rate))

    session = Session(Services(gateway, None, ()), _ROBOT, outputs, None)
    greeting = "The simulated robot sets off."
    stream_live(gateway, source, session, greeting, WATCHING_EXPIRY_S, film=outputs.film(simulation))
