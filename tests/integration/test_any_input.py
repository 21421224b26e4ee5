"""Seeded properties of every RPC and decoder: whatever comes in, the answer is a result or a clear refusal.

Wholly random requests would fail the first check, so most are good ones with a few fields made strange.
"""

import copy
import io
import math
import os
from contextlib import suppress

import grpc
import numpy as np
import PIL.Image
import pytest
from google.protobuf.descriptor import FieldDescriptor as Field
from hypothesis import given, settings
from hypothesis import strategies as st

from support.helpers import dressed, health, metric
from support.rpcs import RPCS, fields_within, parts_of, unknown_number
from whowhere import Frame, InvalidInputError, Mode, SensorKind
from whowhere.gateway import opening
from whowhere.images import Image, as_image
from whowhere.readings import to_request
from whowhere.transport import open_channel
from whowhere.v1 import identity_pb2, sensors_pb2
from whowhere_services import NAMES
from whowhere_tools.operations.local_services import local_services
from whowhere_tools.simulator.simulation import Simulation

EXAMPLES = int(os.environ.get("EXAMPLES", 40))
PIXELS = dressed((40, 170, 70), (70, 80, 100))
CROP = as_image(PIXELS).message
CLEAR = {grpc.StatusCode[name] for name in ("OK", "INVALID_ARGUMENT", "RESOURCE_EXHAUSTED", "NOT_FOUND")}
_FLOATS = st.sampled_from([0, -1, 0.5, 1e-38, 3e38, -3e38, math.nan, math.inf, -math.inf]) | st.floats(
    -10, 10, width=32
)
_SCALARS = {
    Field.CPPTYPE_BOOL: st.booleans(),
    Field.CPPTYPE_ENUM: st.integers(-1, 7),
    Field.CPPTYPE_FLOAT: _FLOATS,
    Field.CPPTYPE_DOUBLE: _FLOATS | st.sampled_from([1e308, -1e308, 1e150, 5e-324]),
    Field.CPPTYPE_INT64: st.sampled_from([0, -1, 1, 2**63 - 1, -(2**63)]) | st.integers(-(2**63), 2**63 - 1),
    Field.CPPTYPE_UINT32: st.sampled_from([0, 1, 2, 3, 2**16, 2**31, 2**32 - 1]),
    Field.CPPTYPE_UINT64: st.sampled_from([0, 1, 2**63, 2**64 - 1]),
    Field.CPPTYPE_STRING: st.sampled_from(["", " ", "green", "blue", "\0", "'; --", "%s", "é" * 5000])
    | st.text(max_size=5),
}


@st.composite
def damaged(draw, data):
    """Bytes with a stretch put in place of another, or with the rest cut off."""
    start = draw(st.integers(0, min(len(data), 200)) | st.integers(0, len(data)))
    patch = draw(st.sampled_from([b"\xff" * 4, b"\0" * 4, b"\0\0\x80\x7f"]) | st.binary(max_size=8))
    return data[:start] + patch + draw(st.sampled_from([data[start + len(patch) :], b""]))


def make_strange(message, draw):
    """Change one field, at any depth, whether or not it is set."""
    places = [(part, field) for part in parts_of(message) for field in part.DESCRIPTOR.fields]
    part, field = places[draw(st.integers(0, len(places) - 1))]
    old = getattr(part, field.name)
    if field.message_type and draw(st.booleans()):
        part.ClearField(field.name)
    elif field.message_type:
        new = old.add() if field.is_repeated else old
        new.SetInParent()
        if new.DESCRIPTOR.fields:
            make_strange(new, draw)
    elif field.is_repeated:
        old.extend(draw(st.lists(_SCALARS[field.cpp_type], max_size=9)))
    else:
        setattr(
            part,
            field.name,
            draw(damaged(old) if field.type == Field.TYPE_BYTES else _SCALARS[field.cpp_type]),
        )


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
    """For each RPC, the requests of some good calls. One that is not here starts from an empty request."""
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
    for part in parts:
        setattr(part, field.name, unknown_number(field))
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


def encoded(kind):
    PIL.Image.fromarray(PIXELS).save(file := io.BytesIO(), kind)
    return file.getvalue()


@pytest.mark.parametrize("kind", ["jpeg", "png", "webp", "bmp", "tiff"])
@given(data=st.data())
def test_a_damaged_image_file_is_decoded_or_refused(kind, data):
    with suppress(InvalidInputError):
        assert Image(sensors_pb2.Image(file=data.draw(damaged(encoded(kind))))).rgb().shape[2] == 3


@pytest.mark.parametrize(
    "frame",
    [
        Frame.depth(0, np.full((6, 8), 1500, "u2")),
        Frame.depth(0, np.ones((6, 8), "f4")),
        Frame.thermal(0, np.ones((6, 8), "u1")),
    ],
)
@given(data=st.data())
def test_a_strange_array_is_decoded_or_refused(frame, data):
    message = copy.deepcopy(frame.to_proto())
    make_strange(message.image.array, data.draw)
    with suppress(InvalidInputError):
        assert Frame.from_proto(message).pixels().size == 48
