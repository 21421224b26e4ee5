"""Labels follow the simulated people, through real services and with nobody enrolled."""

import math
from collections import defaultdict

from support.helpers import replayed
from whowhere import GatewayClient, Identity, Scan, SensorKind
from whowhere_services import NAMES
from whowhere_tools.operations.local_services import local_services
from whowhere_tools.simulator.simulation import Simulation


def test_each_person_has_one_label_also_on_a_later_track(tmp_path):
    kinds = SensorKind.LASER, SensorKind.COLOR, SensorKind.ODOMETRY
    drive = list(Simulation(seed=1, seconds=42, kinds=kinds).with_truth())
    truths = {reading.stamp_ns: truth for reading, truth in drive if isinstance(reading, Scan)}
    with (
        local_services(
            NAMES, tmp_path / "gallery.db", changes=["gateway.strangers-need-gallery"]
        ) as services,
        GatewayClient(services["gateway"].address) as gateway,
    ):
        results, _ = replayed(gateway, [reading for reading, _ in drive])
    assert {each.identity for result in results for each in result.people} == {Identity.UNDECIDED}
    owners, tracks = defaultdict(set), defaultdict(set)
    for result in results:
        for person in (each for each in result.people if each.label and each.track.seen):
            at = person.track.motion.x, person.track.motion.y
            nearest = min(truths[result.stamp_ns], key=lambda each: math.dist(at, each.label[2:]))
            owners[person.label].add(nearest.label.person)
            tracks[person.label].add(person.track.number)
    assert all(len(each) == 1 for each in owners.values())
    assert len(owners) == len(set().union(*owners.values())) >= 5
    assert sum(len(each) > 1 for each in tracks.values()) >= 2
