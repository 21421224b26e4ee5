"""Tests the command `whowhere alerts` with a real mosquitto, real robots' streams, kills and outages."""

import base64
import io
import re
import signal
import time
from types import SimpleNamespace

import PIL.Image
import pytest

from support.alerts import INTRUDERS, alerts_process, intruder, rules_file
from support.gallery import event, serving
from support.helpers import ENROLLED, NO_ONE, eventually, metric, slowed
from support.postgres import postgres
from support.receivers import SECRET, mosquitto, webhook
from whowhere import Robot, UnavailableError
from whowhere_tools.alerts.messages import Message
from whowhere_tools.alerts.receivers import Receiver
from whowhere_tools.alerts.rules import Alert, Kind
from whowhere_tools.simulator.simulation import SimulatedRobot
from whowhere_tools.simulator.world import World
from whowhere_tools.streaming.replay import paced

pytestmark = pytest.mark.timeout(300)


@pytest.fixture
def broker(tmp_path):
    with mosquitto(tmp_path) as running:
        yield running


@pytest.fixture
def hook():
    with webhook() as running:
        yield running


def message(name):
    return Message(Alert("1", "a/b", Kind.KNOWN, "", 1, 1, event(name=name)), None)


def test_a_name_stays_one_level_of_a_topic_also_over_a_slow_link(broker):
    name = '$SYS/#/+, "Zo\xeb" {robot}'
    with slowed(f"127.0.0.1:{broker.port}", 0.05) as slow:
        for url in (broker.url, broker.url.replace(f"127.0.0.1:{broker.port}", slow)):
            Receiver("bus", url + "/{name}/{rule}/{area}").send(message(name))
    eventually(lambda: len(broker.messages) >= 2)
    topic = "%24SYS%2F%23%2F%2B%2C%20%22Zo%C3%AB%22%20%7Brobot%7D/a%2Fb/(none)"
    assert {(each, fields["name"]) for each, fields in broker.messages} == {(topic, name)}


def test_each_message_of_a_burst_has_its_own_topic_and_a_broker_that_dies_in_it_is_noticed(broker):
    receiver, names = Receiver("bus", broker.url + "/{name}?rto=1"), ["alice", "bob", "carol"]
    for name in names:
        receiver.send(message(name))
    eventually(lambda: [topic for topic, _ in broker.messages] == names)
    broker.close()
    with pytest.raises(UnavailableError):
        receiver.send(message("dave"))
    broker.start()
    receiver.send(message("dave"))
    eventually(lambda: "dave" in dict(broker.messages))


def test_a_message_that_the_broker_refuses_does_not_count_as_sent(broker):
    with pytest.raises(UnavailableError):
        Receiver("bus", broker.url.replace(SECRET, "wrong") + "/alerts?rto=1").send(message("alice"))


def test_no_alert_is_lost_across_kills_and_a_broker_that_is_down(tmp_path, broker, hook):
    path = rules_file(tmp_path, {"rule": INTRUDERS}, bus=f"{broker.url}/alerts", hook=hook.url)
    with serving(tmp_path / "gallery.db") as identity:
        options = "--identity", identity.address, "--metrics", "127.0.0.1:0"
        broker.close()
        # Each run is killed at another stage: before it has saved, while it sends, and after it has saved.
        for number, lifetime_s in enumerate((0, 0.25, 1.5)):
            with alerts_process(path, *options):
                identity.record([intruder(track=10 * number + each) for each in range(1, 10)])
                time.sleep(lifetime_s)
            identity.record([intruder(track=10 * number + 10), event("left", track=10 * number + 10)])
        with alerts_process(path, *options) as process:
            served = SimpleNamespace(
                metrics_address=re.findall(r"//(\S+)/metrics", process.log.read_text())[-1]
            )
            eventually(lambda: metric(served, "whowhere_alerts_failed_total"))
            broker.start()
            eventually(lambda: len({each["track"] for _, each in broker.messages}) == 30, 40)
            eventually(lambda: not metric(served, "whowhere_alerts_waiting"))
            assert metric(served, "whowhere_alerts_sent_total") >= 30
            process.send_signal(signal.SIGTERM)
            assert process.wait() == 0
    ids = {(each["track"], each["id"]) for each in hook.alerts()}
    assert sorted(track for track, _ in ids) == list(range(1, 31))
    assert {(each["track"], each["id"]) for _, each in broker.messages} == ids
    assert SECRET not in process.log.read_text()


def test_a_database_outage_loses_no_alert_and_invents_none(tmp_path, hook):
    rules = {"now": INTRUDERS, "stays": INTRUDERS | {"for": "4s"}}
    path = rules_file(tmp_path, rules, hook=hook.url)

    def stores(events):
        try:
            identity.record(events)
        except UnavailableError:
            return False
        return True

    with (
        postgres() as database,
        serving(database.url) as identity,
        alerts_process(path, "--identity", identity.address) as process,
    ):
        identity.record([intruder(track=1), intruder(track=2)])
        # A gateway holds these events until the database is back.
        held = [event("left", track=1), intruder(track=3), event("left", track=3)]
        eventually(lambda: len(hook.accepted) == 2)
        database.stop()
        eventually(lambda: "No events can be read" in process.log.read_text())
        time.sleep(5)
        database.start()
        eventually(lambda: stores(held), 30)
        eventually(lambda: len(hook.accepted) >= 4, 30)
    raised = sorted((each["rule"], each["track"]) for each in hook.alerts())
    assert raised == [("now", 1), ("now", 2), ("now", 3), ("stays", 2)]


def test_a_live_robots_stranger_comes_with_a_picture_and_then_it_goes_blind_and_offline(
    tmp_path, services, hook, broker
):
    rules = {
        "stranger": {"who": "strangers", "picture": True},
        "plain": {"who": "strangers"},
        "down": {"robot_is": ["blind", "offline"], "robots": "guard", "for": 0, "cool_down": 0},
    }
    path = rules_file(tmp_path, rules, hook=hook.url, bus=broker.url + "/site/{robot}/{kind}")
    options = [f"--{name}={services[name].address}" for name in ("identity", "gateway")]
    # The fourth figure stands, in view of a robot that stays where it is.
    simulated = SimulatedRobot(World(0, [*ENROLLED[:3], NO_ONE]))
    simulated.drive(0, 0)
    readings = (reading for _ in range(600) for reading in simulated.step())

    def kinds():
        return [each["kind"] for each in hook.alerts()]

    with alerts_process(path, *options) as process:
        with Robot("guard", services["gateway"].address) as robot:
            for reading in paced(readings, 1):
                robot.send(reading)
                if kinds().count("stranger") == 2:
                    break
            eventually(lambda: "blind" in kinds())
        eventually(lambda: "offline" in kinds() and len(broker.messages) == len(hook.accepted))
    by_rule = {each["alert"]["rule"]: each for each in hook.accepted}
    assert by_rule["plain"]["attachments"] == []
    (attachment,) = by_rule["stranger"]["attachments"] or pytest.fail(process.log.read_text())
    picture = PIL.Image.open(io.BytesIO(base64.b64decode(attachment["base64"])))
    assert picture.format == "JPEG"
    assert picture.height > picture.width
    assert [(topic, each["picture"]) for topic, each in broker.messages if "picture" in each] == [
        ("site/guard/stranger", attachment["base64"])
    ]
