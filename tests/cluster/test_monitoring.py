"""The dashboard and the alerts, against a real Prometheus that scrapes the running demo."""

import json
import math
import re
import subprocess
import time
import urllib.parse
import urllib.request
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

import pytest
import yaml
from control_plane import running
from fleet import scene

from support.alerts import alerts_process, rules_file
from support.helpers import ROOT, WHOWHERE, LiveRobot, eventually
from support.receivers import free_port, webhook
from whowhere import GatewayClient, InvalidInputError
from whowhere_services import NAMES

pytestmark = pytest.mark.timeout(400)
MONITORING = ROOT / "deploy" / "monitoring"
PANELS = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
WEB = urllib.request.build_opener(urllib.request.ProxyHandler({}))
SECRET = "Zaphod"


def ask(path, **parameters):
    with WEB.open(f"http://127.0.0.1:9090/api/v1/{path}?{urllib.parse.urlencode(parameters)}") as answer:
        return json.load(answer)["data"]


def values(query):
    with suppress(ConnectionError, urllib.error.URLError):
        found = ask("query", query=query.replace("$__rate_interval", "2m"))["result"]
        return [value for each in found if math.isfinite(value := float(each["value"][1]))]
    return []


def empty_panels():
    return [
        panel["title"]
        for panel in PANELS
        if not all(values(each["expr"]) for each in panel["targets"])
        or not any(values(panel["targets"][0]["expr"]))
    ]


def test_the_alert_rules_pass_their_own_tests():
    tests = Path(__file__).with_name("alerts_test.yaml")
    subprocess.run(["promtool", "test", "rules", tests], check=True)
    subprocess.run(["promtool", "check", "config", MONITORING / "prometheus.yaml"], check=True)
    alerts = set(re.findall(r"- alert: (\w+)", (MONITORING / "alerts.yaml").read_text()))
    assert set(re.findall(r"alertname: (\w+)", tests.read_text())) == alerts


def test_every_panel_shows_real_data_and_no_label_holds_a_name(network, tmp_path):
    """The demo is a replay and makes no mistakes, so a live robot that does joins it."""
    targets = {name: f"127.0.0.1:{7481 + index}" for index, name in enumerate(NAMES)}
    config = yaml.safe_load((MONITORING / "prometheus.yaml").read_text())
    config |= {"global": {"scrape_interval": "1s"}, "rule_files": [str(MONITORING / "alerts.yaml")]}
    config["scrape_configs"][0]["static_configs"] = [{"targets": [*targets.values(), "127.0.0.1:7485"]}]
    (tmp_path / "prometheus.yaml").write_text(yaml.safe_dump(config))
    prometheus = [
        "prometheus",
        "--config.file=prometheus.yaml",
        "--storage.tsdb.path=data",
        "--web.listen-address=127.0.0.1:9090",
    ]
    demo = [WHOWHERE, "demo", "--seconds=600", "--rate=0.3", "--set=gateway.listen=127.0.0.1:7471"]
    demo += [f"--set={name}.metrics={address}" for name, address in targets.items()]
    demo.append("--set=identity.listen=127.0.0.1:7474")
    calibrations, ticks = scene()
    with running(prometheus, tmp_path / "prometheus.log", cwd=tmp_path), running(demo, tmp_path / "demo.log"):
        eventually(
            lambda: any(values("whowhere_robots")) and any(values('whowhere_people{identity="known"}')), 180
        )
        rules, dead = {SECRET: {"who": "anybody", "cool_down": 0}}, f"json://127.0.0.1:{free_port()}"
        with (
            webhook() as hook,
            alerts_process(rules_file(tmp_path, rules, hook=hook.url, dead=dead), "--metrics=127.0.0.1:7485"),
            GatewayClient() as client,
            closing(LiveRobot(client, SECRET)) as robot,
        ):
            eventually(lambda: values("whowhere_alerts_sent_total"))
            robot.send(*calibrations)
            for number, tick in enumerate(ticks * 10):
                readings = [replace(each, stamp_ns=number * 10**8) for each in tick]
                list(robot.play(readings))
                robot.send(replace(readings[1], sensor=SECRET, angle_increment=0))
                with pytest.raises(InvalidInputError):
                    client.confirm(SECRET, SECRET, 1, SECRET)
                time.sleep(0.1)
                if number % 20 == 19 and not empty_panels():
                    break
            assert empty_panels() == []
        series = ask("series", **{"match[]": '{job="whowhere"}'})
        (group,) = ask("rules")["groups"]
    assert not re.search(f"{SECRET}|_top|replay-", str(series))
    assert len(series) < 1000
    used = {name for rule in group["rules"] for name in re.findall(r"whowhere_\w+", rule["query"])}
    assert used <= {each["__name__"] for each in series}
