"""Tests TLS, rights and audit, against all four services as `up --lan` starts them."""

import json
import os
import socket
import ssl
import stat
import subprocess
import time
import urllib.request
from contextlib import closing

import grpc
import PIL.Image
import pytest
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from support import hall
from support.bags import writing
from support.cameras import red_video
from support.helpers import (
    TENTH,
    WHOWHERE,
    LiveRobot,
    dressed,
    eventually,
    health,
    json_lines,
    legs_scan,
    refusal,
    run,
    succeed,
)
from support.rpcs import RPCS
from whowhere import GatewayClient, IdentityClient, Mode, TrackerClient, UnavailableError
from whowhere.credentials import VARIABLE, Credentials
from whowhere.errors import RefusedError, UnauthenticatedError
from whowhere.transport import open_channel
from whowhere.v1 import gateway_pb2
from whowhere_services import NAMES
from whowhere_services.runtime.admission import CALLER_OPEN_CALLS
from whowhere_services.runtime.rights import NEEDS, Right
from whowhere_tools.operations.local_services import local_services
from whowhere_tools.operations.site_access import INNER_NAME, SiteAccess

CROP = dressed((40, 170, 70), (70, 80, 100))
DENIED, UNKNOWN = grpc.StatusCode.PERMISSION_DENIED, grpc.StatusCode.UNAUTHENTICATED
# This repeats the table of rights on purpose, so that a change to it must be made twice.
ALLOWED = {
    "stream": "Stream",
    "confirm": "Confirm",
    "read": "Watch Identify Verify Locate WatchEvents ListPeople ListOutfits "
    "GetLayout GetMap ListEvents ListVisits ListRobots",
    "change": "Confirm Enroll RenamePerson MergePeople ForgetPerson RemoveOutfit ImportOutfits "
    "SetMap RemoveMap SetAreas",
    "export": "ExportOutfits ListAudit",
    "compute": "Track Detect DetectStream",
    "service": "Watch Confirm Track Detect DetectStream Identify Enroll Record GetLayout GetMap",
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Return a site that has a caller for each right, under that right's name."""
    site = SiteAccess(tmp_path_factory.mktemp("site"))
    site.set_up()
    for right in Right:
        site.grant(right.value, [right], site.folder / right.value)
    return site


@pytest.fixture(scope="module")
def secured(site):
    with local_services(NAMES, site.folder / "gallery.db", site=site) as services:
        yield services


def without_token(site, address):
    trust = grpc.ssl_channel_credentials((site.folder / "ca.crt").read_bytes())
    return grpc.secure_channel(address, trust, [("grpc.ssl_target_name_override", INNER_NAME)])


def request_of(rpc, robot):
    if rpc.name == "Gateway/Stream":
        return rpc.request(open=gateway_pb2.Open(robot=robot))
    return rpc.request(robot=robot) if rpc.name == "Gateway/Confirm" else rpc.request()


def granted(site, services, name, *rights):
    """Grant the rights, wait until the running services know them, and return the credentials file."""
    site.grant(name, rights, file := site.folder / f"{name}.json")
    for rpc in (RPCS["Gateway/Confirm"], RPCS["Tracker/Track"]):
        with open_channel(services[rpc.service].address, file) as channel:
            eventually(lambda: rpc.outcome(channel, b"")[0] != UNKNOWN)  # noqa: B023
    return file


def test_the_table_of_rights_has_every_rpc_and_no_other():
    assert NEEDS.keys() == RPCS.keys()


@pytest.mark.parametrize("rpc", RPCS.values(), ids=str)
def test_an_rpc_takes_only_those_with_a_right_to_it(site, secured, rpc):
    address, admitted = secured[rpc.service].address, set()
    for right in ALLOWED:
        with open_channel(address, site.folder / right) as channel:
            if rpc.outcome(channel, request_of(rpc, right))[0] not in (DENIED, UNKNOWN):
                admitted.add(right)
    assert admitted == {right for right, names in ALLOWED.items() if rpc.name.split("/")[1] in names.split()}
    with without_token(site, address) as channel:
        assert rpc.outcome(channel, b"")[0] == UNKNOWN
        assert rpc.outcome(channel, b"", metadata=[("authorization", "Bearer guess")])[0] == UNKNOWN
    with grpc.insecure_channel(address) as channel:
        assert rpc.outcome(channel, b"")[0] == grpc.StatusCode.UNAVAILABLE


def test_a_robot_streams_and_confirms_only_as_itself(site, secured):
    file = granted(site, secured, "porter", Right.STREAM, Right.CONFIRM)
    with GatewayClient(secured["gateway"].address, credentials=file) as client:
        (result,) = client.stream(" porter ", [legs_scan(0, [])], Mode.REPLAY)
        assert result.robot == "porter"
        with pytest.raises(RefusedError, match="for the robot 'porter', not 'guide'"):
            list(client.stream("guide", [legs_scan(0, [])]))
        with pytest.raises(RefusedError, match="for the robot 'porter'"):
            client.confirm("guide", result.stream_id, 1, "green")


def test_revoking_a_robot_ends_its_stream_and_a_new_token_needs_no_restart(site, secured):
    file = granted(site, secured, "guide", Right.STREAM)
    with GatewayClient(secured["gateway"].address, credentials=file) as client:
        with closing(LiveRobot(client, "guide")) as robot:
            next(robot.play([legs_scan(0, [])]))
            succeed("access", "revoke", "guide", "--site", site.folder)
            with pytest.raises(UnauthenticatedError):
                robot.result(lambda _: False)
        granted(site, secured, "guide", Right.STREAM)
        assert len(list(client.stream("guide", [legs_scan(0, [])], Mode.REPLAY))) == 1


def test_a_renewed_certificate_is_served_and_open_streams_go_on(site, secured):
    def served():
        host, port = secured["gateway"].address.split(":")
        context = ssl.create_default_context(cafile=site.folder / "ca.crt")
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        context.set_alpn_protocols(["h2"])
        with context.wrap_socket(socket.create_connection((host, port)), server_hostname=INNER_NAME) as link:
            return ssl.DER_cert_to_PEM_cert(link.getpeercert(binary_form=True))

    with (
        GatewayClient(secured["gateway"].address, credentials=site.folder / "stream") as client,
        closing(LiveRobot(client, "stream")) as robot,
    ):
        first, old = next(robot.play([legs_scan(0, [])])), served()
        (site.served / "tls.key").write_text("half written")
        time.sleep(1.5)
        assert served() == old
        site.set_up()
        eventually(lambda: served() == (site.served / "tls.crt").read_text() != old)
        assert next(robot.play([legs_scan(TENTH, [])])).stream_id == first.stream_id


def test_a_client_does_not_trust_another_sites_services(secured, tmp_path):
    other = SiteAccess(tmp_path)
    other.set_up()
    with (
        TrackerClient(secured["tracker"].address, credentials=other.gateway_credentials) as client,
        pytest.raises(UnavailableError, match=r"(?i)certificate"),
    ):
        list(client.track([legs_scan(0, [])]))


def test_one_caller_cannot_take_every_stream(site, secured):
    watch = RPCS["Gateway/Watch"]
    file = granted(site, secured, "greedy", Right.READ)
    address = secured["gateway"].address
    with open_channel(address, file) as greedy, open_channel(address, site.folder / "read") as other:
        calls = [watch.start(greedy, [b""]) for _ in range(CALLER_OPEN_CALLS)]
        for call in calls:
            call.initial_metadata()
        assert watch.outcome(greedy, b"") == (
            grpc.StatusCode.RESOURCE_EXHAUSTED,
            "65 open calls and streams of one caller is past the limit of 64",
        )
        assert watch.outcome(other, b"")[0] == grpc.StatusCode.OK


@pytest.mark.parametrize("name", NAMES)
def test_the_kubelet_needs_the_http_probes(site, secured, name):
    """The kubelet's gRPC probe is a health check without TLS, which these services refuse."""
    with pytest.raises(grpc.RpcError):
        health(secured[name].address)
    for probe in ("readyz", "livez"):
        with urllib.request.urlopen(f"http://{secured[name].metrics_address}/{probe}") as answer:
            assert answer.status == 200
    with without_token(site, secured[name].address) as channel:
        assert channel.unary_unary("/grpc.health.v1.Health/Check")(b"") == b"\x08\x01"
        with pytest.raises(grpc.RpcError, match="UNAUTHENTICATED"):
            ProtoReflectionDescriptorDatabase(channel).get_services()


def test_changes_are_logged_with_their_caller_and_so_are_refusals(site, tmp_path):
    flags = [f"--tls={site.served}", f"--callers={site.callers_file}", f"--gallery={tmp_path}/g.db"]
    with subprocess.Popen(
        [WHOWHERE, "serve", "identity", "--listen=127.0.0.1:0", *flags], stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            address = next(line for line in map(json.loads, process.stderr) if "listen" in line)["listen"]
            with IdentityClient(address, credentials=site.folder / "change") as client:
                client.enroll("green_top", [CROP])
            with IdentityClient(address, credentials=site.folder / "read") as client:
                client.identify([CROP])
                with pytest.raises(RefusedError, match=r"read may not call Identity/Enroll.*right change"):
                    client.enroll("green_top", [CROP])
        finally:
            process.terminate()
        log = process.stderr.read()
    records = [each for each in json_lines(log) if each["event"] == "audit"]
    assert [(each["method"], each["caller"], each["status"]) for each in records] == [
        ("Identity/Enroll", "change", "OK"),
        ("Identity/Enroll", "read", "PERMISSION_DENIED"),
    ]
    assert "green_top" not in log
    assert Credentials.read(site.folder / "change").token not in log + site.callers_file.read_text()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--listen=0.0.0.0:0", "needs --tls and --callers"),
        ("--listen=[::]:0", "needs --tls and --callers"),
        ("--listen=0.0.0.0:0 --tls=.", "go together"),
        ("--listen=0.0.0.0:0 --callers=callers.json", "go together"),
        ("--tls=. --callers=tls.crt", "not a list of callers"),
    ],
)
def test_off_loopback_a_service_refuses_to_start_unprotected(site, flags, cause):
    assert cause in refusal("serve", "tracker", *flags.split(), cwd=site.served)


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """Return a folder with a bag, a video, a folder of crops and a file that is no credentials file."""
    folder = tmp_path_factory.mktemp("inputs")
    with writing(folder / "bag") as bag:
        bag.robot(hall.drive(1))
    red_video(folder / "door.avi", "MJPG")
    (folder / "crops" / "green").mkdir(parents=True)
    PIL.Image.fromarray(CROP).save(folder / "crops" / "green" / "1.png")
    (folder / "broken.json").write_text("{}")
    return folder


