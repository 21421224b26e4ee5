"""Faults, with two replicas of each service behind Traefik, and PostgreSQL. Each test prints its figures."""

import itertools
import threading
import time
from contextlib import closing

import numpy as np
import pytest
from fleet import ROBOTS, Drive, is_named
from hosts import PoorLink

from support.helpers import dressed, eventually
from support.rpcs import RPCS
from whowhere import Connection, GatewayClient, IdentityClient, UnavailableError
from whowhere.gateway import routing
from whowhere.transport import open_channel

pytestmark = pytest.mark.timeout(400)
EXPIRY_S = 1.0


@pytest.mark.parametrize("service", ["detector", "identity"])
def test_tracks_go_on_without_a_service_and_all_is_back_soon_after_it(cluster, service):
    first, second = cluster.pods(service)
    with Drive(cluster) as drive:
        start = drive.until(is_named)
        first.kill()
        time.sleep(2)
        drive.until(is_named)
        second.kill()
        drive.until(lambda result: result.degraded == (service,) and result.people)
        time.sleep(2)
        assert drive.until(lambda result: result.people).result.degraded == (service,)
        first.may_start.set()
        back = drive.until(lambda result: not result.degraded, 60)
        drive.until(is_named)
        gap_s, back_s = drive.longest_gap_s(start.at), back.at - first.started_at
    print(f"{service}: longest gap {gap_s:.2f} s, back {back_s:.1f} s after the restart")
    assert {each.result.stream_id for each in drive.arrivals} == {start.result.stream_id}
    assert gap_s < EXPIRY_S
    assert back_s < 5


@pytest.mark.parametrize(("service", "method"), [("tracker", "Tracker/Track"), ("gateway", "Gateway/Stream")])
def test_results_resume_on_another_replica_under_a_new_stream_id(cluster, service, method):
    with Drive(cluster) as drive:
        old = drive.until(is_named).result.stream_id
        pod = cluster.serving(service, method)
        killed_at = time.monotonic()
        pod.kill()
        new = drive.until(lambda result: result.stream_id != old)
        drive.until(is_named)
    print(f"{service}: results resume after {new.at - killed_at:.2f} s")
    assert new.at - killed_at < 3
    assert {each.result.stream_id for each in drive.since(new.at)} == {new.result.stream_id}


def test_a_rolling_restart_of_everything_leaves_only_short_gaps(cluster):
    old = {pod for pod in cluster.pods() if pod.service != "postgres"}
    with Drive(cluster) as drive, cluster.client(GatewayClient) as client:
        start = drive.until(is_named)
        cluster.api.kubectl("rollout", "restart", "deployment")
        eventually(lambda: old.isdisjoint(cluster.pods()), 240)
        end = drive.until(is_named)
        gap_s = drive.longest_gap_s(start.at)
        assert next(client.watch(ROBOTS[0])).stream_id == end.result.stream_id
    runs = [key for key, _ in itertools.groupby(each.result.stream_id for each in drive.arrivals)]
    print(f"rolling restart: longest gap {gap_s:.2f} s, {len(runs)} stream ids")
    assert gap_s < 3
    assert len(set(runs)) == len(runs) > 1


def test_no_call_fails_while_a_replica_leaves(cluster):
    leaving, statuses = {cluster.pods(name)[0] for name in ("gateway", "identity")}, set()
    with open_channel(cluster.address, cluster.credentials("staff")) as channel:
        cluster.api.kubectl("delete", "pod", "--wait=false", *(pod.name for pod in leaving))
        for number in range(1000):
            for name in ("Gateway/Confirm", "Identity/Locate"):
                statuses.add(RPCS[name].outcome(channel, b"", metadata=routing(str(number)))[0].name)
            if leaving.isdisjoint(cluster.pods()):
                break
            time.sleep(0.1)
    assert statuses == {"INVALID_ARGUMENT"}


def test_naming_outlasts_the_database_and_no_acknowledged_write_is_lost(cluster):
    (postgres,) = cluster.pods("postgres")
    acknowledged, refusals, numbers = [], [], itertools.count()

    def enroll():
        name, start = f"visitor {next(numbers)}", time.monotonic()
        try:
            client.enroll(name, [dressed((250, 0, 250), (0, 250, 250))])
        except UnavailableError as error:
            refusals.append((str(error), time.monotonic() - start))
            return False
        acknowledged.append(name)
        return True

    with cluster.client(IdentityClient) as client:
        assert all(enroll() for _ in range(3))
        # The kill falls among writes.
        threading.Timer(0.2, postgres.kill).start()
        eventually(lambda: not enroll())
        down_at = time.monotonic()
        with Drive(cluster, ROBOTS[2]) as drive:
            named = drive.until(is_named, 25).result
            while time.monotonic() < down_at + 30:
                assert not enroll()
                time.sleep(2)
            assert cluster.counts("identity", "whowhere_database_up") == [0, 0]
        postgres.may_start.set()
        eventually(lambda: all(cluster.counts("identity", "whowhere_database_up")) and enroll(), 60)
        stored = [each.name for each in client.people() if each.name.startswith("visitor")]
        name = next(person.name for person in named.people if person.name)
        eventually(lambda: (seen := client.locate(name)) and seen.stream_id == named.stream_id)
        for each in stored:
            client.forget(each)
    print(f"database: the slowest refusal took {max(seconds for _, seconds in refusals):.2f} s")
    assert set(acknowledged) <= set(stored)
    assert all(("database" in text or "gallery" in text) and seconds < 10 for text, seconds in refusals), (
        refusals
    )


@pytest.fixture
def link(cluster):
    with closing(PoorLink(cluster.ingress)) as link:
        yield link


def test_a_robot_is_told_of_a_cut_link_and_recovers_with_no_backlog(cluster, link):
    with Drive(cluster, address=f"{link.ip}:443") as drive:
        drive.until(is_named)
        link.loss, cut_at = 1.0, time.monotonic()
        time.sleep(10)
        assert drive.robot.people() is None
        link.loss, mended_at = 0.0, time.monotonic()
        first = drive.until(bool)
        drive.until(is_named)
        assert drive.robot.state is Connection.CONNECTED
    told_at = next(at for at, state in drive.states if state is Connection.RECONNECTING)
    print(f"cut link: told after {told_at - cut_at:.1f} s, back after {first.at - mended_at:.1f} s")
    assert 0 < told_at - cut_at < 4
    assert first.at - mended_at < 6
    assert max(each.age_s for each in drive.since(mended_at)) < EXPIRY_S


def test_results_stay_fresh_over_a_slow_and_lossy_link(cluster, link):
    link.delay_s, link.loss = 0.1, 0.02
    with Drive(cluster, address=f"{link.ip}:443") as drive:
        start = drive.until(bool, 60).at
        time.sleep(20)
        ages = [each.age_s for each in drive.since(start)]
        drive.until(is_named, 60)
        link.delay_s, link.loss = 0.0, 0.0
        eventually(lambda: drive.arrivals[-1].age_s < 0.1)
    print(
        f"poor link: {len(ages)} results of 200, median age {np.median(ages):.2f} s, most {max(ages):.2f} s"
    )
    assert len(ages) > 100
    assert 0.2 < np.median(ages) < max(ages) < EXPIRY_S + 0.1
