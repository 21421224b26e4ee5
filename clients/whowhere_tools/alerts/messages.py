"""Words an alert for people, and lays it out for programs."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta, tzinfo

from whowhere_tools.alerts.rules import Alert, Kind

_WHO = {Kind.STRANGER: "A stranger", Kind.UNIDENTIFIED: "An unidentified person"}


def describe(alert: Alert) -> str:
    """Return the alert in words, such as "A stranger (person 3) is in store room, seen by guard."."""
    if alert.kind is Kind.TEST:
        return "This is a trial message from whowhere alerts."
    seen = alert.event.sighting
    seconds = round(((alert.left_unix_ns or alert.unix_ns) - alert.since_unix_ns) / 1e9)
    verb, duration = ("has been", f" for {timedelta(seconds=seconds)}") if seconds else ("is", "")
    if alert.kind in (Kind.OFFLINE, Kind.BLIND):
        return f"The robot {seen.robot} {verb} {alert.kind.value}{duration}."
    if alert.left_unix_ns:
        verb, duration = "was", f"{duration} during the cool-down"
    who = seen.name or _WHO.get(alert.kind, "Somebody") + (f" ({seen.label})" if seen.label else "")
    floor = f" on {seen.map}" if seen.map else ""
    text = f"{who} {verb} in {alert.area or 'view'}{floor}{duration}, seen by {seen.robot}."
    others = "One other person" if alert.others == 1 else f"{alert.others} other people"
    return f"{text} {others} came and went since the last alert." if alert.others else text


@dataclass(frozen=True)
class Message:
    """Holds an alert as it is sent. Its times are in `zone`, or in this machine's if that is None."""

    alert: Alert
    zone: tzinfo | None
    picture: bytes | None = field(default=None, repr=False)
    """This is a JPEG file."""

    @property
    def title(self) -> str:
        """This holds only the rule file's own text, since Apprise does not escape every kind of title."""
        return f"whowhere: {self.alert.rule}"

    @property
    def body(self) -> str:
        return f"{describe(self.alert)}\nTime: {self._time(self.alert.unix_ns)}\nAlert: {self.alert.id}"

    @property
    def line(self) -> str:
        """This is the alert in one line, for a terminal."""
        return f"{self._time(self.alert.unix_ns)} {self.alert.rule}: {describe(self.alert)}"

    @property
    def fields(self) -> dict[str, object]:
        """This is the alert as a JSON object, without the picture."""
        alert, seen = self.alert, self.alert.event.sighting
        return {
            "id": alert.id,
            "rule": alert.rule,
            "kind": alert.kind.value,
            "text": describe(alert),
            "time": self._time(alert.unix_ns),
            "unix_ns": alert.unix_ns,
            "since_unix_ns": alert.since_unix_ns,
            "left_unix_ns": alert.left_unix_ns,
            "others": alert.others,
            "area": alert.area,
            **{key: getattr(seen, key) for key in ("name", "label", "robot", "map", "stream_id", "track")},
            "event": {"id": alert.event.id}
            | {key: getattr(seen, key) for key in ("unix_ns", "frame", "x", "y")},
        }

    def _time(self, unix_ns: int) -> str:
        return datetime.fromtimestamp(unix_ns // 10**9, self.zone).astimezone(self.zone).isoformat()