@pytest.fixture(scope="module")
def staff(site, secured):
    """Return a credentials file that has the services' addresses, and every right of an operator."""
    site.move_to({name: service.address for name, service in secured.items()})
    return granted(site, secured, "staff", *(set(Right) - {Right.SERVICE}))


@pytest.mark.parametrize(
    "line", ["replay bag", "enroll crops", "detect crops", "camera door.avi --fps 2", "demo --seconds 1"]
)
def test_a_commands_own_services_ignore_the_credentials_in_the_environment(inputs, line):
    """Reading the broken file would fail the command, so no client has looked at it."""
    succeed(*line.split(), cwd=inputs, env=os.environ | {VARIABLE: "broken.json"})


@pytest.mark.parametrize(
    "line",
    [
        "replay bag",
        "camera door.avi --fps 2",
        "enroll crops",
        "identify crops",
        "detect crops",
        "people list",
    ],
)
def test_the_credentials_option_wins_over_the_environment(inputs, staff, line):
    succeed(*line.split(), "--credentials", staff, cwd=inputs, env=os.environ | {VARIABLE: "broken.json"})


def test_the_doctor_examines_the_services_in_the_credentials_file(inputs, staff):
    environment = os.environ | {VARIABLE: "broken.json"}
    done = run("doctor", "--seconds", 0.5, "--credentials", staff, cwd=inputs, env=environment)
    assert done.stdout.count("serving at") == len(NAMES)
    assert "no robot sent anything" in done.stdout


