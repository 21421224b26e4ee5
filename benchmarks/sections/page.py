"""Times the work of the web page's server and of the ROS bridge, on made-up people and tracks."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from galleries import add_made_up_faces
from inputs import SEED
from support.gallery import serving
from tables import Growth, Table, growth_table
from timing import Cost, cost_of
from whowhere import Mode, Motion, People, Person, Track, Transform
from whowhere.v1 import gateway_pb2
from whowhere_tools.ros import output_messages
from whowhere_tools.web_view.floors import Floor, FloorView
from whowhere_tools.web_view.name_search import NameSearch
from whowhere_tools.web_view.watching import Heard

_PEOPLE_PER_ROBOT = 5
_RNG = np.random.default_rng(SEED)


def _result(robot: str, people: int, side_m: float) -> People:
    """Return the result of a localised robot, whose people are scattered over a square."""
    motions = (
        Motion(x, y, 0.5, 0, 0.01 * np.eye(4)) for x, y in _RNG.uniform(0, side_m, (people, 2)).tolist()
    )
    found = tuple(Person(Track(number, True, motion)) for number, motion in enumerate(motions, 1))
    return People(
        robot, robot, Mode.LIVE, 1, "odom", found, False, (), None, base=Transform(), map=Transform()
    )


def _merging(tracks: int) -> Cost:
    # The floor grows with the tracks, so that each has 9 m².
    results = (
        _result(f"robot {k}", _PEOPLE_PER_ROBOT, 3 * tracks**0.5) for k in range(tracks // _PEOPLE_PER_ROBOT)
    )
    responses, view = [gateway_pb2.WatchResponse(people=each.to_proto()) for each in results], FloorView()
    return cost_of(lambda: view.state(Floor(), map(Heard, responses)), 10, warm_up=True)


def _encoding_for_ros(people: int) -> Cost:
    reporter, result = output_messages.Reporter(), _result("robot", people, 3 * people**0.5)
    return cost_of(
        lambda: [output_messages.encoded(each) for _, each in reporter.messages(result)], 10, warm_up=True
    )


def measure(folder: Path) -> Iterator[Table]:
    first, further = [], []
    with serving(folder / "gallery.db") as client:
        for numbers in (range(1000), range(1000, 10_000)):
            add_made_up_faces(client, numbers)
            search = partial(NameSearch(client.people).find, "son 12")
            first.append(cost_of(search))
            further.append(cost_of(search, 10))
    yield growth_table(
        "page",
        [
            Growth("the first search for a name", "1,000, 10,000 people", first),
            Growth("further searches in the next 3 s", "1,000, 10,000 people", further),
            Growth("merging one floor's tracks", "20, 200 tracks", [_merging(20), _merging(200)]),
            Growth(
                "encoding a result for ROS", "5, 50 people", [_encoding_for_ros(5), _encoding_for_ros(50)]
            ),
        ],
    )
