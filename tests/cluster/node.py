"""A stand-in for a node: its kubelet, its container engine and the cluster's DNS.

Each pod is a host of its own. Its process gets the manifest's command, variables, user and volumes, on a
read-only root.
"""

import base64
import os
import re
import subprocess
import threading
import time
import urllib.request
from contextlib import suppress
from itertools import chain

import images
import psutil
from control_plane import PODS

from whowhere_tools.operations.site_access import write_site_file

# How often a kubelet looks for containers that have ended.
_RELIST_S = 1.0
_WEB = urllib.request.build_opener(urllib.request.ProxyHandler({}))
# What the official image's entry point does.
_POSTGRES = """
if [ ! -d "$PGDATA" ]; then
    echo "$POSTGRES_PASSWORD" | initdb -U "$POSTGRES_USER" -A scram-sha-256 --auth-local=trust -E UTF8 -N \
        --pwfile=/dev/stdin
    echo "host all all all scram-sha-256" >> "$PGDATA/pg_hba.conf"
    echo "create database $POSTGRES_USER" | postgres --single postgres
fi
exec "$@" --listen_addresses='*' --unix_socket_directories=/run/postgresql
"""


class Pod:
    def __init__(self, node, manifest):
        self._node, self.manifest = node, manifest
        self.name, self.service = (
            manifest["metadata"]["name"],
            manifest["metadata"]["labels"]["app.kubernetes.io/name"],
        )
        (self._container,) = manifest["spec"]["containers"]
        self.host, self.log = node.network.add_host(), node.folder / f"{self.name}.log"
        self.metrics_address = f"{self.host.ip}:7481"
        self.is_ready, self.started_at, self._sandbox = False, None, None
        self.deleted, self.may_start = threading.Event(), threading.Event()
        self.may_start.set()

    @property
    def process(self):
        return psutil.Process(self._sandbox.pid).children()[0]

    def kill(self):
        """As `kill -9`. It stays down until `may_start` is set."""
        self.may_start.clear()
        for process in psutil.Process(self._sandbox.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                process.kill()

    def _inside(self):
        """The start of a command that runs in the container."""
        spec, folder = self.manifest["spec"], self._node.folder
        variables = (
            {"PATH": os.environ["PATH"], "PGHOST": "/run/postgresql"}
            if self.service == "postgres"
            else images.environment(self.service)
        )
        for each in self._container.get("env", ()):
            secret = each.get("valueFrom", {}).get("secretKeyRef")
            variables[each["name"]] = (
                (folder / secret["name"] / secret["key"]).read_text() if secret else each["value"]
            )
        volumes, mounts = {each["name"]: each for each in spec["volumes"]}, []
        for mount in self._container["volumeMounts"]:
            secret, place = volumes[mount["name"]].get("secret"), mount["mountPath"]
            source = folder / (secret["secretName"] if secret else f"{self.name}-{mount['name']}")
            source.mkdir(exist_ok=True)
            # Only /run can take new mount points.
            moved = place if place.startswith("/run/") else f"/run{place}"
            variables = {
                key: re.sub(f"^{place}/", f"{moved}/", value) if key != "PATH" else value
                for key, value in variables.items()
            }
            mounts += ["--ro-bind" if mount.get("readOnly") else "--bind", source, moved]
        assert self._container["securityContext"]["readOnlyRootFilesystem"]
        files = [
            part for name in ("hosts", "passwd") for part in ("--ro-bind", folder / name, f"/etc/{name}")
        ]
        user = ["--unshare-user", "--uid", str(spec["securityContext"]["runAsUser"]), "--cap-drop", "ALL"]
        return [*self.host.inside, *images.sandbox(variables), *user, *files, *mounts]

    def execute(self, *command, given=None):
        """As `kubectl exec`."""
        return subprocess.run([*self._inside(), *command], input=given, capture_output=True, check=False)

    def passes(self, probe):
        probe = self._container[probe]
        if "exec" in probe:
            return self.execute(*probe["exec"]["command"]).returncode == 0
        (port,) = (
            each["containerPort"]
            for each in self._container["ports"]
            if each["name"] == probe["httpGet"]["port"]
        )
        with (
            suppress(OSError),
            _WEB.open(
                f"http://{self.host.ip}:{port}{probe['httpGet']['path']}", timeout=probe["timeoutSeconds"]
            ),
        ):
            return True
        return False

    def _report(self, is_ready):
        conditions = [
            {"type": "Ready", "status": str(is_ready), "lastTransitionTime": "2020-01-01T00:00:00Z"}
        ]
        status = {
            "phase": "Running",
            "podIP": self.host.ip,
            "podIPs": [{"ip": self.host.ip}],
            "conditions": conditions,
        }
        self._node.api.call("PATCH", f"{PODS}/{self.name}/status", {"status": status})
        self.is_ready = is_ready

    def _run_once(self):
        entry = ["sh", "-ec", _POSTGRES, "sh"] if self.service == "postgres" else ["whowhere"]
        with self.log.open("a") as log:
            self.started_at = time.monotonic()
            self._sandbox = subprocess.Popen(
                [*self._inside(), *entry, *self._container["args"]], stdout=log, stderr=log
            )
        probe, failures, due, is_stopping = "startupProbe", 0, 0, False
        while self._sandbox.poll() is None:
            time.sleep(0.1)
            if self.deleted.is_set() and not is_stopping:
                is_stopping = True
                with suppress(psutil.NoSuchProcess, IndexError):
                    self.process.terminate()
            if time.monotonic() < due:
                continue
            failures = 0 if self.passes(probe) else failures + 1
            if probe == "startupProbe" and not failures:
                probe = "readinessProbe"
                continue
            settings = self._container[probe]
            due = time.monotonic() + settings["periodSeconds"]
            is_ready = not failures or (self.is_ready and failures < settings["failureThreshold"])
            if is_ready != self.is_ready:
                self._report(is_ready)
        time.sleep(_RELIST_S)
        self._report(False)

    def run(self):
        # The API server is gone once the tests are over.
        with suppress(urllib.error.URLError):
            binding = {"metadata": {"name": self.name}, "target": {"kind": "Node", "name": "node"}}
            self._node.api.call("POST", f"{PODS}/{self.name}/binding", binding)
            self._report(False)
            while not self.deleted.is_set():
                if self.may_start.wait(0.1):
                    self._run_once()
            self._node.api.call("DELETE", f"{PODS}/{self.name}?gracePeriodSeconds=0")
        self.host.close()


class Node:
    def __init__(self, api, network, folder):
        self.api, self.network, self.folder = api, network, folder
        self._pods, self._slices = {}, {}
        (folder / "passwd").write_text("postgres:x:999:999::/:/bin/sh\n")
        (folder / "hosts").touch()
        api.call("POST", "/api/v1/nodes", {"metadata": {"name": "node"}})
        secrets = "/api/v1/namespaces/whowhere/secrets"
        for secret in api.call("GET", secrets)["items"]:
            self._on_secret("ADDED", secret)
        self._follow(secrets, self._on_secret)
        self._follow("/apis/discovery.k8s.io/v1/namespaces/whowhere/endpointslices", self._on_slice)
        self._follow(PODS, self._on_pod)

    def pods(self, service=None):
        return [pod for pod in list(self._pods.values()) if service in (None, pod.service)]

    def _follow(self, path, react):
        threading.Thread(
            target=lambda: [react(*event) for event in self.api.watch(path)], daemon=True
        ).start()

    def _on_secret(self, _, secret):
        (folder := self.folder / secret["metadata"]["name"]).mkdir(exist_ok=True)
        for key, value in secret["data"].items():
            write_site_file(folder / key, base64.b64decode(value))

    def _on_slice(self, change, found):
        name = found["metadata"]["labels"]["kubernetes.io/service-name"]
        ready = [
            each for each in found["endpoints"] or () if each["conditions"]["ready"] and change != "DELETED"
        ]
        self._slices[found["metadata"]["name"]] = [
            f"{each['addresses'][0]} {name}\n"
            for each in ready
            if "service.kubernetes.io/headless" in found["metadata"]["labels"]
        ]
        # In place and in one write: it is mounted in every pod, and may be read at any moment.
        with (self.folder / "hosts").open("r+") as hosts:
            hosts.write("".join(["127.0.0.1 localhost\n", *chain(*self._slices.values())]).ljust(4000, "\n"))

    def _on_pod(self, change, manifest):
        key = manifest["metadata"]["uid"]
        if change == "ADDED":
            self._pods[key] = Pod(self, manifest)
            threading.Thread(target=self._pods[key].run, daemon=True).start()
        elif change == "DELETED":
            self._pods.pop(key).deleted.set()
        elif "deletionTimestamp" in manifest["metadata"]:
            self._pods[key].deleted.set()

    def close(self):
        for pod in self.pods():
            with suppress(psutil.NoSuchProcess):
                pod.kill()
