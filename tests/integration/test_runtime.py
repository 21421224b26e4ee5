import http.client
import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import closing, contextmanager

import grpc
import psutil
import pytest
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from support.helpers import (
    TENTH,
    WHOWHERE,
    LiveRobot,
    dressed,
    eventually,
    health,
    legs_scan,
    metric,
    refusal,
    started,
    succeed,
)
from support.rpcs import intercepted
from whowhere import GatewayClient, IdentityClient, InvalidInputError, NotFoundError, UnavailableError
from whowhere_services import NAMES

CROP = dressed((40, 170, 70), (70, 80, 100))


@contextmanager
def serving(*args, **environment):
    with subprocess.Popen(
        [WHOWHERE, "serve", *args], stderr=subprocess.PIPE, text=True, env=os.environ | environment
    ) as process:
        try:
            yield process, map(json.loads, process.stderr)
        finally:
            process.kill()


@pytest.mark.parametrize("name", NAMES)
def test_each_service_is_healthy_and_describes_itself(services, name):
    full_name = f"whowhere.v1.{name.title()}"
    assert health(services[name].address) == health(services[name].address, full_name) == "SERVING"
    with grpc.insecure_channel(services[name].address) as channel:
        described = ProtoReflectionDescriptorDatabase(channel)
        assert full_name in described.get_services()
        assert described.FindFileContainingSymbol(full_name).name == f"whowhere/v1/{name}.proto"


def test_the_gateways_health_follows_the_tracker():
    with started("tracker") as tracker, started("gateway", tracker=tracker.address) as gateway:
        assert health(gateway.address) == "SERVING"
        tracker.stop()
        eventually(lambda: health(gateway.address) == "NOT_SERVING")
        with started("tracker", listen=tracker.address):
            eventually(lambda: health(gateway.address) == "SERVING")


def test_the_identity_services_health_follows_its_database(tmp_path):
    gallery = tmp_path / "gallery.db"
    with started("identity", gallery=gallery) as identity, IdentityClient(identity.address) as client:
        gallery.write_bytes(b"no longer a database" * 1000)
        eventually(lambda: health(identity.address) == "NOT_SERVING")
        with pytest.raises(UnavailableError, match="cannot use the gallery"):
            client.enroll("green", [CROP])


def test_metrics_count_calls_errors_and_time(services):
    def figures():
        counts = [
            metric(services["identity"], "whowhere_calls_total", method="Identity/Identify", status=status)
            for status in ("OK", "INVALID_ARGUMENT")
        ]
        return [
            *counts,
            metric(services["identity"], "whowhere_call_seconds_count", method="Identity/Identify"),
        ]

    before = figures()
    with IdentityClient(services["identity"].address) as client:
        client.identify([CROP])
        with pytest.raises(InvalidInputError):
            client.identify([CROP.astype("f4")])
    assert figures() == [count + 1 for count in before]


def test_sigterm_turns_health_off_and_lets_an_open_stream_finish(services):
    with (
        started(
            "gateway", tracker=services["tracker"].address, identity=services["identity"].address, drain_s=60
        ) as gateway,
        GatewayClient(gateway.address) as client,
        closing(LiveRobot(client)) as robot,
    ):
        next(robot.play([legs_scan(0, [])]))
        gateway.process.terminate()

        def is_closed_to_newcomers():
            try:
                return health(gateway.address) != "SERVING"
            except grpc.RpcError:
                return True

        eventually(is_closed_to_newcomers)
        assert next(robot.play([legs_scan(TENTH, [])])).stamp_ns == TENTH
        robot.send(None)
        assert all(each.blind for each in robot.outcomes)
        assert gateway.process.wait(30) == 0


def test_logs_are_json_and_hold_no_names(tmp_path):
    with serving("identity", "--listen=127.0.0.1:0", f"--gallery={tmp_path}/g.db", "--log-level=debug") as (
        process,
        log,
    ):
        first = next(log)
        with IdentityClient(first["listen"]) as client:
            client.enroll("green_top", [CROP])
        process.send_signal(signal.SIGTERM)
        rest = list(log)
        assert process.wait() == 0
    assert {"service": "identity", "level": "info", "event": "listening"}.items() <= first.items()
    assert [each["event"] for each in rest] == ["audit", "draining"]
    assert "green_top" not in str(rest)


