"""Tests what the gateway's clients send, and when they try again, against a stand-in for the gateway."""

import hashlib
import threading

import grpc
import numpy as np
import PIL.Image
import pytest

from support.fake_gateway import fake_gateway
from support.helpers import eventually
from whowhere import (
    GatewayClient,
    InvalidInputError,
    Robot,
    WhowhereError,
)

# These times are long enough for a loaded machine.
PATIENT = {"expiry_s": 20, "timeout_s": 20}


@pytest.fixture
def recorder():
    with fake_gateway() as recorder:
        yield recorder


def test_calls_about_one_robot_carry_the_hash_of_its_checked_name(recorder):
    with GatewayClient(recorder.address) as client:
        list(client.stream(" Zoe\u0308 ", [], record=True))
        list(client.watch("Zo\u00eb"))
        list(client.watch_scenes("Zo\u00eb"))
        assert client.confirm("Zo\u00eb", "stream", 7, "ann", 0.5) == 3
        list(client.watch())
    assert recorder.headers == [hashlib.sha256("Zo\u00eb".encode()).hexdigest()] * 4 + [None]
    opening, confirmation = recorder.requests
    assert opening.open.record
    assert (confirmation.track, confirmation.name, confirmation.confidence) == (7, "ann", 0.5)


def test_frames_are_copied_and_then_compressed_on_another_thread(recorder, monkeypatch):
    threads, save = [], PIL.Image.Image.save
    monkeypatch.setattr(
        "PIL.Image.Image.save", lambda *args, **kw: (threads.append(threading.get_ident()), save(*args, **kw))
    )
    rgb, depth = np.full((48, 64, 3), 200, "u1"), np.arange(3072, dtype="u2").reshape(48, 64)
    sent = depth.copy()
    with Robot("camera", recorder.address, **PATIENT) as robot:
        robot.send_color(1, rgb[..., ::-1])
        robot.send_depth(1, depth)
        robot.send_thermal(1, depth.astype("f4"), "ir")
        rgb[:] = depth[:] = 0
        eventually(lambda: len(recorder.frames()) == 3)
    pixels = {frame.sensor: frame.pixels() for frame in recorder.frames()}
    assert pixels["color"].mean() == pytest.approx(200, abs=2)
    assert np.array_equal(pixels["depth"], sent)
    assert np.array_equal(pixels["ir"], sent)
    assert threads
    assert threading.get_ident() not in threads


@pytest.mark.parametrize("status", ["INVALID_ARGUMENT", "UNAUTHENTICATED", "PERMISSION_DENIED"])
def test_a_refused_robot_stops(recorder, status):
    recorder.status = grpc.StatusCode[status]
    with (
        Robot("refused", recorder.address, **PATIENT) as robot,
        pytest.raises(WhowhereError, match="as told"),
    ):
        robot.receive()
    assert len(recorder.headers) == 1


@pytest.mark.parametrize("status", ["RESOURCE_EXHAUSTED", "UNAVAILABLE", "INTERNAL"])
def test_a_busy_or_failing_gateway_is_tried_again(recorder, status):
    recorder.status = grpc.StatusCode[status]
    with Robot("patient", recorder.address, **PATIENT):
        eventually(lambda: len(recorder.headers) > 2)


@pytest.mark.parametrize(
    "wrong",
    [
        {"name": " "},
        {"expiry_s": 0},
        {"expiry_s": np.nan},
        {"timeout_s": 0.5},
        {"credentials": "missing.json"},
    ],
)
def test_wrong_settings_are_refused_at_once(recorder, wrong):
    with pytest.raises(InvalidInputError):
        Robot(**{"name": "robot", "address": recorder.address} | wrong)
