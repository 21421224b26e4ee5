"""Decides when a rule raises an alert. It does no I/O and reads no clock, so a dry run can use it too."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from whowhere.results.sightings import Event, Sighting
from whowhere_tools.alerts.presence import ANYWHERE, Presence, Stay, Subject
from whowhere_tools.alerts.rules import Alert, Rule

Revisions = Mapping[str, Event | None]
"""This gives events as they are stored now, by id. None means that one was forgotten or has expired."""

_CoolDownKey = tuple[str, str, str, str | None]

# Past this many missed people in one cool-down, the oldest are only counted. That bounds the saved state.
_MAX_MISSED = 100


def revised(alerts: Iterable[Alert], revisions: Revisions) -> Iterator[Alert]:
    """Yield the alerts with their events as they are stored now, without those whose events are gone."""
    for alert in alerts:
        if event := revisions.get(alert.event.id, alert.event):
            yield alert if event is alert.event else replace(alert, event=event)


def _cool_down_key(rule: str, area: str, event: Event) -> _CoolDownKey:
    """Return what shares a cool-down. Strangers share one, since their labels differ between robots."""
    return rule, area, "" if area else event.sighting.robot, event.sighting.name


def _key_of(alert: Alert) -> _CoolDownKey:
    return _cool_down_key(alert.rule, alert.area, alert.event)


class RuleEngine:
    """Raises one alert for each rule and stay, at the first moment at which all of the rule holds.

    A cool-down holds alerts back. People who leave before it ends are *missed*, and one alert at its end
    reports them all.
    """

    def __init__(
        self,
        rules: Sequence[Rule],
        subjects: Iterable[Subject] = (),
        cooling: Iterable[Alert] = (),
        missed: Iterable[Alert] = (),
    ) -> None:
        """`subjects`, `cooling` and `missed` are those of an earlier engine, which this one continues."""
        self.presence = Presence(subjects)
        self._rules = {rule.name: rule for rule in rules}
        self._set_cooling(each for each in cooling if each.rule in self._rules)
        self._set_missed(each for each in missed if each.rule in self._rules)

    @property
    def cooling(self) -> list[Alert]:
        """These are the alerts that began the cool-downs."""
        return list(self._cooling.values())

    @property
    def missed(self) -> list[Alert]:
        """These are the alerts about the missed people. Each is dated at the end of its cool-down."""
        return [alert for alerts in self._missed.values() for alert in alerts]

    def follow(self, event: Event) -> list[Alert]:
        """Take in the next event, and return the alerts that it shows to be due.

        Time passes only for the event's own subjects, because another robot's events may still be on their
        way.
        """
        subjects, unix_ns = self.presence.affected_by(event), event.sighting.unix_ns
        alerts = self._raise_due(subjects, unix_ns)
        held = [
            (rule, subject, area, subject.stays[area])
            for rule, subject, area in self._waiting(subjects)
            if _earliest_ns(rule, subject, area) <= unix_ns
        ]
        self.presence.follow(event)
        for rule, subject, area, stay in held:
            if not self.presence.goes_on(subject, area):
                self._note_missed(rule, subject, area, stay, unix_ns)
        return alerts + self._raise_due(self.presence.affected_by(event), unix_ns)

    def advance(self, unix_ns: int) -> list[Alert]:
        """Return the alerts that are due by a time up to which every event has been followed."""
        alerts = []
        while (due_ns := min((each.unix_ns for each in self.missed), default=unix_ns + 1)) <= unix_ns:
            # Somebody who is still there comes first, and their alert counts the missed people.
            alerts += self._raise_due(self.presence, due_ns)
            if due := [each for each in self.missed if each.unix_ns == due_ns]:
                alerts.append(self._begin_cool_down(due[-1]))
        alerts += self._raise_due(self.presence, unix_ns)
        self._set_cooling(each for each in self.cooling if self._cool_down_end(each) > unix_ns)
        return alerts

    def revise(self, revisions: Revisions) -> None:
        """Take on new names, and drop what is about a person who was forgotten."""
        self.presence.remove(lambda subject: not revisions.get(subject.event.id, subject.event))
        for subject in self.presence:
            subject.event = revisions.get(subject.event.id) or subject.event
        self._set_cooling(revised(self.cooling, revisions))
        self._set_missed(revised(self.missed, revisions))

    def _set_cooling(self, alerts: Iterable[Alert]) -> None:
        self._cooling = {_key_of(each): each for each in alerts}

    def _set_missed(self, alerts: Iterable[Alert]) -> None:
        self._missed: dict[_CoolDownKey, list[Alert]] = {}
        for alert in alerts:
            self._missed.setdefault(_key_of(alert), []).append(alert)

    def _cool_down_end(self, alert: Alert) -> int:
        return alert.unix_ns + self._rules[alert.rule].cool_down_ns

    def _waiting(self, subjects: Iterable[Subject]) -> list[tuple[Rule, Subject, str]]:
        """Return each rule, subject and area whose alert has not been raised yet."""
        return [
            (rule, subject, area)
            for subject in subjects
            for rule in self._rules.values()
            if _chooses(rule, subject)
            for area in rule.areas or [ANYWHERE]
            if area in subject.stays and rule.name not in subject.stays[area].alerted
        ]

    def _raise_due(self, subjects: Iterable[Subject], until_ns: int) -> list[Alert]:
        alerts = []
        for rule, subject, area in sorted(self._waiting(subjects), key=lambda each: self._due_ns(*each)):
            # This is found again, because an alert of this loop may have begun a cool-down.
            if (due_ns := self._due_ns(rule, subject, area)) <= until_ns:
                alert = _take_alert(rule, subject, area, subject.stays[area], due_ns)
                alerts.append(self._begin_cool_down(alert))
        return alerts

    def _due_ns(self, rule: Rule, subject: Subject, area: str) -> int:
        """Return when a stay's alert is due. If a cool-down holds it back, the stay remembers that."""
        stay = subject.stays[area]
        due_ns = _earliest_ns(rule, subject, area, stay.held_until_ns.get(rule.name, 0))
        last = self._cooling.get(_cool_down_key(rule.name, area, subject.event))
        # Events that were held up can bring an alert from before the last one.
        if last and abs(due_ns - last.unix_ns) < rule.cool_down_ns:
            stay.held_until_ns[rule.name] = self._cool_down_end(last)
            return rule.schedule.next_ns(self._cool_down_end(last))
        return due_ns

    def _note_missed(self, rule: Rule, subject: Subject, area: str, stay: Stay, left_ns: int) -> None:
        """Keep the alert of a stay that ended in a cool-down, unless that began with the same person."""
        seen, key = subject.event.sighting, _cool_down_key(rule.name, area, subject.event)
        last = self._cooling.get(key)
        is_robot = not seen.track
        if is_robot or (last and _is_same_person(seen, last.event.sighting)):
            return
        due_ns = max(stay.held_until_ns.get(rule.name, 0), left_ns)
        alert = replace(_take_alert(rule, subject, area, stay, due_ns), left_unix_ns=left_ns)
        missed = self._missed.setdefault(key, [])
        if not any(each.unix_ns == due_ns and _is_same_person(seen, each.event.sighting) for each in missed):
            missed.append(alert)
        if sum(each.unix_ns == due_ns for each in missed) > _MAX_MISSED:
            oldest = next(each for each in missed if each.unix_ns == due_ns)
            missed.remove(oldest)
            missed[-1] = replace(missed[-1], others=missed[-1].others + oldest.others + 1)

    def _begin_cool_down(self, alert: Alert) -> Alert:
        """Note that an alert is raised. Return it with the number of missed people whom it reports too."""
        key, span_ns, others = _key_of(alert), self._rules[alert.rule].cool_down_ns, 0
        for each in self._missed.pop(key, []):
            if each is alert or abs(each.unix_ns - alert.unix_ns) < span_ns:
                others += each.others + (not _is_same_person(each.event.sighting, alert.event.sighting))
            else:
                self._missed.setdefault(key, []).append(each)
        alert = replace(alert, others=others)
        self._cooling[key] = max(alert, self._cooling.get(key, alert), key=lambda each: each.unix_ns)
        return alert


