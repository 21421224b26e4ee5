"""Tests who is let in by default, and what renewing or reusing a robot's credentials does to its stream."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import replace
from itertools import takewhile

import pytest

from support import hall
from support.bags import writing
from support.helpers import ROOT, WHOWHERE, eventually, json_lines, succeed
from support.rpcs import RPCS
from whowhere import Connection, GatewayClient, IdentityClient, RefusedError, Robot, UnauthenticatedError
from whowhere_services.runtime import owner
from whowhere_services.runtime.rights import Right
from whowhere_tools.operations.local_services import local_services
from whowhere_tools.operations.site_access import SiteAccess

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
NOBODY = 65534

# This program imports its modules before it changes user, since the other user may not be able to read them.
# gRPC would otherwise import `_channel` only when the first channel opens.
OTHER_USER = f"""
import json, os, sys
import grpc._channel
from support.rpcs import RPCS
from whowhere.transport import open_channel
os.setuid({NOBODY})
addresses = json.loads(sys.argv[1])
for rpc in RPCS.values():
    with open_channel(addresses[rpc.service]) as channel:
        print(rpc.outcome(channel, rpc.request())[0].name)
"""


@needs_root
def test_another_user_of_the_machine_can_call_nothing(services):
    addresses = json.dumps({name: each.address for name, each in services.items()})
    command = [sys.executable, "-c", OTHER_USER, addresses]
    done = subprocess.run(command, cwd=ROOT / "tests", capture_output=True, text=True, check=False)
    assert done.stdout.split() == ["UNAUTHENTICATED"] * len(RPCS), done.stderr


@pytest.mark.parametrize("host", ["localhost", "127.0.0.2", "[::1]"])
def test_the_owner_gets_in_at_any_loopback_address(tmp_path, host):
    if ":" in host:
        try:
            socket.create_server(("::1", 0), family=socket.AF_INET6).close()
        except OSError:
            pytest.skip("this machine has no IPv6")
    with (
        local_services(
            ["identity"], tmp_path / "gallery.db", changes=[f"identity.listen={host}:0"]
        ) as running,
        IdentityClient(running["identity"].address) as client,
    ):
        assert list(client.people()) == []


@needs_root
@pytest.mark.parametrize("is_own", [owner._is_own_by_kernel, owner._is_own_by_processes])
def test_a_connection_is_the_owners_only_while_the_owner_holds_it(is_own):
    with socket.create_server(("127.0.0.1", 0)) as server:
        here = server.getsockname()
        with socket.create_connection(here), server.accept()[0] as accepted:
            assert is_own(accepted.getpeername(), here)
        program = (
            f"import os, socket; os.setuid({NOBODY}); link = socket.socket(); link.connect({here}); input()"
        )
        with (
            subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE) as other,
            server.accept()[0] as accepted,
        ):
            caller = accepted.getpeername()
            assert not is_own(caller, here)
            other.communicate(b"\n")
            # Linux reports a socket that was closed as root's.
            assert not is_own(caller, here)
        assert not is_own(("127.0.0.1", 1), here)


@contextmanager
def lan(folder):
    """Run `up --lan`, and yield what it printed. Its services are reached on loopback."""
    command = [WHOWHERE, "up", "--lan", "--robot", "porter", "--host", "127.0.0.1", "--port", "0"]
    with subprocess.Popen(
        command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        try:
            yield "".join(takewhile(lambda line: not line.startswith("Running."), process.stdout))
        finally:
            process.send_signal(signal.SIGINT)


def grants(site):
    return {each.name: {right.value for right in each.rights} for each in site.callers().values()}


def test_the_robots_file_only_streams_and_confirms_and_a_restart_changes_no_grant(tmp_path):
    site = SiteAccess(tmp_path / "whowhere-site")
    with lan(tmp_path):
        assert grants(site)["porter"] == {"stream", "confirm"}
        with IdentityClient(credentials=site.folder / "credentials.json") as robot:
            for action in (lambda: list(robot.export_outfits()), lambda: robot.forget("ann")):
                with pytest.raises(RefusedError, match="porter may not call"):
                    action()
        with IdentityClient(credentials=site.folder / "operator.json") as operator:
            assert list(operator.export_outfits()) == []
    succeed("access", "grant", "porter", "stream", "--out", "narrow.json", cwd=tmp_path)
    succeed("access", "revoke", "operator", cwd=tmp_path)
    before = site.callers()
    with lan(tmp_path) as said:
        assert site.callers() == before
        assert ("'operator' is revoked" in said, "'porter' keeps the credentials" in said) == (True, True)


def test_a_site_whose_robot_had_every_right_keeps_its_token_and_loses_the_rights(tmp_path):
    site = SiteAccess(tmp_path / "whowhere-site")
    site.set_up()
    site.grant("porter", set(Right) - {Right.SERVICE}, site.folder / "credentials.json")
    tokens = set(site.callers())
    with lan(tmp_path) as said:
        assert "may now only stream and confirm" in said
    assert (grants(site)["porter"], tokens < set(site.callers())) == ({"stream", "confirm"}, True)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = SiteAccess(tmp_path_factory.mktemp("site"))
    site.set_up()
    site.grant("porter", [Right.STREAM], site.folder / "porter.json")
    site.grant("anna", [Right.READ], site.folder / "anna.json")
    with local_services(["gateway", "tracker"], site=site) as running:
        site.address = running["gateway"].address
        yield site


def answer(robot):
    """Send scans until one is answered, and return that result."""

    def attempt():
        robot.send(replace(hall.scan(0), stamp_ns=time.time_ns()))
        result = robot.people()
        return result if result and not result.blind and result.stamp_ns > since_ns else None

    since_ns = time.time_ns()
    return eventually(attempt, 30)


def test_a_replay_with_the_robots_credentials_leaves_its_live_stream_alone(site, tmp_path):
    file = site.folder / "porter.json"
    with writing(tmp_path / "bag") as bag:
        bag.robot(hall.drive(2))
    with (
        Robot("porter", site.address, credentials=file) as robot,
        GatewayClient(site.address, credentials=site.folder / "anna.json") as anna,
    ):
        before, watched = answer(robot), anna.watch("porter")
        assert (
            len(
                json_lines(
                    succeed("replay", tmp_path / "bag", "--credentials", file, "--gateway", site.address)
                )
            )
            == 20
        )
        after = answer(robot)
        assert (robot.state, after.stream_id) == (Connection.CONNECTED, before.stream_id)
        for result in watched:
            assert result.stream_id == before.stream_id
            if result.stamp_ns >= after.stamp_ns:
                break


def test_a_robot_goes_on_with_a_renewed_token(site, tmp_path):
    file = site.folder / "porter.json"
    with Robot("porter", site.address, credentials=file) as robot:
        answer(robot)
        succeed("access", "grant", "porter", "stream", "--out", tmp_path / "new.json", "--site", site.folder)
        eventually(lambda: isinstance(robot.error, UnauthenticatedError))
        # A copy over the network empties the file first.
        file.write_text("")
        eventually(lambda: "not a credentials file" in str(robot.error))
        assert robot.state is Connection.RECONNECTING
        file.write_text((tmp_path / "new.json").read_text())
        assert answer(robot)
