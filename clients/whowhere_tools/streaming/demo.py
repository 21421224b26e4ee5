"""Enrols the simulated people and then streams a simulated robot, for `whowhere demo`."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile

from whowhere.detector import DetectorClient
from whowhere.identity import IdentityClient
from whowhere.readings import Reading
from whowhere.site import SiteClient
from whowhere_tools.gallery.enroll_crops import enroll_crops
from whowhere_tools.gallery.enrolment import crops_by_person
from whowhere_tools.operations.connect import Endpoint
from whowhere_tools.output.sinks import Outputs
from whowhere_tools.output.terminal import ProblemLog, say
from whowhere_tools.simulator.figures import CAST
from whowhere_tools.simulator.lidar import Lidar
from whowhere_tools.simulator.simulation import Simulation, introductions
from whowhere_tools.streaming.demo_site import MAP_NAME, STORE_ROOM, DemoAlerts, set_up_site
from whowhere_tools.streaming.live import WATCHING_EXPIRY_S, LiveOptions, services_with_view, stream_live
from whowhere_tools.streaming.replay import paced, stream_recording

_ROBOT = "simulated"
_GREETING = "The simulated robot sets off."
_DAY_S = 86_400


def run_demo(
    seed: int,
    seconds: float,
    overrides: Sequence[str] | None,
    outputs: Outputs,
    rate: float | None,
    *,
    watch: bool,
    cameras: int = 1,
    lidar: bool = False,
) -> None:
    """Start the services, enrol all but one of the simulated people, and stream the robot.

    With `watch`, the robot streams live for up to a day. Otherwise `seconds` of its drive are replayed.
    """
    outputs.check()
    stranger = CAST[1]
    with (
        services_with_view(None, overrides, restarts=watch) as (services, page),
        Endpoint.local(services["identity"]).open(IdentityClient) as identity,
    ):
        with Endpoint.local(services["identity"]).open(SiteClient) as site:
            set_up_site(site, seed)
        say(f"The four services are up. Enrolling the simulated people, all but {stranger.name}.")
        readings, labels = introductions([figure for figure in CAST if figure is not stranger], seed)
        with Endpoint.local(services["detector"]).open(DetectorClient) as detector:
            crops = crops_by_person(readings, labels, ProblemLog().report, detector.detect)
        enroll_crops(identity, crops)
        say(f'A stranger in the area "{STORE_ROOM.name}" raises an alert.')
        outputs = replace(outputs, areas=[STORE_ROOM], alerts=DemoAlerts(identity))
        gateway = Endpoint.local(services["gateway"])
        simulation = Simulation(
            seed,
            _DAY_S if watch else seconds,
            cameras=cameras,
            lidar=Lidar() if lidar else None,
            map_name=MAP_NAME,
        )
        if watch:
            say(f"Watch it at {page}")
            _drive_live(gateway, simulation, outputs, rate or 1)
        else:
            say(f"The live view is at {page} while this runs; --watch keeps it running in real time.")
            stream_recording(gateway, _ROBOT, simulation, outputs, _GREETING, rate, record=True)


def _drive_live(gateway: Endpoint, simulation: Simulation, outputs: Outputs, rate: float) -> None:
    """Stream as a real robot does, so that the demonstration goes on when a service is restarted."""

    def source(stop: threading.Event) -> Iterator[Reading]:
        return takewhile(lambda _: not stop.is_set(), paced(simulation.readings(), rate))

    options = LiveOptions(_ROBOT, None, WATCHING_EXPIRY_S)
    stream_live(gateway, source, options, outputs, _GREETING, video=outputs.video_renderer(simulation))
