"""Tests that every RPC answers any request with a result or a clear refusal. The random draws are seeded.

A wholly random request would fail the first check, so most are good requests with a few fields changed.
"""

import copy
import os

import grpc
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.helpers import dressed, health, metric
from support.rpcs import RPCS, fields_within, parts_of, unknown_number
from support.site import plain_map
from support.strange_input import damaged, make_strange
from whowhere import Mode, SensorKind
from whowhere.gateway import opening
from whowhere.images import as_image
from whowhere.readings import to_request
from whowhere.transport import open_channel
from whowhere.v1 import identity_pb2, sensors_pb2
from whowhere_services import NAMES
from whowhere_tools.operations.local_services import local_services
from whowhere_tools.simulator.simulation import Simulation

EXAMPLES = int(os.environ.get("EXAMPLES", 40))
CROP = as_image(dressed((40, 170, 70), (70, 80, 100))).message
CLEAR = {grpc.StatusCode[name] for name in ("OK", "INVALID_ARGUMENT", "RESOURCE_EXHAUSTED", "NOT_FOUND")}


@pytest.fixture(scope="module")
def own_services(tmp_path_factory):
    with local_services(NAMES, tmp_path_factory.mktemp("any") / "gallery.db") as services:
        yield services
        assert [health(service.address) for service in services.values()] == ["SERVING"] * 4
        assert not any(
            metric(service, "whowhere_calls_total", status="INTERNAL") for service in services.values()
        )


@pytest.fixture(scope="module")
def good(own_services):
    """Return the requests of some good calls, by RPC. Any other RPC starts from an empty request."""
    with open_channel(own_services["identity"].address) as channel:
        enroll, export = RPCS["Identity/Enroll"], RPCS["Identity/ExportOutfits"]
        for name in ("green", "blue"):
            enroll.outcome(channel, enroll.request(name=name, crops=[CROP]))
        outfit = identity_pb2.ExportOutfitsResponse.FromString(next(export.start(channel, [b""]))).outfit
    readings = [to_request(each) for each in Simulation(seconds=0.3).readings()]
    scans = [each.scan for each in readings if each.HasField("scan")]
    frames = {each.frame.kind: each.frame for each in readings if each.HasField("frame")}
    color, depth, thermal = (
        frames[kind.value] for kind in (SensorKind.COLOR, SensorKind.DEPTH, SensorKind.THERMAL)
    )
    cameras = [each.calibration for each in readings if each.calibration.HasField("intrinsics")]
    place = {"x": 1, "qw": 1}
    seen = {"x": 2, "y": 0, "xx": 0.1, "yy": 0.1, "probability": 0.9}
    observations = {"sensor": "color", "stamp_ns": scans[0].stamp_ns, "frame": "odom", "people": [seen]}
    observations["coverage"] = {"half_angle": 0.5, "near": 0.5, "far": 5}
    placed = [{"scan": {"scan": scan, "frame": "odom", "laser": place, "map": place}} for scan in scans]
    boxes = [
        {"boxes": {"sensor": "color", "stamp_ns": 10**8 * n, "boxes": [{"x1": 40, "y1": 90}]}}
        for n in range(4)
    ]
    sighting = {"robot": "r", "stream_id": "s", "track": 1, "name": "green", "frame": "map", "x": 1, "y": 2}
    floor_map = plain_map("hall").to_proto()
    placed.append(placed[-1] | {"floor_map": floor_map})
    corners = [{"x": 0, "y": 0}, {"x": 1, "y": 0}, {"x": 0, "y": 1}]
    no_laser = [each for each in readings if not each.HasField("scan") and each.calibration.sensor != "laser"]
    return {
        "Gateway/Stream": [[opening("r", mode), *some] for mode in Mode for some in (readings, no_laser)]
        + [[opening("r", Mode.REPLAY), {"batch": {"requests": readings}}]],
        "Gateway/Confirm": [[{"robot": "r", "stream_id": "s", "track": 1, "name": "green"}]],
        "Tracker/Track": [[placed[0], {"observations": observations}, *placed[1:]], boxes],
        "Detector/Detect": [
            [{"color": color.image, "depth": depth.image, "thermal": thermal.image, "calibrations": cameras}],
            [{"color": CROP, "background": [CROP, CROP]}],
        ],
        "Detector/DetectStream": [
            [{"color": {"stamp_ns": 10**8 * n, "kind": color.kind, "image": CROP}} for n in range(3)]
        ],
        "Identity/Enroll": [[{"name": "green", "crops": [CROP]}]],
        "Identity/Identify": [[{"crops": [CROP], "expected": ["green"], "with_signatures": True}]],
        "Identity/Verify": [[{"name": "green", "crops": [CROP]}]],
        "Identity/Record": [[{"events": [{"kind": 1, "sighting": sighting}], "sightings": [sighting]}]],
        "Identity/RenamePerson": [[{"name": "blue", "new_name": "blue"}]],
        "Identity/MergePeople": [[{"name": "blue", "into": "green"}]],
        "Identity/ImportOutfits": [[{"outfits": [outfit]}]],
        "Site/SetMap": [[{"map": floor_map}]],
        "Site/SetAreas": [[{"areas": [{"name": "hall", "corners": corners}], "remove": ["store"]}]],
        "Site/ListEvents": [[{"name": "green", "kinds": [1, 2], "area": "hall", "page_token": "5-5"}], [{}]],
        "Site/ListVisits": [[{"name": "green", "until_unix_ns": 2**62}]],
    }


