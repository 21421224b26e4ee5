"""Tests the words in which results say that another service cannot be asked."""

import asyncio

import grpc
import pytest
from structlog.testing import capture_logs

from whowhere import UnavailableError
from whowhere_services.gateway.backends.channels import GrpcIdentity

NO_TLS = "failed to connect to all addresses; last error: UNKNOWN: ipv4:127.0.0.1:1: Tls handshake failed"


@pytest.mark.parametrize(
    ("status", "details", "words"),
    [
        ("UNAVAILABLE", NO_TLS, "does not answer"),
        ("DEADLINE_EXCEEDED", "Deadline Exceeded", "does not answer"),
        ("UNAVAILABLE", "the database is locked", "reports: the database is locked"),
        ("RESOURCE_EXHAUSTED", "too many streams", "refuses the call: too many streams"),
    ],
)
def test_a_failed_call_is_put_into_plain_words_and_its_cause_is_logged_once(status, details, words):
    async def failing():
        raise grpc.aio.AioRpcError(grpc.StatusCode[status], grpc.aio.Metadata(), grpc.aio.Metadata(), details)

    async def call_twice():
        backend = GrpcIdentity("127.0.0.1:1")
        for _ in range(2):
            with pytest.raises(UnavailableError) as raised:
                await backend._response_to(failing())
            assert str(raised.value) == f"the identity service at 127.0.0.1:1 {words}"
        await backend.aclose()

    with capture_logs() as logs:
        asyncio.run(call_twice())
    assert [each["cause"] for each in logs] == [details]