def test_a_flag_wins_over_the_environment_and_a_misspelt_variable_is_named():
    environment = {
        "WHOWHERE_TRACKER_LISTEN": "nonsense",
        "WHOWHERE_TRACKER_METRICS": "localhost:0",
        "WHOWHERE_TRACKER_LISTN": "1",
    }
    with serving("tracker", "--listen", "127.0.0.1:0", **environment) as (_, log):
        assert next(log)["variable"] == "WHOWHERE_TRACKER_LISTN"
        assert next(log)["metrics"].startswith("localhost:")


@pytest.mark.parametrize("name", NAMES)
def test_by_default_a_service_listens_on_loopback_only(name, services):
    assert "127.0.0.1:747" in succeed("serve", name, "--help")
    listening = [
        each
        for each in psutil.Process(services[name].process.pid).net_connections()
        if each.status == "LISTEN"
    ]
    assert [each.laddr.ip.removeprefix("::ffff:") for each in listening] == ["127.0.0.1"] * 2


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["tracker", "--listen", "7000"], "HOST:PORT"),
        (["tracker", "--drain-s", "-1"], "drain_s"),
        (["tracker", "--galery", "g.db"], "--galery"),
        (["kettle"], "gateway, tracker, detector, identity"),
        (["identity", "--gallery", "no/such/folder/g.db"], "cannot create the gallery"),
    ],
)
def test_a_bad_setting_is_refused_in_one_line(args, cause):
    assert cause in refusal("serve", *args)


def test_a_port_in_use_is_refused(services):
    assert "in use" in refusal("serve", "tracker", "--listen", services["tracker"].address)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "cannot serve metrics" in refusal(
            "serve", "tracker", "--listen=127.0.0.1:0", f"--metrics=127.0.0.1:{taken.getsockname()[1]}"
        )


def test_an_unexpected_errors_text_stays_in_the_service():
    async def fail(request, context):
        raise RuntimeError("a private detail")

    outcome = intercepted("Detector/Detect", grpc.unary_unary_rpc_method_handler(fail, bytes), b"")
    assert outcome == (grpc.StatusCode.INTERNAL, "the service failed; its log has the cause")


def test_the_help_loads_nothing_heavy():
    """gRPC and NumPy alone would take longer than all the rest."""
    said = subprocess.run(
        [sys.executable, "-X", "importtime", WHOWHERE, "--help"], capture_output=True, text=True, check=True
    )
    loaded = {line.rpartition("|")[2].strip() for line in said.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"grpc", "numpy", "pydantic", "cv2"}


def test_a_gateway_with_no_tracker_is_alive_but_not_ready(services):
    def status(probe):
        with closing(http.client.HTTPConnection(gateway.metrics_address)) as connection:
            connection.request("GET", probe)
            return connection.getresponse().status

    with started("gateway", tracker=services["detector"].metrics_address) as gateway:
        assert (status("/readyz"), status("/livez")) == (503, 200)


def test_a_watcher_sees_a_robot_on_another_gateway(services):
    with (
        started("gateway", tracker=services["tracker"].address, peers=services["gateway"].address) as other,
        GatewayClient(other.address) as far,
        GatewayClient(services["gateway"].address) as near,
        closing(LiveRobot(near, "afar")) as robot,
    ):
        watched = (each for each in far.watch("afar") if not each.blind)
        results = list(robot.play(legs_scan(number * TENTH, []) for number in range(3)))
        assert [next(watched).stamp_ns for _ in results] == [0, TENTH, 2 * TENTH]
        with pytest.raises(NotFoundError, match="track"):
            far.confirm("afar", results[0].stream_id, 7, "green")
        with pytest.raises(NotFoundError, match="stream has ended"):
            far.confirm("afar", "another", 7, "green")
