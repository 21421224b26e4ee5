"""Tests alerts from a real identity service to HTTP and SMTP servers. tests/long has MQTT and the faults."""

import base64
import json
import threading
import time
from contextlib import ExitStack, closing
from dataclasses import replace

import pytest

from support.alerts import INTRUDERS, intruder, monitoring, rules_file
from support.gallery import GREEN, event, views
from support.helpers import eventually, json_lines, refusal, run, succeed
from support.receivers import SECRET, free_port, mail_server, webhook
from support.site import rectangle, site_here
from whowhere import UnavailableError
from whowhere_tools.alerts import outbox
from whowhere_tools.alerts.messages import Message
from whowhere_tools.alerts.receivers import Receiver
from whowhere_tools.alerts.rules import Alert, Kind

AWKWARD = '<b>Zo\xeb</b> "\\ & =?utf-8?q?x?= {robot} :smile:'


@pytest.fixture
def site(tmp_path):
    with site_here(tmp_path / "gallery.db") as clients:
        yield clients


@pytest.fixture
def hook():
    with webhook() as running:
        yield running


def message(name=AWKWARD, picture=None, rule="night", number=0):
    return Message(Alert(str(number), rule, Kind.KNOWN, "store", 1, 1, event(name=name)), None, picture)


def tracks(hook):
    return [each["track"] for each in hook.alerts()]


def test_a_webhook_gets_the_fields_and_the_picture_and_a_name_stays_text(hook, monkeypatch):
    monkeypatch.setenv("HOOK", hook.url)
    Receiver("hook", "${HOOK}").send(message(picture=b"jpeg"))
    (body,) = hook.accepted
    assert body["alert"]["name"] == AWKWARD
    assert body["message"].startswith(f"{AWKWARD} is in store, seen by guard.\n")
    assert [base64.b64decode(each["base64"]) for each in body["attachments"]] == [b"jpeg"]


def test_a_name_stays_text_in_a_mail_and_reaches_no_header():
    with mail_server() as server:
        Receiver("mail", server.url).send(message(f"{AWKWARD}\r\nBcc: x@example.com", b"jpeg", "\xe9t\xe9"))
        Receiver("mail", f"{server.url}&format=html").send(message())
    plain, html = server.mails
    assert (plain["Subject"], plain["Bcc"]) == ("whowhere: \xe9t\xe9", None)
    assert AWKWARD in plain.get_body(["plain"]).get_content()
    assert [each.get_content() for each in plain.iter_attachments()] == [b"jpeg"]
    assert "&lt;b&gt;Zo\xeb&lt;/b&gt;" in (page := html.get_body(["html"]).get_content())
    assert "<b>" not in page


@pytest.mark.parametrize("status", [301, 401, 500])
def test_only_a_success_counts_as_sent(hook, status):
    hook.status = lambda _: status
    with pytest.raises(UnavailableError, match=f"HTTP status {status}"):
        Receiver("hook", hook.url).send(message())


def test_an_alert_that_is_always_refused_holds_up_no_other_and_the_outbox_is_bounded(hook, monkeypatch):
    monkeypatch.setattr(outbox, "MAX_WAITING", 4)
    hook.status = lambda body: 413 if body["alert"]["id"] == "2" else 200
    with closing(outbox.Outbox(Receiver("hook", hook.url), lambda alert: Message(alert, None))) as box:
        for number in range(6):
            box.add(message(number=number).alert)
        box.start()
        eventually(lambda: [each.id for each in box.waiting] == ["2"])
    assert [each["id"] for each in hook.alerts()] == ["3", "4", "5"]


def test_dead_receivers_delay_no_other_and_get_the_same_alerts_later(tmp_path, site, hook, capfd):
    identity, _ = site
    with ExitStack() as stack:
        dead, is_back = stack.enter_context(webhook()), threading.Event()
        # It hangs until the test lets it go, so the other's alerts cannot have waited for it.
        dead.status = lambda _: 200 if is_back.is_set() else is_back.wait() and 503
        stack.callback(is_back.set)
        closed = f"json://{SECRET}@127.0.0.1:{free_port()}/{SECRET}"
        path = rules_file(
            tmp_path, {"rule": INTRUDERS}, dead=f"{dead.url}?rto=60", closed=closed, hook=hook.url
        )
        stack.enter_context(monitoring(path, *site))
        identity.record([intruder(track=track) for track in (1, 2, 3)])
        eventually(lambda: tracks(hook) == [1, 2, 3] and dead.tried)
        is_back.set()
        eventually(lambda: len(dead.accepted) == 3)
    assert sorted(dead.alerts(), key=lambda each: each["track"]) == hook.alerts()
    assert dead.tried[0]["alert"] == hook.alerts()[0]
    assert [each["attachments"] for each in hook.accepted] == [[], [], []]
    log = capfd.readouterr().err
    assert "to closed: the connection or the login failed" in log
    assert SECRET not in log


def test_the_first_start_reports_the_present_and_a_restart_what_it_missed(tmp_path, site, hook):
    identity, _ = site
    path = rules_file(tmp_path, {"rule": INTRUDERS}, hook=hook.url)
    identity.record([event("robot_online", track=0), intruder(track=1), event("left", track=1)])
    with monitoring(path, *site):
        identity.record([replace(intruder(track=2, stream_id="bag"), is_replay=True), intruder(track=3)])
        eventually(lambda: tracks(hook))
    identity.record([intruder(track=4), event("left", track=4)])
    with monitoring(path, *site):
        eventually(lambda: 4 in tracks(hook))
    assert set(tracks(hook)) == {3, 4}


