"""The gateway's own metrics. Label values are fixed in the code, never a caller's text."""

from collections.abc import Callable
from functools import partial

from prometheus_client import Counter, Gauge, Histogram

from whowhere.faults import FaultCode
from whowhere.readings import SensorKind
from whowhere.results import Identity, People, SensorState

_CODES, _OTHER_CODE = [str(code) for code in FaultCode], "other"

_ROBOTS = Gauge("whowhere_robots", "Robots that are streaming.")
_BLIND = Gauge("whowhere_blind_robots", "Robots whose newest result is blind.")
_PEOPLE = Gauge("whowhere_people", "People in the robots' newest results.", ["identity"])
_SENSORS = Gauge("whowhere_sensors", "The robots' sensors.", ["kind", "state"])
_FAULTS = Gauge("whowhere_faults", "Faults in the robots' newest results.", ["code"])
_SKEW = Histogram(
    "whowhere_sensor_skew_seconds",
    "How far a live reading's stamp lies from that of the robot's newest result.",
    ["kind"],
    buckets=(0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60),
)
SKEW_SECONDS = {kind: _SKEW.labels(str(kind)) for kind in SensorKind}
RESULT_SECONDS = Histogram(
    "whowhere_result_seconds",
    "Time from a live reading's arrival to its result.",
    buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5),
)
EVENTS = Counter("whowhere_events", "What happened to tracks.", ["kind"])
BACKEND_UP = Gauge("whowhere_backend_up", "Whether a service passed its last health check.", ["service"])


def count_from(newest: Callable[[], list[People | None]]) -> None:
    """Make the gauges count from `newest`, which gives each robot's newest result at every scrape."""

    def results() -> list[People]:
        return [result for result in newest() if result]

    def people(identity: Identity) -> int:
        return sum(each.identity is identity for result in results() for each in result.people)

    def sensors(kind: SensorKind, state: SensorState) -> int:
        return sum(
            (each.kind, each.state) == (kind, state) for result in results() for each in result.sensors
        )

    def faults(code: str) -> int:
        # A robot may declare faults under codes of its own.
        found = (each.code for result in results() for each in result.faults)
        return sum((each if each in _CODES else _OTHER_CODE) == code for each in found)

    for code in (*_CODES, _OTHER_CODE):
        _FAULTS.labels(code).set_function(partial(faults, code))
    _ROBOTS.set_function(lambda: len(newest()))
    _BLIND.set_function(lambda: sum(result.blind for result in results()))
    for identity in Identity:
        _PEOPLE.labels(identity.name.lower()).set_function(partial(people, identity))
    for kind in SensorKind:
        for state in SensorState:
            _SENSORS.labels(str(kind), state.name.lower()).set_function(partial(sensors, kind, state))
