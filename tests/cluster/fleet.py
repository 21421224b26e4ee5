"""The shipped manifests, installed as the docs say, behind a real Traefik; and robots that use them."""

import itertools
import os
import threading
import time
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import yaml
from control_plane import URL, running
from node import Node

from support.helpers import ROOT, eventually, metric, succeed
from whowhere import Calibration, Frame, People, Pose, Scan, SensorKind
from whowhere.robot import Robot
from whowhere_services import NAMES
from whowhere_services.runtime.rights import Right
from whowhere_tools.operations.site_access import SiteAccess
from whowhere_tools.simulator.simulation import Simulation

MANIFESTS = ROOT / "deploy" / "kubernetes"
ROBOTS = [f"robot{number}" for number in range(8)]
_INGRESS_CLASS = {"metadata": {"name": "nginx"}, "spec": {"controller": "k8s.io/ingress-nginx"}}


class Cluster:
    def __init__(self, api, network, folder, stack):
        self.api, self.site = api, SiteAccess(folder / "site")
        succeed("access", "init", "whowhere.example.com", "--site", self.site.folder)
        for name in ROBOTS:
            self.site.grant(name, [Right.STREAM], self.credentials(name))
        self.site.grant("staff", set(Right) - {Right.SERVICE}, self.credentials("staff"))
        api.kubectl("apply", "--warnings-as-errors", "-k", MANIFESTS)
        self.apply_secrets()
        self.node = Node(api, network, folder)
        stack.callback(self.node.close)
        self.pods = self.node.pods

        self.ingress = network.add_host()
        stack.callback(self.ingress.close)
        self.address = f"{self.ingress.ip}:443"
        api.call("POST", "/apis/networking.k8s.io/v1/ingressclasses", _INGRESS_CLASS)
        values = yaml.safe_load((ROOT / "deploy" / "traefik-values.yaml").read_text())
        provider = {"endpoint": URL, "token": api.token, "certAuthFilePath": api.authority}
        flags = [
            # The chart's own.
            "--entryPoints.web.address=:80",
            "--entryPoints.websecure.address=:443",
            "--entryPoints.websecure.http.tls=true",
            "--global.checkNewVersion=false",
            *(f"--providers.kubernetesIngressNGINX.{key}={value}" for key, value in provider.items()),
            *values["additionalArguments"],
        ]
        command = [*self.ingress.inside, "traefik", *flags]
        stack.enter_context(running(command, folder / "traefik.log", env={"PATH": os.environ["PATH"]}))
        self.settle()

    def credentials(self, name):
        return self.site.folder / f"{name}.json"

    def client(self, kind, name="staff"):
        return kind(self.address, credentials=self.credentials(name))

    def apply_secrets(self):
        secrets = succeed("access", "secrets", "--site", self.site.folder)
        self.api.kubectl("apply", "--server-side", "-f", "-", given=secrets)

    def settle(self):
        """Wait until two replicas of each service are up, and the ingress sends calls to them."""
        for pod in self.pods():
            pod.may_start.set()
        wanted = sorted([*NAMES, *NAMES, "postgres"])
        eventually(lambda: sorted(pod.service for pod in self.pods() if pod.is_ready) == wanted, 180)
        eventually(lambda: len(self.pods()) == len(wanted), 60)
        time.sleep(1)

    def counts(self, service, name, **labels):
        """A metric, for each replica."""
        return [metric(pod, name, **labels) for pod in self.pods(service)]

    def serving(self, service, method):
        """The one replica that has such a call open."""
        (pod,) = (pod for pod in self.pods(service) if metric(pod, "whowhere_open_calls", method=method))
        return pod


@cache
def scene():
    """Calibrations; and the pose, scan and frame of each tick, played forth and back for ever."""
    kinds = (SensorKind.LASER, SensorKind.COLOR, SensorKind.ODOMETRY)
    readings = list(Simulation(seconds=6, kinds=kinds, parked=True).readings())
    calibrations, (pose, *_), scans, frames = (
        [each for each in readings if isinstance(each, kind)] for kind in (Calibration, Pose, Scan, Frame)
    )
    ticks = [(pose, scan, frame) for scan, frame in zip(scans, frames, strict=True)]
    return calibrations, ticks + ticks[-2:0:-1]


class Arrival(NamedTuple):
    at: float
    age_s: float
    """Since its scan was sent."""
    result: People


class Drive:
    """A robot that streams in real time, and notes when each result comes and what its link does."""

    def __init__(self, cluster, name=ROBOTS[0], address=None, scans_a_frame=3, hertz=10):
        self.arrivals, self.states, self._stop = [], [], threading.Event()
        calibrations, self._ticks = scene()
        self.robot = Robot(
            name,
            address or cluster.address,
            credentials=cluster.credentials(name),
            on_state=lambda state: self.states.append((time.monotonic(), state)),
        )
        self.robot.send(*(each for each in calibrations if scans_a_frame or each.kind is SensorKind.LASER))
        self._threads = [
            threading.Thread(target=self._send, args=(scans_a_frame, hertz)),
            threading.Thread(target=self._receive),
        ]
        for thread in self._threads:
            thread.start()

    def _send(self, scans_a_frame, hertz):
        for number, tick in enumerate(itertools.cycle(self._ticks)):
            if self._stop.wait(-time.monotonic() % (1 / hertz)):
                return
            stamp_ns, has_frame = time.monotonic_ns(), scans_a_frame and number % scans_a_frame == 0
            self.robot.send(*(replace(each, stamp_ns=stamp_ns) for each in tick[: 3 if has_frame else 2]))

    def _receive(self):
        for outcome in self.robot:
            if isinstance(outcome, People) and not outcome.blind:
                now = time.monotonic()
                self.arrivals.append(Arrival(now, now - outcome.stamp_ns / 1e9, outcome))

    def since(self, moment):
        return [each for each in self.arrivals if each.at > moment]

    def until(self, wanted, seconds=30):
        """The first result from now on that is as wanted."""
        now = time.monotonic()
        return eventually(
            lambda: next((each for each in self.since(now) if wanted(each.result)), None), seconds
        )

    def longest_gap_s(self, since):
        moments = [since, *(each.at for each in self.since(since)), time.monotonic()]
        return max(later - earlier for earlier, later in itertools.pairwise(moments))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stop.set()
        self.robot.close()
        for thread in self._threads:
            thread.join()


def is_named(result):
    return "identity" not in result.degraded and any(person.name for person in result.people)
