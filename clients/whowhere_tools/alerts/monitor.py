"""Follows a running site's events, and hands the alerts that they raise to the receivers' outboxes.

Nothing is lost when this is killed: the saved state and its cursor are one snapshot, and the identity service
keeps the events after it. An alert that was sent since the snapshot is sent again, with the same id.
"""

import math
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace

from whowhere.errors import InvalidInputError, LimitError, RefusedError, WhowhereError
from whowhere.identity import IdentityClient
from whowhere.results.history import EventFilter
from whowhere.results.sightings import Event
from whowhere.site import SiteClient
from whowhere_tools.alerts import metrics
from whowhere_tools.alerts.engine import Revisions, RuleEngine, revised
from whowhere_tools.alerts.messages import Message
from whowhere_tools.alerts.outbox import Outbox
from whowhere_tools.alerts.pictures import Pictures
from whowhere_tools.alerts.presence import Presence
from whowhere_tools.alerts.rule_file import RuleFile
from whowhere_tools.alerts.rules import Alert
from whowhere_tools.alerts.state import State, StateFolder, is_reference
from whowhere_tools.output.terminal import say

# Events are polled, and not streamed, because a silent stream does not show that nothing has happened. "Still
# inside after a minute" is known only once a poll has found no event of leaving.
_POLL_PERIOD_S = 0.2
# A gateway stores an event about 0.1 s after it happened, so durations are judged this long in arrears.
_LAG_NS = 400_000_000
# After an outage, gateways get this many seconds to store the events that they held. A poll that takes this
# long counts as an outage too.
_CATCH_UP_S = 3.0
# The state is saved this often, or less often if that would take more than this share of the time.
_SAVE_PERIOD_S, _SAVING_SHARE = 1.0, 0.05
# The events that are held are looked up again in rounds, to notice who was forgotten. A round starts this
# often, and looks up this many after each poll.
_REVIEW_PERIOD_S, _REVIEW_BATCH = 10.0, 4
# An alert that is older than this when its turn comes is looked up again first.
_FRESH_NS = 3 * 10**9
# At the first start, this many of the newest events say who is there now.
_FIRST_EVENTS = 10_000


def look_up(site: SiteClient, events: Iterable[Event]) -> Revisions:
    """Return these events as they are stored now."""
    times = {event.id: event.sighting.unix_ns for event in events}
    stored = {
        event.id: event
        for unix_ns in set(times.values())
        for event in site.events(EventFilter(since_unix_ns=unix_ns, until_unix_ns=unix_ns + 1))
    }
    return {event_id: stored.get(event_id) for event_id in times}


