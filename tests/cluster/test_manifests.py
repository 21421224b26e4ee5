"""The manifests, on a real API server; and the services that they start, behind a real Traefik."""

import json
import os
import re
import shutil
import socket
import ssl
import struct
import subprocess
import sys
import time
from contextlib import ExitStack, closing, suppress
from itertools import islice
from pathlib import Path

import images
import numpy as np
import pytest
import yaml
from control_plane import running
from cryptography import x509
from fleet import MANIFESTS, ROBOTS, Drive, is_named, scene

from support.helpers import ROOT, eventually, metric, succeed
from support.rpcs import RPCS
from whowhere import DetectorClient, GatewayClient, IdentityClient, NotFoundError, RefusedError, TrackerClient
from whowhere.gateway import routing
from whowhere.transport import open_channel
from whowhere_services import NAMES

pytestmark = pytest.mark.timeout(400)


def built(tmp_path, *components):
    """The objects that the manifests give with other components, by kind and name."""
    shutil.copytree(MANIFESTS, tmp_path, dirs_exist_ok=True)
    settings = yaml.safe_load((MANIFESTS / "kustomization.yaml").read_text()) | {
        "components": list(components)
    }
    (tmp_path / "kustomization.yaml").write_text(yaml.safe_dump(settings))
    objects = yaml.safe_load_all(subprocess.check_output(["kustomize", "build", tmp_path]))
    return {(each["kind"], each["metadata"]["name"]): each for each in objects}


def test_each_service_has_its_objects_and_they_select_its_pods(cluster):
    for kind in ("serviceaccount", "service", "horizontalpodautoscaler"):
        assert set(NAMES) <= cluster.api.get(kind).keys()
    budgets = eventually(lambda: cluster.api.get("poddisruptionbudget"))
    assert {name: each["status"]["currentHealthy"] for name, each in budgets.items()} == dict.fromkeys(
        NAMES, 2
    )
    for pod in cluster.pods():
        assert pod.manifest["spec"]["serviceAccountName"] == pod.service
        assert pod.manifest["spec"]["containers"][0]["resources"]["limits"].keys() == {"cpu", "memory"}
        assert pod.passes("livenessProbe")


def test_the_namespace_refuses_a_pod_that_is_not_restricted(cluster):
    said = cluster.api.kubectl("run", "plain", "--image=plain", "--dry-run=server", succeeds=False)
    assert 'violates PodSecurity "restricted' in said


def test_the_network_policies_allow_what_is_needed_and_no_more(cluster):
    policies = [each["spec"] for each in cluster.api.get("networkpolicy").values()]
    parties = {pod.service: ("whowhere", pod.manifest["metadata"]["labels"]) for pod in cluster.pods()}
    parties |= {name: (name, {}) for name in ("traefik", "monitoring", "kube-system", "elsewhere")}
    parties["newcomer"] = "whowhere", {}

    def selects(peer, party):
        namespace, labels = parties[party]
        wanted = peer.get("namespaceSelector", {}).get(
            "matchLabels", {"kubernetes.io/metadata.name": "whowhere"}
        )
        return [namespace] == list(wanted.values()) and peer.get("podSelector", {}).get(
            "matchLabels", {}
        ).items() <= labels.items()

    def allows(party, direction, side, other, port):
        own = [each for each in policies if direction.title() in each["policyTypes"] and selects(each, party)]
        return not own or any(
            port in [each["port"] for each in rule["ports"]]
            and (side not in rule or any(selects(peer, other) for peer in rule[side]))
            for policy in own
            for rule in policy.get(direction, ())
        )

    allowed = {
        (source, target, port)
        for source in parties
        for target in parties
        for port in (53, 443, 5432, 7471, 7481)
        if "whowhere" in (parties[source][0], parties[target][0])
        and allows(source, "egress", "to", target, port)
        and allows(target, "ingress", "from", source, port)
    }
    callers = ("gateway", 7471), ("traefik", 7471), ("monitoring", 7481)
    assert allowed == {
        *((source, name, port) for source, port in callers for name in NAMES),
        # NodeLocal DNSCache is no pod to a policy, so it is "elsewhere".
        *(
            (name, target, 53)
            for name in NAMES
            for target in ("traefik", "monitoring", "kube-system", "elsewhere")
        ),
        ("identity", "postgres", 5432),
    }


