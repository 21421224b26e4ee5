"""Measures what four cameras cost beside one, through the SDK and from a bag."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from galleries import enrol_simulated_people
from inputs import DRIVE_S, color_frames, simulated_drive, with_one_camera
from support.bags import image_topic, writing
from support.helpers import replayed
from tables import Table, duration
from timing import cost_of, cost_of_command, detector_calls
from whowhere import GatewayClient, IdentityClient, SensorKind
from whowhere_services import NAMES
from whowhere_tools.operations.local_services import local_services


def measure(folder: Path) -> Iterator[Table]:
    drives, gallery = {1: with_one_camera(simulated_drive()), 4: simulated_drive()}, folder / "gallery.db"
    rows = []
    with (
        local_services(NAMES, gallery) as services,
        IdentityClient(services["identity"].address) as identity,
        GatewayClient(services["gateway"].address) as gateway,
    ):
        enrol_simulated_people(identity)
        for has_laser in (True, False):
            for cameras, drive in drives.items():
                readings = [each for each in drive if has_laser or each.kind is not SensorKind.LASER]
                calls_before = detector_calls(services)
                cores = cost_of(partial(replayed, gateway, readings)).cpu_s / DRIVE_S
                calls_per_s = (detector_calls(services) - calls_before) / DRIVE_S
                rows.append(("yes" if has_laser else "no", cameras, f"{calls_per_s:.1f}", f"{cores:.2f}"))
    yield Table("cameras", ("laser", "cameras", "detector calls a second", "cores"), rows)

    rows = []
    for cameras, drive in drives.items():
        with writing(bag_path := folder / f"{cameras} cameras") as bag:
            bag.robot(drive)
        topics = sorted({f"--color={image_topic(frame)}/compressed" for frame in color_frames(drive)})
        cost = cost_of_command("replay", bag_path, *topics, "--gallery", gallery)
        rows.append((cameras, duration(cost.cpu_s), duration(cost.elapsed_s), f"{cost.peak_mb:.0f}"))
    yield Table("cameras-replay", (f"cameras in a `replay` of {DRIVE_S} s", "CPU", "elapsed", "MB"), rows)