def _earliest_ns(rule: Rule, subject: Subject, area: str, not_before_ns: int = 0) -> int:
    """Return the first moment at which all of a rule holds for a stay, cool-downs aside."""
    long_enough_ns = subject.stays[area].since_unix_ns + rule.duration_ns
    return rule.schedule.next_ns(max(long_enough_ns, subject.sure_from_ns, not_before_ns))


def _take_alert(rule: Rule, subject: Subject, area: str, stay: Stay, unix_ns: int) -> Alert:
    """Return a stay's alert, and note that the stay gets no other from this rule."""
    stay.alerted.add(rule.name)
    alert_id = hashlib.sha256("\n".join([stay.event_id, area, rule.name]).encode()).hexdigest()[:32]
    return Alert(alert_id, rule.name, subject.kind, area, unix_ns, stay.since_unix_ns, subject.event)


def _is_same_person(one: Sighting, other: Sighting) -> bool:
    """Compare by name, or else by label, or else by track. Labels and tracks hold within one stream only."""
    if one.name or other.name:
        return one.name == other.name
    is_same = one.label == other.label if one.label and other.label else one.track == other.track
    return is_same and (one.robot, one.stream_id) == (other.robot, other.stream_id)


def _chooses(rule: Rule, subject: Subject) -> bool:
    seen = subject.event.sighting
    is_chosen = subject.kind in rule.kinds or seen.name in rule.names
    return is_chosen and not subject.is_suspended and (not rule.robots or seen.robot in rule.robots)