class AlertMonitor:
    """Runs a file's rules against a running identity service."""

    def __init__(
        self,
        file: RuleFile,
        identity: IdentityClient,
        site: SiteClient,
        pictures: Pictures,
        folder: StateFolder,
        on_alert: Callable[[Message], None] = lambda _: None,
    ) -> None:
        self._file, self._identity, self._site = file, identity, site
        self._pictures, self._folder, self._on_alert = pictures, folder, on_alert
        self._rules = {rule.name: rule for rule in file.rules}
        self._saved = folder.load()
        self._engine = RuleEngine(file.rules)
        self._outboxes: dict[str, Outbox] = {}
        self._cursor = self._newest_ns = 0
        self._has_started = self._is_connected = self._has_complained = self._cannot_save = False
        self._timers_from_s = self._save_at_s = self._review_at_s = -math.inf
        self._to_review: list[Event] = []

    def run(self, stop: threading.Event) -> None:
        """Work until `stop` is set. An outage is waited out, but a refusal at the start is raised."""
        try:
            while not stop.is_set():
                try:
                    self._step()
                except WhowhereError as error:
                    if isinstance(error, RefusedError) and not self._has_started:
                        raise
                    self._note_outage(error)
                if self._has_started and time.monotonic() >= self._save_at_s:
                    self._save()
                stop.wait(_POLL_PERIOD_S)
            if self._has_started:
                self._save()
        finally:
            for outbox in self._outboxes.values():
                outbox.close()

    def _step(self) -> None:
        if not self._has_started:
            self._start()
        if not self._is_connected:
            self._check_cursor()
        began_s, began_ns = time.monotonic(), time.time_ns()
        for event in self._identity.events(self._cursor, follow=False):
            if not event.is_replay:
                self._post(self._engine.follow(event))
            self._pass(event)
        if not self._is_connected or time.monotonic() - began_s > _CATCH_UP_S:
            self._note_connection()
        if began_s >= self._timers_from_s:
            self._post(self._engine.advance(began_ns - _LAG_NS))
        self._review()

    def _start(self) -> None:
        """Go on from the saved state or, without one, from who is there now."""
        mistakes = list(self._file.unknown_to(self._site))
        state = self._saved or self._first_state()
        # The waiting alerts may be thousands, so each is looked up only when its turn comes.
        revisions = look_up(self._site, filter(is_reference, replace(state, waiting={}).events))
        # Names must be back before the engine is made, since they tell its cool-downs apart.
        cooling, missed = revised(state.cooling, revisions), revised(state.missed, revisions)
        self._engine = RuleEngine(self._file.rules, state.subjects, cooling, missed)
        self._engine.revise(revisions)
        self._cursor, self._newest_ns = state.cursor, state.newest_unix_ns
        for name, receiver in self._file.receivers.items():
            self._outboxes[name] = Outbox(receiver, self._compose, state.waiting.get(name, ()))
            self._outboxes[name].start()
        for name in state.waiting.keys() - self._outboxes.keys():
            say(f"{len(state.waiting[name])} alerts are given up, since the file no longer has {name}.")
        for each in mistakes:
            say(f"Warning: {each}")
        self._has_started, self._saved = True, None
        self._save()
        say(f"Watching the events at {self._identity.address}. Ctrl-C stops it.")

    def _first_state(self) -> State:
        presence = Presence()
        for event in self._identity.events(latest=_FIRST_EVENTS, follow=False):
            if not event.is_replay:
                presence.follow(event)
            self._pass(event)
        online = {each.robot for each in self._site.robots() if each.is_online}
        presence.remove(
            lambda each: bool(each.event.sighting.track) and each.event.sighting.robot not in online
        )
        return State(1, self._cursor, self._newest_ns, list(presence))

    def _pass(self, event: Event) -> None:
        self._cursor, self._newest_ns = event.cursor, max(self._newest_ns, event.sighting.unix_ns)

    def _check_cursor(self) -> None:
        """Move the cursor back if the database was restored or replaced, and so gives out cursors again."""
        before = self._cursor
        newer = self._site.events_page(EventFilter(since_unix_ns=self._newest_ns + 1), oldest_first=True)
        self._cursor = min([before, *(event.cursor - 1 for event in newer.events)])
        try:
            next(self._identity.events(self._cursor, follow=False), None)
        except LimitError:
            raise
        except InvalidInputError:
            # An event that came since the search above is newer too, and must not be passed over.
            latest = self._identity.events(latest=_FIRST_EVENTS, follow=False)
            self._cursor = max((e.cursor for e in latest if e.sighting.unix_ns <= self._newest_ns), default=0)
        if self._cursor != before:
            say("The database was restored or replaced. Going on from its first new event.")

    def _note_outage(self, error: WhowhereError) -> None:
        if not self._has_complained:
            say(f"No events can be read, so alerts will be late: {error}. Trying again.")
        self._is_connected, self._has_complained = False, True
        metrics.CONNECTED.set(0)

    def _note_connection(self) -> None:
        if self._is_connected or self._has_complained:
            self._timers_from_s = time.monotonic() + _CATCH_UP_S
        if self._has_complained:
            say("Events can be read again.")
        self._is_connected, self._has_complained = True, False
        metrics.CONNECTED.set(1)

    def _post(self, alerts: Iterable[Alert]) -> None:
        for alert in alerts:
            rule = self._rules[alert.rule]
            if rule.has_picture and rule.receivers:
                self._pictures.take(alert)
            for name in rule.receivers:
                self._outboxes[name].add(alert)
            self._on_alert(Message(alert, self._file.zone))

    def _compose(self, alert: Alert) -> Message | None:
        """Return an alert's message, or None if its person was forgotten. The outboxes' threads call this."""
        revisions: Revisions = {}
        if is_reference(alert.event):
            revisions = look_up(self._site, [alert.event])
        elif self._is_connected and time.time_ns() - alert.unix_ns > _FRESH_NS:
            with suppress(WhowhereError):
                revisions = look_up(self._site, [alert.event])
        current = next(revised([alert], revisions), None)
        return Message(current, self._file.zone, self._pictures.of(alert)) if current else None

    def _review(self) -> None:
        """Look a few of the held events up again, and drop what is about a person who was forgotten."""
        if not self._to_review and time.monotonic() >= self._review_at_s:
            self._to_review, self._review_at_s = self._state().events, time.monotonic() + _REVIEW_PERIOD_S
        batch, self._to_review = self._to_review[:_REVIEW_BATCH], self._to_review[_REVIEW_BATCH:]
        if revisions := look_up(self._site, batch):
            self._engine.revise(revisions)
            for outbox in self._outboxes.values():
                outbox.revise(revisions)

    def _state(self) -> State:
        waiting = {name: alerts for name, outbox in self._outboxes.items() if (alerts := outbox.waiting)}
        subjects, cooling = list(self._engine.presence), self._engine.cooling
        return State(1, self._cursor, self._newest_ns, subjects, cooling, waiting, self._engine.missed)

    def _save(self) -> None:
        began_s, state = time.monotonic(), self._state()
        self._pictures.keep_only({alert.id for alerts in state.waiting.values() for alert in alerts})
        metrics.WAITING.set(sum(map(len, state.waiting.values())))
        try:
            self._folder.save(state)
            self._cannot_save = False
        # A full disk must not stop the alerts. The last snapshot stays good.
        except (OSError, InvalidInputError) as error:
            if not self._cannot_save:
                say(f"The state cannot be saved, so a restart would repeat alerts: {error}")
            self._cannot_save = True
        self._save_at_s = began_s + max(_SAVE_PERIOD_S, (time.monotonic() - began_s) / _SAVING_SHARE)
