"""Decides when a rule raises an alert. It does no I/O and reads no clock, so a dry run can use it too."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from whowhere.results.sightings import Event
from whowhere_tools.alerts.presence import ANYWHERE, Presence, Stay, Subject
from whowhere_tools.alerts.rules import Alert, Rule

Revisions = Mapping[str, Event | None]
"""This gives events as they are stored now, by id. None means that one was forgotten or has expired."""


def revised(alerts: Iterable[Alert], revisions: Revisions) -> Iterator[Alert]:
    """Yield the alerts with their events as they are stored now, without those whose events are gone."""
    for alert in alerts:
        if event := revisions.get(alert.event.id, alert.event):
            yield alert if event is alert.event else replace(alert, event=event)


def _cool_down_key(rule: str, area: str, event: Event) -> tuple[str, str, str, str | None]:
    """Return what shares a cool-down. Strangers share one, since their labels differ between robots."""
    return rule, area, "" if area else event.sighting.robot, event.sighting.name


class RuleEngine:
    """Raises one alert for each rule and stay, at the first moment at which all of the rule holds."""

    def __init__(
        self, rules: Sequence[Rule], subjects: Iterable[Subject] = (), cooling: Iterable[Alert] = ()
    ) -> None:
        """`subjects` and `cooling` are those of an earlier engine, whose work this one continues."""
        self.presence = Presence(subjects)
        self._rules = {rule.name: rule for rule in rules}
        self._set_cooling(each for each in cooling if each.rule in self._rules)

    @property
    def cooling(self) -> list[Alert]:
        """These are the alerts that began the cool-downs."""
        return list(self._cooling.values())

    def follow(self, event: Event) -> list[Alert]:
        """Take in the next event, and return the alerts that it shows to be due.

        Time passes only for the event's own subjects, because another robot's events may still be on their
        way.
        """
        alerts = self._raise_due(self.presence.affected_by(event), event.sighting.unix_ns)
        self.presence.follow(event)
        return alerts + self._raise_due(self.presence.affected_by(event), event.sighting.unix_ns)

    def advance(self, unix_ns: int) -> list[Alert]:
        """Return the alerts that are due by a time up to which every event has been followed."""
        alerts = self._raise_due(self.presence, unix_ns)
        self._set_cooling(each for each in self.cooling if self._cool_down_end(each) > unix_ns)
        return alerts

    def revise(self, revisions: Revisions) -> None:
        """Take on new names, and drop what is about a person who was forgotten."""
        self.presence.remove(lambda subject: not revisions.get(subject.event.id, subject.event))
        for subject in self.presence:
            subject.event = revisions.get(subject.event.id) or subject.event
        self._set_cooling(revised(self.cooling, revisions))

    def _set_cooling(self, alerts: Iterable[Alert]) -> None:
        self._cooling = {_cool_down_key(each.rule, each.area, each.event): each for each in alerts}

    def _cool_down_end(self, alert: Alert) -> int:
        return alert.unix_ns + self._rules[alert.rule].cool_down_ns

    def _raise_due(self, subjects: Iterable[Subject], until_ns: int) -> list[Alert]:
        waiting = [
            (rule, subject, area)
            for subject in subjects
            for rule in self._rules.values()
            if _chooses(rule, subject)
            for area in rule.areas or [ANYWHERE]
            if area in subject.stays and rule.name not in subject.stays[area].alerted
        ]
        alerts = []
        for rule, subject, area in sorted(waiting, key=lambda each: self._due_ns(*each)):
            # This is found again, because an alert of this loop may have begun a cool-down.
            if (due_ns := self._due_ns(rule, subject, area)) <= until_ns:
                alerts.append(self._raise(rule, subject, area, due_ns))
        return alerts

    def _due_ns(self, rule: Rule, subject: Subject, area: str) -> int:
        """Return when a stay's alert is due. If a cool-down holds it back, the stay remembers that."""
        stay = subject.stays[area]
        held_until_ns = stay.held_until_ns.get(rule.name, 0)
        due_ns = rule.schedule.next_ns(
            max(stay.since_unix_ns + rule.duration_ns, subject.sure_from_ns, held_until_ns)
        )
        last = self._cooling.get(_cool_down_key(rule.name, area, subject.event))
        # Events that were held up can bring an alert from before the last one.
        if last and abs(due_ns - last.unix_ns) < rule.cool_down_ns:
            stay.held_until_ns[rule.name] = self._cool_down_end(last)
            return rule.schedule.next_ns(self._cool_down_end(last))
        return due_ns

    def _raise(self, rule: Rule, subject: Subject, area: str, unix_ns: int) -> Alert:
        stay = subject.stays[area]
        stay.alerted.add(rule.name)
        alert_id = _alert_id(rule, stay, area)
        alert = Alert(alert_id, rule.name, subject.kind, area, unix_ns, stay.since_unix_ns, subject.event)
        key = _cool_down_key(rule.name, area, subject.event)
        self._cooling[key] = max(alert, self._cooling.get(key, alert), key=lambda each: each.unix_ns)
        return alert


def _chooses(rule: Rule, subject: Subject) -> bool:
    seen = subject.event.sighting
    is_chosen = subject.kind in rule.kinds or seen.name in rule.names
    return is_chosen and not subject.is_suspended and (not rule.robots or seen.robot in rule.robots)


def _alert_id(rule: Rule, stay: Stay, area: str) -> str:
    return hashlib.sha256("\n".join([stay.event_id, area, rule.name]).encode()).hexdigest()[:32]
