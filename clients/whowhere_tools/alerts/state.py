"""Keeps on disk what `whowhere alerts` needs to go on after it was stopped or killed.

Of each event, the file has only what finds it again in the identity service. So it holds no name, label,
position or picture.
"""

import fcntl
import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, TypeVar

from pydantic import TypeAdapter, ValidationError

from whowhere.errors import InvalidInputError
from whowhere.results.sightings import Event, Sighting
from whowhere_tools.alerts.presence import Subject
from whowhere_tools.alerts.rules import Alert
from whowhere_tools.output.files import FileKind, OutputFile

Holder = TypeVar("Holder", Subject, Alert)

# `StateFolder.load` has refused any other file of this name, and the lock keeps other writers out.
_STATE = FileKind("the state of `whowhere alerts`", lambda _: True)


@dataclass(frozen=True)
class State:
    """Holds a snapshot of the work. Reading the events after `cursor` again raises the same alerts again."""

    format: Literal[1]
    cursor: int
    newest_unix_ns: int
    """This is the latest time of any event up to the cursor."""
    subjects: list[Subject] = field(default_factory=list)
    cooling: list[Alert] = field(default_factory=list)
    waiting: dict[str, list[Alert]] = field(default_factory=dict)
    """These are the alerts that each receiver has not accepted yet."""
    missed: list[Alert] = field(default_factory=list)
    """These are about the people who came and went during a cool-down that has not ended yet."""

    @property
    def events(self) -> list[Event]:
        """These are the events that the state refers to, each once."""
        alerts = [*self.cooling, *self.missed, *(alert for each in self.waiting.values() for alert in each)]
        events = [*(each.event for each in self.subjects), *(each.event for each in alerts)]
        return list({event.id: event for event in events}.values())


_ADAPTER = TypeAdapter(State)


def is_reference(event: Event) -> bool:
    """Say whether an event was loaded from the file, and has not been looked up since."""
    return not event.cursor


def _anonymous(holders: list[Holder]) -> list[Holder]:
    def reference(event: Event) -> Event:
        seen = event.sighting
        return Event(
            event.kind, Sighting(seen.robot, seen.stream_id, seen.track, 0, unix_ns=seen.unix_ns), id=event.id
        )

    return [replace(each, event=reference(each.event)) for each in holders]


class StateFolder:
    """Keeps the state in a private folder, which one program uses at a time. Close it after use."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(0o700, exist_ok=True)
        self._file, self._saved = OutputFile(folder / "alerts-state.json", _STATE), b""
        self._lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.close()
            raise InvalidInputError(f"another `whowhere alerts` is using {folder}") from None
        self._file.check()
        # A program that was killed while it wrote has left one of these.
        for partial in folder.glob("alerts-state.partial-*.json"):
            partial.unlink()

    def load(self) -> State | None:
        """Return the saved state, whose events must be looked up again, or None at the first start."""
        path = self._file.path
        try:
            return _ADAPTER.validate_json(path.read_bytes()) if path.exists() else None
        except ValidationError:
            raise InvalidInputError(
                f"{path} is damaged, or from a newer release; delete it to start again from now"
            ) from None

    def save(self, state: State) -> None:
        """Replace the saved state in one step, unless it is unchanged."""
        waiting = {receiver: _anonymous(alerts) for receiver, alerts in state.waiting.items()}
        cooling, missed = _anonymous(state.cooling), _anonymous(state.missed)
        state = replace(
            state, subjects=_anonymous(state.subjects), cooling=cooling, waiting=waiting, missed=missed
        )
        if (data := _ADAPTER.dump_json(state, exclude_defaults=True)) != self._saved:
            self._file.write(data)
            self._saved = data

    def close(self) -> None:
        os.close(self._lock)