def requests_of(rpc, call):
    """Return a new copy of a good call's requests, as messages."""
    return [rpc.request(**each) if isinstance(each, dict) else copy.deepcopy(each) for each in call]


# These fields are never read, so no value of theirs is refused.
_UNREAD = {("Detector/DetectStream", "whowhere.v1.Frame.kind")}
_ENUMS_IN_REQUESTS = [
    pytest.param(rpc, field, id=f"{rpc}-{name}")
    for rpc in RPCS.values()
    for name, field in fields_within(rpc.request).items()
    if field.enum_type and (rpc.name, name) not in _UNREAD
]


@pytest.mark.parametrize(("rpc", "field"), _ENUMS_IN_REQUESTS)
def test_an_unknown_enum_value_in_a_request_is_refused_with_its_cause(own_services, good, rpc, field):
    """The refusal is the call's status or, for a reading on a stream, a problem."""
    # The last of the gateway's good calls is a replay, in which no reading is dropped before it is checked.
    requests = requests_of(rpc, good[rpc.name][-1 if rpc.service == "gateway" else 0])
    parts = [part for each in requests for part in parts_of(each) if part.DESCRIPTOR is field.containing_type]
    assert parts, "the good call must hold this field"
    number = unknown_number(field)
    for part in parts:
        part.MergeFrom(type(part)(**{field.name: [number] if field.is_repeated else number}))
    with open_channel(own_services[rpc.service].address) as channel:
        try:
            responses = list(map(rpc.response.FromString, rpc.start(channel, requests)))
        except grpc.RpcError as error:
            assert error.code() is grpc.StatusCode.INVALID_ARGUMENT  # noqa: PT017
            causes = [error.details()]
        else:
            answers = (part for each in responses for part in parts_of(each))
            causes = [part.cause for part in answers if isinstance(part, sensors_pb2.Problem)]
    assert any(field.name in cause for cause in causes), causes


@pytest.mark.parametrize("rpc", RPCS.values(), ids=str)
def test_a_strange_call_gets_a_result_or_a_clear_refusal(own_services, good, rpc):
    calls = good.get(rpc.name, [[{}]])

    @given(st.data())
    @settings(max_examples=EXAMPLES if rpc.name in good else EXAMPLES // 4)
    def check(data):
        requests = requests_of(rpc, calls[data.draw(st.integers(0, len(calls) - 1))])
        for _ in range(data.draw(st.integers(1, 3))):
            make_strange(requests[data.draw(st.integers(0, len(requests) - 1))], data.draw)
        encoded = [each.SerializeToString() for each in requests]
        if data.draw(st.integers(0, 9)) == 9:
            encoded[-1] = data.draw(damaged(encoded[-1]))
        status, details = rpc.outcome(channel, *encoded)
        assert status in CLEAR, details
        assert status is grpc.StatusCode.OK or (details and "\n" not in details)

    with open_channel(own_services[rpc.service].address) as channel:
        for call in good.get(rpc.name, ()):
            status, details = rpc.outcome(channel, *requests_of(rpc, call))
            assert status in (grpc.StatusCode.OK, grpc.StatusCode.NOT_FOUND), details
        check()
        assert rpc.outcome(channel, b"\xff")[0] == grpc.StatusCode.INVALID_ARGUMENT
