"""The SDK must neither fail nor report something false when a newer service sends what it does not know.

The enums and `oneof`s are found by reflection. A new one fails here until a sample response holds it.
The service is a stand-in on a thread of this process.
"""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import numpy as np
import pytest

import whowhere as ww
from support.rpcs import RPCS, fields_within, parts_of, unknown_number
from whowhere.enums import OpenEnum
from whowhere.v1 import gateway_pb2

# This is field 1000 with an empty message in it, as a new case of a `oneof` looks on the wire.
NEW_FIELD = b"\xc2\x3e\x00"

PERSON = ww.Person(ww.Track(1, seen=True), ww.Identity.KNOWN, "ann", 0.75)
STATUS = ww.SensorStatus("front", ww.SensorKind.LASER, ww.SensorState.OK, 0.1)
PEOPLE = ww.People("robot", "stream", ww.Mode.REPLAY, 5, "odom", (PERSON,), False, (STATUS,), None)
CAMERA = ww.Calibration("color", ww.SensorKind.COLOR, ww.Transform(z=1), ww.Intrinsics(8, 8, 9, 9, 4, 4))
FRAME = ww.Frame(5, ww.Image.lossless(np.zeros((8, 8, 3), "u1")), ww.SensorKind.COLOR, "color")
EVENT = ww.Event(ww.EventKind.IDENTIFIED, ww.Sighting("robot", "stream", 1, 5, "ann"), cursor=7)

# For each RPC whose response holds an enum or a `oneof`: a sample response, and how the SDK reads the call.
SAMPLES = {
    "Gateway/Stream": ({"people": PEOPLE.to_proto()}, ww.GatewayClient, lambda sdk: sdk.stream("robot", [])),
    "Gateway/Watch": (
        {
            "people": PEOPLE.to_proto(),
            "scene": {"color": FRAME.to_proto(), "calibrations": [CAMERA.to_proto()]},
        },
        ww.GatewayClient,
        lambda sdk: sdk.watch_scenes(),
    ),
    "Tracker/Track": ({"tracks": {"stamp_ns": 5}}, ww.TrackerClient, lambda sdk: sdk.track([])),
    "Detector/DetectStream": (
        {"detections": {"count": 1}},
        ww.DetectorClient,
        lambda sdk: sdk.detect_stream([]),
    ),
    "Identity/WatchEvents": ({"events": [EVENT.to_proto()]}, ww.IdentityClient, lambda sdk: sdk.events()),
    "Site/ListEvents": ({"events": [EVENT.to_proto()]}, ww.SiteClient, lambda sdk: sdk.events()),
}


@contextmanager
def answering(name, *responses):
    """Serve one RPC with fixed responses, and give the server's address."""
    service, method = name.split("/")
    encoded = [each if isinstance(each, bytes) else each.SerializeToString() for each in responses]
    handler = grpc.stream_stream_rpc_method_handler(lambda *_: iter(encoded))
    handlers = [grpc.method_handlers_generic_handler(f"whowhere.v1.{service}", {method: handler})]
    server = grpc.server(ThreadPoolExecutor(2), handlers)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield f"127.0.0.1:{port}"
    finally:
        server.stop(0).wait()


def sample(name):
    return RPCS[name].response(**SAMPLES[name][0])


def read(name, *responses):
    """Return everything that the SDK makes of these responses."""
    _, client_type, call = SAMPLES[name]
    with answering(name, *responses) as address, client_type(address) as client:
        return list(call(client))


def with_change(name, field, change):
    """Return the sample response, with `change` applied to the first message that has this field."""
    response = sample(name)
    change(next(part for part in parts_of(response) if part.DESCRIPTOR is field.containing_type))
    return response


def with_value(name, field, number):
    return with_change(name, field, lambda part: setattr(part, field.name, number))


def read_unknown(name, field_name):
    field = fields_within(RPCS[name].response)[f"whowhere.v1.{field_name}"]
    (outcome,) = read(name, with_value(name, field, unknown_number(field)))
    return outcome


RESPONSE_FIELDS = [
    (rpc.name, field) for rpc in RPCS.values() for field in fields_within(rpc.response).values()
]
ENUMS = [
    pytest.param(*each, id=f"{each[0]}-{each[1].full_name}") for each in RESPONSE_FIELDS if each[1].enum_type
]
# An `optional` field is a `oneof` of one case, to which nothing can be added.
ONEOFS = [
    pytest.param(name, field, id=f"{name}-{oneof.full_name}")
    for name, field in RESPONSE_FIELDS
    if (oneof := field.containing_oneof) and len(oneof.fields) > 1 and field is oneof.fields[0]
]


