"""Does the jobs of `whowhere alerts`: watching a site, sending a trial message, and a dry run."""

import io
import json
import secrets
import signal
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import PIL.Image

from whowhere.errors import InvalidInputError, UnavailableError
from whowhere.identity import IdentityClient
from whowhere.results.history import EventFilter
from whowhere.results.sightings import Event, EventKind, Sighting
from whowhere.site import SiteClient
from whowhere_tools.alerts.engine import RuleEngine
from whowhere_tools.alerts.messages import Message
from whowhere_tools.alerts.monitor import AlertMonitor
from whowhere_tools.alerts.pictures import Pictures
from whowhere_tools.alerts.receivers import Receiver
from whowhere_tools.alerts.rule_file import RuleFile
from whowhere_tools.alerts.rules import Alert, Kind, Rule
from whowhere_tools.alerts.state import StateFolder
from whowhere_tools.operations.connect import Endpoint
from whowhere_tools.output.terminal import say, show

# A call that takes longer than this many seconds counts as an outage.
_TIMEOUT_S = 5.0


def print_alert(message: Message, as_json: bool) -> None:
    show(json.dumps(message.fields) if as_json else message.line)


def watch(
    file: RuleFile, identity: Endpoint, gateway: Endpoint, state: Path, *, prints: bool, as_json: bool
) -> None:
    """Send alerts until Ctrl-C or SIGTERM. With `prints`, each is also printed."""
    if not (file.receivers or prints):
        raise InvalidInputError(f"{file.path} has no receivers; add one, or give --print")

    def on_alert(message: Message) -> None:
        if prints:
            print_alert(message, as_json)

    stop = threading.Event()

    def on_signal(number: int, _: object) -> None:
        # The loop ends between two events, so that the state is whole. A second signal ends it at once.
        signal.signal(number, signal.SIG_DFL)
        threading.Thread(target=stop.set).start()

    with (
        closing(StateFolder(state)) as folder,
        IdentityClient(identity.address, credentials=identity.credentials, timeout_s=_TIMEOUT_S) as client,
        SiteClient(identity.address, credentials=identity.credentials, timeout_s=_TIMEOUT_S) as site,
    ):
        monitor = AlertMonitor(file, client, site, Pictures(gateway), folder, on_alert)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, on_signal)
        monitor.run(stop)


def send_trials(file: RuleFile) -> None:
    """Send a trial message to every receiver, with a grey picture if a rule sends it pictures."""
    if not file.receivers:
        raise InvalidInputError(f"{file.path} has no receivers")
    now_ns, grey = time.time_ns(), io.BytesIO()
    event = Event(EventKind.APPEARED, Sighting("", "", 0, 0, unix_ns=now_ns))
    alert = Alert(secrets.token_hex(16), "test", Kind.TEST, "", now_ns, now_ns, event)
    PIL.Image.new("RGB", (120, 320), "grey").save(grey, "JPEG")

    def failure(receiver: Receiver) -> UnavailableError | None:
        has_picture = any(rule.has_picture and receiver.name in rule.receivers for rule in file.rules)
        try:
            receiver.send(Message(alert, file.zone, grey.getvalue() if has_picture else None))
        except UnavailableError as error:
            return error
        return None

    with ThreadPoolExecutor(len(file.receivers)) as pool:
        failures = dict(zip(file.receivers, pool.map(failure, file.receivers.values()), strict=True))
    for name, error in failures.items():
        show(f"{name}: failed, since {error}" if error else f"{name}: sent")
    if failed := [name for name, error in failures.items() if error]:
        raise UnavailableError(f"the trial message did not reach {', '.join(failed)}")


def alerts_of(rules: Sequence[Rule], events: Iterable[Event], end_ns: int) -> Iterator[Alert]:
    """Yield the alerts that events would have raised up to `end_ns`. The events are in the order of time."""
    engine, advanced_ns = RuleEngine(rules), 0
    for event in events:
        # Once a second is enough to keep the alerts in order. Each is dated exactly in any case.
        if event.sighting.unix_ns - advanced_ns > 10**9:
            advanced_ns = event.sighting.unix_ns
            yield from engine.advance(advanced_ns)
        yield from engine.follow(event)
    yield from engine.advance(end_ns)


def dry_run(file: RuleFile, site: SiteClient, since_ns: int, until_ns: int, as_json: bool) -> None:
    """Print what the stored events would have raised, including those of recordings. Nothing is sent."""
    for mistake in file.unknown_to(site):
        say(f"Warning: {mistake}")
    events = site.events(EventFilter(since_unix_ns=since_ns, until_unix_ns=until_ns), oldest_first=True)
    now_ns, count = time.time_ns(), 0
    for alert in alerts_of(file.rules, events, min(until_ns or now_ns, now_ns)):
        count += 1
        print_alert(Message(alert, file.zone), as_json)
    say(f"Alerts that would have been raised: {count}. Nothing was sent.")
