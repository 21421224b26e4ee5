"""Tests the limits on rates, and the refusal of unlisted methods, with no real service."""

from types import SimpleNamespace

import grpc
import pytest

from support.helpers import legs_scan
from support.rpcs import RPCS, intercepted
from whowhere import LimitError, Mode
from whowhere.gateway import opening
from whowhere.readings import to_request
from whowhere_services.gateway.request_guard import RobotRequestGuard
from whowhere_services.runtime import admission
from whowhere_services.runtime.rights import Caller, Right


def test_a_rate_allows_a_burst_and_then_its_pace(monkeypatch):
    now = 100.0
    monkeypatch.setattr(admission.time, "monotonic", lambda: now)
    limiter = admission.Admission(1, 1)

    def taken(caller):
        for count in range(20_000):
            try:
                with limiter.holding(caller, "calls"):
                    pass
            except LimitError as error:
                assert str(error) == "the rate is past the limit of 1000 calls a second"  # noqa: PT017
                return count
        return None

    eager, other = (Caller(name, frozenset([Right.READ])) for name in ("eager", "other"))
    assert taken(eager) == pytest.approx(5000, abs=2)
    assert taken(other) == pytest.approx(5000, abs=2)
    now += 1
    assert taken(eager) == pytest.approx(1000, abs=2)
    assert taken(Caller("gateway", frozenset([Right.SERVICE]))) is None


@pytest.mark.parametrize("mode", [Mode.LIVE, Mode.REPLAY])
def test_only_a_live_stream_is_held_to_a_rate(monkeypatch, mode):
    """The clock stands still, so the test holds on a machine that is too slow to flood."""
    monkeypatch.setattr(admission, "LIVE_READINGS_A_SECOND", 10)
    monkeypatch.setattr(admission, "time", SimpleNamespace(monotonic=lambda: 100.0))

    async def take(requests, _):
        async for _ in requests:
            pass
        yield b""

    requests = [opening("robot", mode), *[to_request(legs_scan(0, []))] * 100]
    refusal = grpc.StatusCode.RESOURCE_EXHAUSTED, "the rate is past the limit of 10 live readings a second"
    handler = grpc.stream_stream_rpc_method_handler(take, RPCS["Gateway/Stream"].request.FromString)
    assert intercepted("Gateway/Stream", handler, *requests, new_guard=RobotRequestGuard) == (
        refusal if mode is Mode.LIVE else (grpc.StatusCode.OK, "")
    )


def test_a_method_with_no_right_of_its_own_is_refused_even_on_loopback():
    handler = grpc.unary_unary_rpc_method_handler(pytest.fail)
    assert intercepted("Gateway/Later", handler, b"")[0] == grpc.StatusCode.PERMISSION_DENIED
