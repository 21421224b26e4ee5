"""Runs `whowhere alerts` from its image, with the commands of Compose and Kubernetes, against TLS."""

import json
import os
import subprocess
from types import SimpleNamespace

import images
import pytest
import yaml
from control_plane import running

from support.alerts import INTRUDERS, intruder, rules_file
from support.helpers import ROOT, eventually, metric, started, succeed
from support.receivers import webhook
from whowhere import IdentityClient


def compose_command():
    shown = [
        "docker-compose",
        "-f",
        ROOT / "deploy/compose.yaml",
        "--profile=alerts",
        "config",
        "--format=json",
    ]
    config = json.loads(subprocess.check_output(shown, env=os.environ | {"WHOWHERE_USER": "0"}))
    service = config["services"]["alerts"]
    assert [each["target"] for each in service["volumes"]] == ["/run/alerts", "/data"]
    return service["command"]


def kubernetes_command():
    deployment, *_ = yaml.safe_load_all((ROOT / "deploy/kubernetes/alerts/alerts.yaml").read_text())
    (container,) = deployment["spec"]["template"]["spec"]["containers"]
    assert [each["mountPath"] for each in container["volumeMounts"]] == ["/run/alerts", "/data"]
    return container["args"]


@pytest.mark.parametrize("command", [compose_command, kubernetes_command])
def test_the_image_sends_an_alert_with_only_the_right_to_read(command, tmp_path):
    (folder := tmp_path / "alerts").mkdir()
    succeed("access", "init", "localhost", "--no-ingress", cwd=tmp_path)
    succeed("access", "grant", "alerts", "read", "--out", folder / "alerts.json", cwd=tmp_path)
    (tmp_path / "hosts").write_text("127.0.0.1 identity\n")
    site = tmp_path / "whowhere-site" / "services"
    settings = {"tls": site, "callers": site / "callers.json", "gallery": tmp_path / "gallery.db"}
    mounts = ["--ro-bind", folder, "/run/alerts", "--ro-bind", tmp_path / "hosts", "/etc/hosts"]
    sandbox = [*images.sandbox(images.environment("alerts")), "--die-with-parent", *mounts]
    words = [each.replace("=/data/", "=/run/data/") for each in command()]
    served = SimpleNamespace(metrics_address="127.0.0.1:7481")
    with (
        webhook() as hook,
        started("identity", listen="127.0.0.1:7471", **settings),
        IdentityClient("127.0.0.1:7471", credentials=site / "gateway.json") as gateway,
    ):
        # No gateway runs, so the alert must go without its picture.
        rules_file(folder, {"rule": INTRUDERS | {"picture": True}}, hook=hook.url)
        with running([*sandbox, "--tmpfs", "/run/data", "whowhere", *words], log := tmp_path / "log"):
            eventually(lambda: "Watching the events" in log.read_text(), 60)
            gateway.record([intruder()])
            eventually(lambda: metric(served, "whowhere_alerts_sent_total"))
    assert [each["kind"] for each in hook.alerts()] == ["stranger"]