def test_an_outside_database_takes_the_place_of_postgres(cluster, tmp_path):
    objects = built(tmp_path, "outside-database")
    assert not [name for _, name in objects if name == "postgres"]
    (container,) = objects["Deployment", "identity"]["spec"]["template"]["spec"]["containers"]
    assert {"name": "PGSSLMODE", "value": "verify-full"} in container["env"]
    cluster.api.kubectl("apply", "--dry-run=server", "--warnings-as-errors", "-k", tmp_path)


def test_the_alerts_component_is_one_restricted_pod_with_its_own_policies(cluster, tmp_path):
    objects = built(tmp_path, "postgres", "alerts")
    spec = objects["Deployment", "alerts"]["spec"]
    assert (spec["replicas"], spec["strategy"]) == (1, {"type": "Recreate"})
    assert spec["template"]["spec"]["containers"][0]["image"] == "registry.example.com/whowhere-alerts:0.1.0"
    assert {("NetworkPolicy", "alerts"), ("NetworkPolicy", "from-alerts")} <= objects.keys()
    cluster.api.kubectl("apply", "--dry-run=server", "--warnings-as-errors", "-k", tmp_path)


def test_cert_manager_is_asked_for_the_certificate_that_the_site_would_make(cluster, tmp_path):
    objects = built(tmp_path, "postgres", "cert-manager")
    asked = objects["Certificate", "whowhere"]["spec"]
    own = x509.load_pem_x509_certificate((cluster.site.served / "tls.crt").read_bytes())
    names = own.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    assert sorted(asked["dnsNames"]) == names.get_values_for_type(x509.DNSName)
    given = json.loads(succeed("access", "secrets", "--cert-manager", "--site", cluster.site.folder))["items"]
    secrets = {each["metadata"]["name"] for each in given}
    assert objects["Issuer", asked["issuerRef"]["name"]]["spec"]["ca"]["secretName"] in secrets
    assert secrets ^ cluster.api.get("secret").keys() == {"whowhere-authority", asked["secretName"]}


def test_a_renewed_secret_reaches_every_server_with_no_restart(cluster):
    """The new pair has cert-manager's default form: RSA, in PKCS #1."""

    def served(ip, port):
        context = ssl.create_default_context(cafile=cluster.site.folder / "ca.crt")
        context.set_alpn_protocols(["h2", "postgresql"])
        with socket.create_connection((ip, port)) as link:
            if port == 5432:
                link.sendall(struct.pack("!II", 8, 80877103))  # asks for TLS
                link.recv(1)
            with context.wrap_socket(link, server_hostname="whowhere.example.com") as secure:
                return ssl.DER_cert_to_PEM_cert(secure.getpeercert(binary_form=True))

    script = """
        openssl genrsa -traditional -out tls.key
        openssl req -x509 -key tls.key -CA ../ca.crt -CAkey ../ca.key -subj /CN=renewed -out tls.crt \
            -addext subjectAltName=DNS:whowhere.example.com,DNS:whowhere,DNS:postgres \
            -addext basicConstraints=CA:FALSE
    """
    with Drive(cluster) as drive:
        before = drive.until(is_named).result.stream_id, [pod.started_at for pod in cluster.pods()]
        subprocess.run(["sh", "-ec", script], cwd=cluster.site.served, check=True)
        cluster.apply_secrets()
        renewed = (cluster.site.served / "tls.crt").read_text()
        (postgres,) = cluster.pods("postgres")
        servers = [(pod.host.ip, 7471) for pod in cluster.pods() if pod is not postgres]
        eventually(lambda: all(served(*each) == renewed for each in [*servers, (cluster.ingress.ip, 443)]))
        assert postgres.passes("livenessProbe")
        eventually(lambda: served(postgres.host.ip, 5432) == renewed)
        assert (drive.until(is_named).result.stream_id, [pod.started_at for pod in cluster.pods()]) == before


