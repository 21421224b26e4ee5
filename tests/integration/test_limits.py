"""Tests that a service refuses what is past a limit, and that the refusal names the limit."""

import io
import queue
import sqlite3
import struct
import zlib
from contextlib import closing

import grpc
import PIL.Image
import pytest

from support.helpers import dressed, eventually, health, metric, started
from support.rpcs import RPCS
from whowhere import limits
from whowhere.images import as_image
from whowhere.transport import open_channel
from whowhere.v1 import sensors_pb2

CROP = dressed((40, 170, 70), (70, 80, 100))
EXHAUSTED = grpc.StatusCode.RESOURCE_EXHAUSTED


def outcome(services, name, *requests):
    with open_channel(services[RPCS[name].service].address) as channel:
        return RPCS[name].outcome(channel, *requests)


@pytest.mark.parametrize("name", ["Gateway/Stream", "Tracker/Track", "Detector/Detect", "Identity/Identify"])
def test_a_message_that_is_too_large_is_refused(services, name):
    status, details = outcome(services, name, bytes(limits.MESSAGE_BYTES + 1))
    assert status == EXHAUSTED
    assert str(limits.MESSAGE_BYTES) in details


def test_pixels_are_counted_before_they_are_decoded(services):
    """The file says that it is huge, and holds almost nothing: decoding it would fail in another way."""
    PIL.Image.fromarray(CROP).save(file := io.BytesIO(), "png")
    data = bytearray(file.getvalue())
    data[16:24] = struct.pack("!II", 8000, 8000)
    data[29:33] = struct.pack("!I", zlib.crc32(data[12:29]))
    array = sensors_pb2.PixelArray(width=8000, height=8000, channels=3, type=sensors_pb2.ELEMENT_TYPE_UINT8)
    for image in (sensors_pb2.Image(file=bytes(data)), sensors_pb2.Image(array=array)):
        for name, fields in (
            ("Identity/Identify", {"crops": [image]}),
            ("Detector/Detect", {"color": image}),
        ):
            status, details = outcome(services, name, RPCS[name].request(**fields))
            assert status == EXHAUSTED
            assert f"limit of {limits.IMAGE_PIXELS}" in details


def test_too_many_crops_are_refused(services):
    request = RPCS["Identity/Identify"].request(
        crops=[as_image(CROP[::8, ::8]).message] * (limits.CALL_IMAGES + 1)
    )
    status, details = outcome(services, "Identity/Identify", request)
    assert status == EXHAUSTED
    assert f"limit of {limits.CALL_IMAGES}" in details


def test_streams_past_the_limit_are_refused_and_health_still_answers():
    track = RPCS["Tracker/Track"]
    with started("tracker", max_streams=2) as tracker, open_channel(tracker.address) as channel:
        waiting = queue.SimpleQueue()
        calls = [track.start(channel, iter(waiting.get, None)) for _ in range(2)]
        eventually(lambda: metric(tracker, "whowhere_saturation", limit="streams") == 1)
        assert track.outcome(channel) == (EXHAUSTED, "3 streams at once is past the limit of 2")
        assert health(tracker.address) == "SERVING"
        for _ in calls:
            waiting.put(None)
        assert [call.code() for call in calls] == [grpc.StatusCode.OK] * 2
        assert track.outcome(channel)[0] == grpc.StatusCode.OK


def test_calls_past_the_limit_are_refused_and_do_not_queue(tmp_path):
    enroll = RPCS["Identity/Enroll"]
    request = enroll.request(name="green", crops=[as_image(CROP).message])
    with (
        started("identity", gallery=tmp_path / "g.db", max_calls=1) as identity,
        open_channel(identity.address) as channel,
        closing(sqlite3.connect(tmp_path / "g.db")) as lock,
    ):
        lock.execute("begin immediate")
        held = enroll.start(channel, [request])
        eventually(lambda: metric(identity, "whowhere_saturation", limit="calls") == 1)
        assert enroll.outcome(channel, request) == (EXHAUSTED, "2 calls at once is past the limit of 1")
        assert health(identity.address) == "SERVING"
        lock.rollback()
        assert len(list(held)) == 1