@pytest.mark.parametrize(("name", "field"), ENUMS)
def test_an_unknown_enum_value_never_reads_as_a_known_one(name, field):
    """The one exception is "undecided", which claims nothing."""
    known = [each.number for each in field.enum_type.values if not each.name.endswith("_UNDECIDED")]
    numbers = [unknown_number(field), *filter(None, known)]
    unknown, *others = (repr(each) for n in numbers for each in read(name, with_value(name, field, n)))
    # A scene leaves out a sensor of the wrong kind in the same way, so there the sample is the test.
    if field.containing_type.name in ("Frame", "Calibration"):
        others = map(repr, read(name, sample(name)))
    assert unknown not in others


@pytest.mark.parametrize(("name", "field"), ONEOFS)
def test_a_new_case_of_a_oneof_is_never_a_result_and_the_stream_goes_on(name, field):
    def use_new_case(part):
        part.ClearField(field.containing_oneof.name)
        part.MergeFromString(NEW_FIELD)

    *first, last = read(name, with_change(name, field, use_new_case), sample(name))
    assert repr([last]) == repr(read(name, sample(name)))
    if field.containing_type is RPCS[name].response.DESCRIPTOR:
        # Where each request has one answer, a problem keeps the later answers in step with the requests.
        assert [each.code for each in first] == ([] if name == "Gateway/Stream" else ["unrecognized_answer"])
    else:
        assert len(first) == 1
        assert repr(first) != repr([last])


def test_an_unknown_identity_is_undecided_and_has_no_name():
    assert read_unknown("Gateway/Stream", "Person.identity").people == (ww.Person(PERSON.track),)


def test_a_sensor_in_an_unknown_state_is_still_listed():
    (status,) = read_unknown("Gateway/Stream", "SensorStatus.state").sensors
    assert (status.sensor, status.kind, status.state.name) == ("front", ww.SensorKind.LASER, "UNRECOGNIZED")


def test_an_event_of_an_unknown_kind_keeps_its_cursor():
    event = read_unknown("Identity/WatchEvents", "Event.kind")
    assert (event.kind.is_recognized, event.sighting, event.cursor) == (False, EVENT.sighting, 7)


def test_a_scene_leaves_out_only_what_is_unknown():
    _, scene = read_unknown("Gateway/Watch", "PixelArray.type")
    assert (scene.color, scene.calibrations) == (None, (CAMERA,))
    _, scene = read_unknown("Gateway/Watch", "Calibration.kind")
    assert (scene.color, scene.calibrations) == (FRAME, ())
    _, scene = read_unknown("Gateway/Watch", "Intrinsics.lens")
    assert scene.calibrations == (ww.Calibration("color", ww.SensorKind.COLOR, CAMERA.mount),)


def test_a_response_of_a_new_kind_is_skipped_in_a_watch_and_in_a_batch():
    assert [people for people, _ in read("Gateway/Watch", NEW_FIELD, sample("Gateway/Watch"))] == [PEOPLE]
    responses = [gateway_pb2.StreamResponse.FromString(NEW_FIELD), sample("Gateway/Stream")]
    assert read("Gateway/Stream", gateway_pb2.StreamResponse(batch={"responses": responses})) == [PEOPLE]


def test_a_robot_skips_a_response_of_a_new_kind():
    with (
        answering("Gateway/Stream", NEW_FIELD, sample("Gateway/Stream")) as address,
        ww.Robot("robot", address, expiry_s=20, timeout_s=20) as robot,
    ):
        assert robot.receive(timeout_s=20) == PEOPLE


@pytest.mark.parametrize("enum_type", OpenEnum.__subclasses__())
def test_a_placeholder_keeps_its_number_and_is_no_member(enum_type):
    """Metrics take their labels from the members, so a placeholder must never join them."""
    members, placeholder = list(enum_type), enum_type(99)
    assert (placeholder.name, placeholder.value, placeholder.is_recognized) == ("UNRECOGNIZED", 99, False)
    assert (
        placeholder is enum_type(99) is copy.deepcopy(placeholder) is pickle.loads(pickle.dumps(placeholder))
    )
    assert placeholder is not enum_type(98)
    assert list(enum_type) == members
    assert all(member.is_recognized for member in members)
    with pytest.raises(ValueError, match="live"):
        enum_type("live")