def test_the_ingress_reaches_all_four_and_rights_hold_behind_it(cluster):
    _, ((_, scan, frame), *_) = scene()
    with cluster.client(TrackerClient) as tracker, cluster.client(DetectorClient) as detector:
        assert len(list(tracker.track([scan]))) == 1
        assert detector.detect(frame.image).present
    with cluster.client(IdentityClient) as staff, cluster.client(IdentityClient, ROBOTS[0]) as robot:
        assert list(staff.people())
        with pytest.raises(RefusedError):
            list(robot.people())


def test_the_ingress_spreads_robots_and_sends_all_calls_about_one_to_one_gateway(cluster):
    """A bad request is refused where it lands, and never passed on."""

    def refusals():
        return np.array(cluster.counts("gateway", "whowhere_calls_total", status="INVALID_ARGUMENT"))

    homes = set()
    with open_channel(cluster.address, cluster.credentials("staff")) as channel:
        for robot in map(str, range(24)):
            before = refusals()
            for name in ("Gateway/Stream", "Gateway/Confirm", "Gateway/Watch"):
                RPCS[name].outcome(channel, b"\xff", metadata=routing(robot))
            homes.add(tuple(refusals() - before))
    assert homes == {(3, 0), (0, 3)}


def test_a_watcher_and_a_confirm_find_a_robot_on_any_gateway(cluster):
    with Drive(cluster) as drive, cluster.client(IdentityClient) as identity:
        for pod in cluster.pods("gateway"):
            with GatewayClient(f"{pod.host.ip}:7471", credentials=cluster.credentials("staff")) as client:
                drive.until(bool)
                stamps = [each.stamp_ns for each in islice(client.watch(), 5)]
                assert stamps == sorted(set(stamps))
                eventually(lambda: confirms(client, drive))
        confirmed = [each for each in identity.audit() if each.action == "confirm"]
    assert [each.caller for each in confirmed] == ["staff", "staff"]


def confirms(client, drive):
    """False if the track has ended meanwhile."""
    result = drive.until(is_named).result
    person = next(each for each in result.people if each.name)
    with suppress(NotFoundError):
        client.confirm(result.robot, result.stream_id, person.track.number, person.name)
        return True
    return False


def test_calls_are_balanced_also_to_a_replica_that_starts_later_and_streams_stay_open(cluster):
    """It lasts past Traefik's default 60 s for a request, and sends over nginx's default 1 MB."""

    def scale(replicas):
        change = json.dumps({"spec": {"minReplicas": replicas, "maxReplicas": replicas}})
        cluster.api.kubectl("patch", "hpa", "detector", "identity", "--patch", change)
        cluster.api.kubectl("scale", "deployment", "detector", "identity", f"--replicas={replicas}")

    def is_balanced(service, method):
        ready = [pod for pod in cluster.pods(service) if pod.is_ready]
        counts = [metric(pod, "whowhere_calls_total", method=method) - before.get(pod, 0) for pod in ready]
        return len(counts) == 3 and min(counts) >= 3

    methods = {"detector": "Detector/Detect", "identity": "Identity/Identify"}
    before = {
        pod: metric(pod, "whowhere_calls_total", method=method)
        for service, method in methods.items()
        for pod in cluster.pods(service)
    }
    with Drive(cluster) as drive, cluster.client(GatewayClient) as client:
        first, quiet = drive.until(is_named), client.watch(ROBOTS[1])
        scale(3)
        try:
            eventually(lambda: all(is_balanced(*each) for each in methods.items()), 120)
        finally:
            scale(2)
        time.sleep(max(first.at + 65 - time.monotonic(), 0))
        assert drive.until(bool).result.stream_id == first.result.stream_id
        with Drive(cluster, ROBOTS[1], scans_a_frame=0):
            assert next(quiet).robot == ROBOTS[1]