def test_strangers_who_come_and_go_in_a_cool_down_are_reported_even_after_a_restart(tmp_path, site, hook):
    identity, _ = site
    path = rules_file(tmp_path, {"rule": INTRUDERS | {"cool_down": "1.5s"}}, hook=hook.url)
    with monitoring(path, *site):
        visits = [(intruder(track=n, label=f"person {n}"), event("left", track=n)) for n in (1, 2, 3)]
        identity.record([each for visit in visits for each in visit])
        eventually(lambda: tracks(hook))
    with monitoring(path, *site):
        eventually(lambda: 3 in tracks(hook))
    last = hook.alerts()[-1]
    assert set(tracks(hook)) == {1, 3}
    assert last["text"].startswith("A stranger (person 3) was in store during the cool-down")
    assert last["others"] == 1
    assert last["since_unix_ns"] <= last["left_unix_ns"] < last["unix_ns"]


def test_a_duration_ends_by_the_clock_with_no_further_event(tmp_path, site, hook):
    identity, _ = site
    rules = {"rule": INTRUDERS | {"for": "0.5s"}, "down": {"robot_is": "offline", "for": "0.5s"}}
    with monitoring(rules_file(tmp_path, rules, hook=hook.url), *site):
        events = [intruder(track=1), intruder(track=2), event("exited", track=1)]
        identity.record([*events, event("robot_offline", robot="porter", track=0)])
        eventually(lambda: len(hook.accepted) == 2)
    assert [(each["kind"], each["track"]) for each in hook.alerts()] == [("stranger", 2), ("offline", 0)]
    assert all(each["arrived_ns"] > each["alert"]["since_unix_ns"] + 5e8 for each in hook.accepted)


def test_a_forgotten_person_is_neither_kept_nor_sent(tmp_path, site, hook, monkeypatch):
    monkeypatch.setattr("whowhere_tools.alerts.monitor._REVIEW_PERIOD_S", 0)
    identity, _ = site
    for name in ("alice", "bob"):
        identity.enroll(name, views(GREEN, 2))
    path, state = rules_file(tmp_path, {"rule": {"who": "known"}}, hook=hook.url), tmp_path / "rules.state"
    events, hook.status = [event("identified", name) for name in ("alice", "bob")], lambda _: 503

    def kept():
        return (state / "alerts-state.json").read_text()

    with monitoring(path, *site):
        identity.record(events, [each.sighting for each in events])
        of_alice, of_bob = (each.id for each in identity.events(follow=False))
        eventually(lambda: of_alice in kept() and "waiting" in kept())
        assert not [name for name in ("alice", "bob", SECRET) if name in kept()]
        identity.forget("alice")
        eventually(lambda: of_alice not in kept())
    assert of_bob in kept()
    identity.rename("bob", "robert")
    hook.status = lambda _: 200
    with monitoring(path, *site):
        eventually(lambda: hook.accepted)
    assert [each["name"] for each in hook.alerts()] == ["robert"]


@pytest.mark.parametrize("newer", [0, 1, 5])
def test_it_goes_on_when_the_database_is_replaced(tmp_path, site, hook, newer):
    path = rules_file(tmp_path, {"rule": INTRUDERS}, hook=hook.url)
    site[0].record([event() for _ in range(3)])
    with monitoring(path, *site):
        pass
    with site_here(tmp_path / "other.db") as (identity, other):
        identity.record([intruder(track=track) for track in range(1, newer + 1)])
        with monitoring(path, identity, other):
            time.sleep(0.3)
            identity.record([intruder(track=newer + 1)])
            eventually(lambda: len(hook.accepted) > newer)
    assert tracks(hook) == list(range(1, newer + 2))


def test_check_test_and_a_dry_run(tmp_path, site, hook):
    identity, client = site
    rules = {"rule": INTRUDERS | {"picture": True}, "visits": {"names": "alice"}}
    path, running = rules_file(tmp_path, rules, hook=hook.url), ("--identity", identity.address)
    assert "is valid" in succeed("alerts", path, "--check")
    client.set_areas([rectangle("store", 0, 0, 1, 1, frame="odom")])
    assert "line 11: rules: visits: names: a name is not" in refusal("alerts", path, "--check", *running)
    with monitoring(path, *site):
        identity.record([intruder(), event("appeared")])
        eventually(lambda: hook.accepted)
    assert json_lines(succeed("alerts", path, "--dry-run", "--json", *running)) == hook.alerts()

    path = rules_file(
        tmp_path, rules, hook=hook.url, off=f"mqtt://a:{SECRET}@127.0.0.1:{free_port()}/{SECRET}"
    )
    done = run("alerts", path, "--test")
    assert done.returncode == 1
    assert done.stdout == "hook: sent\noff: failed, since the connection or the login failed\n"
    assert SECRET not in done.stderr
    assert [(each["alert"]["kind"], len(each["attachments"])) for each in hook.accepted[1:]] == [("test", 1)]
    assert json.loads((tmp_path / "rules.state/alerts-state.json").read_text())["cursor"] == 2
