"""Holds what the tests of alerts share."""

import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import yaml

from support.gallery import event
from support.helpers import WHOWHERE, eventually
from whowhere.credentials import NO_CREDENTIALS
from whowhere_tools.alerts.monitor import AlertMonitor
from whowhere_tools.alerts.pictures import Pictures
from whowhere_tools.alerts.rule_file import read_rule_file
from whowhere_tools.alerts.state import StateFolder
from whowhere_tools.operations.connect import Endpoint

INTRUDERS = {"who": "strangers", "areas": "store", "cool_down": 0}


def rules_file(folder, rules, **receivers):
    content = {"time_zone": "Europe/Berlin", "receivers": receivers, "rules": rules}
    (path := folder / "rules.yaml").write_text(yaml.safe_dump(content, sort_keys=False))
    return path


def intruder(**fields):
    """Return the event of a stranger who is found in the store, on a new track unless one is given."""
    return event("stranger", **{"areas": ("store",), "is_stranger": True, "label": "person 1"} | fields)


@contextmanager
def monitoring(path, identity, site):
    """Run a file's rules in a thread. The block starts once events are being watched."""
    stop, folder = threading.Event(), path.with_suffix(".state")
    with closing(StateFolder(folder)) as state, ThreadPoolExecutor(1) as thread:
        pictures = Pictures(Endpoint(identity.address, NO_CREDENTIALS))
        running = thread.submit(AlertMonitor(read_rule_file(path), identity, site, pictures, state).run, stop)
        try:
            eventually(lambda: running.done() or (folder / "alerts-state.json").exists())
            yield
        finally:
            stop.set()
            running.result()


@contextmanager
def alerts_process(path, *options):
    """Run the command. Yield its process, with the path of its `log`, once it watches events."""
    log = path.with_suffix(".log")
    with log.open("a") as file:
        starts = log.read_text().count("Watching the events")
        with subprocess.Popen([WHOWHERE, "alerts", path, *options], stdout=file, stderr=file) as process:
            try:
                eventually(
                    lambda: process.poll() or log.read_text().count("Watching the events") > starts, 60
                )
                assert process.poll() is None, log.read_text()
                process.log = log
                yield process
            finally:
                process.kill()