def test_the_documented_backup_brings_the_gallery_back(cluster):
    page, (postgres,) = (ROOT / "docs/reference/operations.md").read_text(), cluster.pods("postgres")
    dump, restore = (each.split() for each in re.findall(r"postgres-0 -- (pg_.*) [<>]", page))
    with cluster.client(IdentityClient) as client:
        before = [each.name for each in client.people()]
        backup = postgres.execute(*dump).stdout
        client.forget(before[0])
        done = postgres.execute(*restore, given=backup)
        assert done.returncode == 0, done.stderr
        for pod in cluster.pods("identity"):
            pod.kill()
        eventually(lambda: not any(pod.is_ready for pod in cluster.pods("identity")))
        cluster.settle()
        assert [each.name for each in client.people()] == before


def test_a_working_service_stays_within_the_memory_that_it_asks_for(cluster):
    """It prints the figures for sizing: one robot with a laser and a colour camera, both at 10 Hz."""

    def cpu_s(name):
        return sum(sum(pod.process.cpu_times()[:2]) for pod in cluster.pods(name))

    def cores():
        before = [cpu_s(name) for name in NAMES]
        time.sleep(10)
        return (np.array([cpu_s(name) for name in NAMES]) - before) / 10

    idle = cores()
    with Drive(cluster, scans_a_frame=1) as drive:
        drive.until(is_named)
        working = cores()
    for name, at_rest, at_work in zip(NAMES, idle, working, strict=True):
        used = max(pod.process.memory_info().rss for pod in cluster.pods(name)) / 2**20
        print(
            f"{name}: {at_rest / 2:.3f} cores a replica, {at_work - at_rest:.3f} more a robot, {used:.0f} MiB"
        )
        (container,) = cluster.pods(name)[0].manifest["spec"]["containers"]
        assert used < int(container["resources"]["requests"]["memory"].removesuffix("Mi"))


@pytest.mark.parametrize("name", NAMES)
def test_an_image_holds_only_its_own_extra(name):
    packages = {path.name for path in (images.FOLDER / name).glob("lib/*/site-packages/*")}
    others = {"gateway": "onnxruntime", "tracker": "cv2", "detector": "sqlalchemy", "identity": "filterpy"}
    assert "whowhere_services" in packages
    assert not packages & {others[name], "torch", "huggingface_hub", "rosbags"}


def test_each_compose_service_starts_with_its_own_command(network, tmp_path):
    shown = ["docker-compose", "-f", ROOT / "deploy" / "compose.yaml", "config", "--format=json"]
    services = json.loads(subprocess.check_output(shown, env=os.environ | {"WHOWHERE_USER": "0"}))["services"]
    for name in ("prometheus", "grafana"):
        assert all(
            Path(each["source"]).exists() for each in services[name]["volumes"] if each["type"] == "bind"
        )
    succeed("access", "init", "localhost", "--no-ingress", cwd=tmp_path)
    with ExitStack() as stack:
        hosts = {name: stack.enter_context(closing(network.add_host())) for name in NAMES}
        (tmp_path / "hosts").write_text("".join(f"{host.ip} {name}\n" for name, host in hosts.items()))
        for name, host in hosts.items():
            assert services[name]["build"]["target"] == name
            site = services[name]["volumes"][0]
            mounts = ["--ro-bind", tmp_path / Path(site["source"]).relative_to(ROOT), site["target"]]
            mounts += ["--ro-bind", tmp_path / "hosts", "/etc/hosts", "--tmpfs", "/run/data"]
            command = [each.replace("=/data/", "=/run/data/") for each in services[name]["command"]]
            sandbox = [*host.inside, *images.sandbox(images.environment(name)), "--die-with-parent", *mounts]
            stack.enter_context(running([*sandbox, "whowhere", *command], tmp_path / f"{name}.log"))
        for name, host in hosts.items():
            check = [*host.inside, sys.executable, *services[name]["healthcheck"]["test"][2:]]
            eventually(lambda: subprocess.run(check, capture_output=True, env={}).returncode == 0, 120)  # noqa: B023