def test_a_command_that_is_given_an_address_uses_the_credentials_in_the_environment(secured, staff):
    command = "people", "list", "--identity", secured["identity"].address
    assert "no credentials" in refusal(*command)
    succeed(*command, env=os.environ | {VARIABLE: str(staff)})


def test_the_access_commands_keep_a_private_site(tmp_path):
    def access(line, run=succeed):
        return run("access", *line.split(), cwd=tmp_path)

    assert "is no site" in access("grant porter stream --out porter.json", refusal)
    access("init robots.example.com")
    access("grant porter stream CONFIRM --out porter.json")
    porter = Credentials.read(tmp_path / "porter.json")
    access("init robots.example.com")
    assert access("list") == "gateway\tservice\nporter\tstream confirm\n"
    assert porter.authority == (tmp_path / "whowhere-site" / "ca.crt").read_text()
    assert (porter.server_name, porter.addresses["identity"]) == (
        "robots.example.com",
        "robots.example.com:443",
    )
    assert "another caller's" in access("grant guide stream --out porter.json", refusal)
    assert "whowhere's own" in access("grant gateway stream --out g.json", refusal)
    assert "a cluster's site" in refusal("up", "--lan", "--host=localhost", cwd=tmp_path)
    assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.rglob("*")} == {0o600, 0o700}
