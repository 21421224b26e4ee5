"""Keeps the names on a stream's tracks in step with renamings, merges and forgettings in the gallery."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from whowhere.v1 import identity_pb2


class NameChanges(NamedTuple):
    """What has happened in the gallery to the names that a stream's tracks have."""

    renamed: Mapping[str, str]
    forgotten: Collection[str]


class GalleryNames:
    """Ties each name to the id of its person, since a name can change, and can pass to somebody else."""

    def __init__(self) -> None:
        self.ids: dict[str, int] = {}
        self.unenrolled: dict[str, int | None] = {}
        """The confirmed names that the gallery lacks, each with the gallery's highest id at the last call."""

    def confirmed(self, name: str, person: int) -> None:
        """Note a name's id in the gallery. `person` is 0 if the gallery has nobody of that name."""
        if person:
            self.ids[name] = person
            self.unenrolled.pop(name, None)
        else:
            self.ids.pop(name, None)
            self.unenrolled.setdefault(name, None)

    def keep_only(self, names: Collection[str]) -> None:
        """Stop following every name but these."""
        self.ids = {name: person for name, person in self.ids.items() if name in names}
        self.unenrolled = {name: last for name, last in self.unenrolled.items() if name in names}

    def update(self, asked: Collection[int], response: identity_pb2.IdentifyResponse) -> NameChanges:
        """Take in the answer to a request that asked about these ids, and return what has changed."""
        renamed, forgotten = {}, set()
        for name, person in self.ids.items():
            # A replica that has yet to read somebody's enrolment knows nothing of them.
            if person in asked and person <= response.newest_person:
                if person not in response.names:
                    forgotten.add(name)
                elif response.names[person] != name:
                    renamed[name] = response.names[person]
        for name in response.missing:
            if name in self.unenrolled:
                # Somebody was enrolled and forgotten between two calls. The gallery keeps no trace of who,
                # so it must be assumed that it was this person.
                last = self.unenrolled[name]
                if last is not None and response.newest_forgotten > last:
                    forgotten.add(name)
                self.unenrolled[name] = max(response.newest_person, last or 0)
        self.keep_only({*self.ids, *self.unenrolled} - {*renamed, *forgotten})
        for name, person in response.ids.items():
            self.confirmed(name, person)
        return NameChanges(renamed, forgotten)
