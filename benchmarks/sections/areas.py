"""Times setting areas, and placing people in them, through the SDK and the commands."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from inputs import SEED, TIMES
from support.helpers import replayed
from support.site import rectangle
from tables import Growth, Table, growth_table
from timing import Cost, cost_of, cost_of_command
from whowhere import Area, GatewayClient, Reading, SensorKind, SiteClient
from whowhere_tools.operations.local_services import local_services
from whowhere_tools.simulator.simulation import Simulation
from whowhere_tools.site.area_files import areas_yaml

_SIZES = "20, 200 areas"


def _areas(count: int) -> list[Area]:
    """Return squares of 3 m that are scattered over the simulator's rooms, and overlap each other."""
    corners = np.random.default_rng(SEED).uniform((-5, -5), (10, 5), (count, 2)).round(1).tolist()
    return [rectangle(f"area {k}", x, y, x + 3, y + 3, frame="odom") for k, (x, y) in enumerate(corners)]


def _costs(areas: list[Area], drive: Simulation, readings: list[Reading], folder: Path) -> dict[str, Cost]:
    folder.mkdir()
    (folder / "areas.yaml").write_text(areas_yaml(areas))
    costs = {
        "`areas set`": cost_of_command("areas", "set", "areas.yaml", folder=folder),
        "`areas list`": cost_of_command("areas", "list", folder=folder),
    }
    with (
        local_services(["gateway", "tracker", "identity"], folder / "gallery.db") as services,
        GatewayClient(services["gateway"].address) as gateway,
        SiteClient(services["identity"].address) as site,
    ):
        results, _ = replayed(gateway, readings)
        if not any(person.areas for result in results for person in result.people):
            raise RuntimeError("nobody was placed in an area")
        costs["`Stream`, a scan"] = cost_of(partial(replayed, gateway, readings), 2).each(drive.result_count)
        costs["`GetLayout`"] = cost_of(site.layout, 5, warm_up=True)
        costs["`SetAreas`"] = cost_of(partial(site.set_areas, areas), 3)
    return costs


def measure(folder: Path) -> Iterator[Table]:
    drive = Simulation(SEED, 10, kinds=(SensorKind.LASER, SensorKind.ODOMETRY))
    readings = list(drive.readings())
    usual, large = (_costs(_areas(20 * times), drive, readings, folder / str(times)) for times in TIMES)
    yield growth_table("areas", [Growth(work, _SIZES, (usual[work], large[work])) for work in usual])
