"""A real kube-apiserver with etcd, and Kubernetes's own controllers."""

import http.client
import json
import secrets
import ssl
import subprocess
import urllib.request
from contextlib import ExitStack, contextmanager, suppress

from hosts import HERE

from support.helpers import eventually

URL = f"https://{HERE}:6443"
PODS = "/api/v1/namespaces/whowhere/pods"
_CONTROLLERS = (
    "deployment,replicaset,statefulset,endpointslice,serviceaccount,horizontalpodautoscaling,disruption"
)


@contextmanager
def running(command, log, **options):
    with log.open("a") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, **options)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


class ControlPlane:
    def __init__(self, folder):
        self.folder, self.token = folder, secrets.token_hex()
        self.authority, self._config = folder / "certificates" / "apiserver.crt", folder / "kubeconfig"

    def start(self, stack: ExitStack):
        def start(program, *flags):
            stack.enter_context(running([program, *flags], self.folder / f"{program}.log", cwd=self.folder))

        (self.folder / "tokens").write_text(f"{self.token},admin,admin,system:masters\n")
        subprocess.run(["openssl", "genrsa", "-out", self.folder / "accounts.key"], check=True)
        start("etcd", "--data-dir=etcd", "--unsafe-no-fsync", "--advertise-client-urls=http://127.0.0.1:2379")
        start(
            "kube-apiserver",
            "--etcd-servers=http://127.0.0.1:2379",
            f"--bind-address={HERE}",
            f"--advertise-address={HERE}",
            "--service-cluster-ip-range=10.79.0.0/24",
            "--cert-dir=certificates",
            # The cache needs more of etcd than its older releases have.
            "--watch-cache=false",
            "--token-auth-file=tokens",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
        )
        eventually(self._is_ready, 60)
        cluster = {"server": URL, "certificate-authority": str(self.authority)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": self.token}}],
            "contexts": [
                {"name": "test", "context": {"cluster": "test", "user": "test", "namespace": "whowhere"}}
            ],
            "current-context": "test",
        }
        self._config.write_text(json.dumps(config))
        start(
            "kube-controller-manager",
            f"--kubeconfig={self._config}",
            f"--controllers={_CONTROLLERS}",
            "--leader-elect=false",
            "--secure-port=0",
            "--horizontal-pod-autoscaler-sync-period=5s",
        )

    def _is_ready(self):
        with suppress(OSError):
            return self._open("GET", "/readyz").read() == b"ok"

    def _open(self, method, path, body=None):
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": kind}
        request = urllib.request.Request(
            URL + path, body and json.dumps(body).encode(), headers, method=method
        )
        trust = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=self.authority))
        return urllib.request.build_opener(urllib.request.ProxyHandler({}), trust).open(request)

    def call(self, method, path, body=None):
        with self._open(method, path, body) as answer:
            return json.load(answer)

    def watch(self, path):
        """Each change, as its kind and the object, until the server stops."""
        with (
            suppress(OSError, http.client.HTTPException),
            self._open("GET", f"{path}?watch&timeoutSeconds=86400") as lines,
        ):
            for event in map(json.loads, lines):
                yield event["type"], event["object"]

    def kubectl(self, *args, given=None, succeeds=True):
        command = [
            "kubectl",
            f"--kubeconfig={self._config}",
            f"--cache-dir={self.folder}/cache",
            *map(str, args),
        ]
        done = subprocess.run(command, input=given, capture_output=True, text=True, check=False)
        assert (done.returncode == 0) == succeeds, done.stderr
        return done.stdout if succeeds else done.stderr

    def get(self, kind):
        return {
            each["metadata"]["name"]: each
            for each in json.loads(self.kubectl("get", kind, "-ojson"))["items"]
        }
