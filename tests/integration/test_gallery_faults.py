"""The gallery stays whole when processes die, PostgreSQL is away, or replicas start together."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import psutil
import psycopg
import pytest

from support.gallery import BLUE, GREEN, event, named, serving, serving_here, stored, views
from support.helpers import eventually, health, metric, refusal, started
from support.postgres import postgres
from whowhere import IdentityClient, InvalidInputError, UnavailableError
from whowhere_services.identity.storage.database import Database
from whowhere_services.identity.storage.dialects import open_dialect
from whowhere_tools.operations.local_services import LocalService


@pytest.fixture(scope="module")
def server():
    with postgres() as running:
        yield running


@pytest.fixture(params=["sqlite", "postgresql"])
def location(request, server, tmp_path):
    return tmp_path / "gallery.db" if request.param == "sqlite" else server.new_database()


def is_up(client):
    return metric(client, "whowhere_database_up") == 1


def test_an_acknowledged_enrolment_survives_a_kill_and_a_retried_one_is_not_doubled(location):
    with serving(location) as client:
        client.enroll("green", views(GREEN))
        client.process.kill()
    with serving_here(location) as client:
        assert named(client, GREEN) == ["green"]
        assert client.enroll("green", views(GREEN)) == 10


def test_replicas_that_start_together_migrate_once(location):
    with ExitStack() as stack:
        replicas = [LocalService("identity", None) for _ in range(2)]
        for replica in replicas:
            stack.callback(replica.stop)
        # The writers' lock is held until both replicas have opened the empty database.
        dialect = open_dialect(str(location))
        stack.callback(dialect.engine.dispose)
        with dialect.engine.begin() as connection:
            for statement in dialect.begin_writing:
                connection.exec_driver_sql(statement)
            for replica in replicas:
                replica.configure([f"--gallery={location}"])
            eventually(lambda: all(has_opened(each.process.pid, location) for each in replicas), 60)
        for replica in replicas:
            replica.wait_until_ready()
    assert len(stored(location, "select * from state")) == 1


def has_opened(pid, location):
    process = psutil.Process(pid)
    ports = [f":{each.raddr.port}/" for each in process.net_connections() if each.raddr]
    return any(each in str(location) for each in ports + [file.path for file in process.open_files()])


def test_naming_outlasts_an_outage_writes_fail_clearly_and_none_acknowledged_is_lost(server, capfd):
    url, acknowledged, is_over = server.new_database(), [], threading.Event()
    with serving(url, log_level="debug") as client, ThreadPoolExecutor(1) as pool:
        client.enroll("green", views(GREEN))
        assert named(client, GREEN) == ["green"]

        def keep_recording():
            while not is_over.wait(0.01):
                with suppress(UnavailableError):
                    client.record([new := event()])
                    acknowledged.append(new.sighting.track)

        watcher, recording = client.events(), pool.submit(keep_recording)
        try:
            seen = [next(watcher).sighting.track]
            server.stop()
            eventually(lambda: not is_up(client))
            with pytest.raises(UnavailableError, match="cannot use the gallery postgresql://127") as failure:
                client.enroll("blue", views(BLUE))
            assert (named(client, GREEN), health(client.address)) == (["green"], "SERVING")
            assert client.verify("green", views(GREEN, 1))[0].accepted
            before = len(acknowledged)
            server.start()
            eventually(lambda: len(acknowledged) > before)
        finally:
            is_over.set()
        recording.result()
        while seen[-1] != acknowledged[-1]:
            seen.append(next(watcher).sighting.track)
        assert set(acknowledged) <= set(seen)
        assert seen == sorted(set(seen))
        assert (client.enroll("blue", views(BLUE)), is_up(client)) == (10, True)
        command_line = " ".join(psutil.Process(client.process.pid).cmdline())
    log = capfd.readouterr().err
    assert "the database is down" in log
    assert server.password not in log + command_line + str(failure.value)
    assert "green" not in log


def test_a_database_that_hangs_holds_up_no_naming_and_fails_writes(server):
    with serving(server.new_database()) as client:
        client.enroll("green", views(GREEN))
        named(client, GREEN)
        with server.frozen(), ThreadPoolExecutor(8) as pool:
            stuck = [pool.submit(client.record, [event()]) for _ in range(8)]
            assert named(client, GREEN) == ["green"]
            assert {type(call.exception()) for call in stuck} == {UnavailableError}
            assert (is_up(client), health(client.address)) == (False, "SERVING")
        eventually(lambda: is_up(client))
        client.record([event()])


def test_postgresql_keeps_a_forgotten_person_only_in_its_log(server):
    url, name = server.new_database(), "Completely forgotten"

    def folders_with(trace):
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute("checkpoint")
            (number,) = connection.execute("select oid from pg_database where datname = current_database()")
        files = [*server.data.glob(f"base/{number[0]}/*"), *server.data.glob("pg_wal/0*")]
        return {each.relative_to(server.data).parts[0] for each in files if trace in each.read_bytes()}

    with serving_here(url) as client:
        client.enroll(name, views(GREEN, 1))
        client.enroll("blue", views(BLUE, 1))
        stored(url, "analyze")
        traces = name.encode(), next(client.export_outfits(name)).views[:64]
        assert all("base" in folders_with(trace) for trace in traces)
        # A reader that began before the deletion would make VACUUM FULL copy the deleted rows.
        with psycopg.connect(url) as reader:
            reader.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
            reader.execute("select * from state")
            threading.Timer(1, reader.rollback).start()
            client.forget(name)
    assert all(folders_with(trace) <= {"pg_wal"} for trace in traces)


def test_a_watcher_goes_on_where_it_was_when_the_service_is_replaced(tmp_path):
    path, events = tmp_path / "gallery.db", [event(), event()]
    with started("identity", gallery=path) as first:
        client = IdentityClient(first.address)
        client.record(events[:1])
        watcher = client.events()
        seen = [next(watcher)]
    with (
        client,
        started("identity", gallery=path, listen=first.address),
        IdentityClient(first.address) as new,
    ):
        new.record(events[1:])
        seen.append(next(watcher))
        watcher.close()
    assert [each.sighting for each in seen] == [each.sighting for each in events]


def test_a_command_says_that_the_password_is_wrong_and_does_not_show_it(server):
    line = refusal("people", "list", "--gallery", server.url.replace(server.password, "hunter2"))
    assert "password authentication failed" in line
    assert "hunter2" not in line


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:p@hunter2@127.0.0.1:{port}/postgres",
        "postgresql://me:hunter2",
        "postgresql:/me:hunter2@127.0.0.1:{port}/postgres",
        "postgresql://127.0.0.1:{port}/postgres?password=p@hunter2",
        "postgresql://127.0.0.1:{port}/postgres?password=hunter2",
        "postgresql://me:hunter2@127.0.0.1:{port}/postgres?sslmoed=require",
        "postgresql://me:hunter2@127.0.0.1:{port}/postgres?connect_timeout=soon",
        "postgresql://me:hunter2@127.0.0.1:{port}/postgres?port=x",
        "mysql://me:hunter2@127.0.0.1:{port}/postgres",
    ],
)
def test_a_bad_url_is_refused_without_its_password(server, url):
    with pytest.raises((InvalidInputError, UnavailableError)) as failure:
        Database(url.format(port=server.port))
    assert "hunter2" not in str(failure.value)


@pytest.mark.parametrize(
    "statement", ["drop table alembic_version", "update alembic_version set version_num = '9999'"]
)
def test_another_or_a_newer_database_is_refused_untouched(location, statement):
    with closing(Database(location)) as database:
        with database.transaction(writes=True) as connection:
            connection.exec_driver_sql(statement)
        before = database.is_file and location.read_bytes()
        with pytest.raises(InvalidInputError, match="not a gallery, or is one from a newer"):
            Database(location)
        assert before == (database.is_file and location.read_bytes())
