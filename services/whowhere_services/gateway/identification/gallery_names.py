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
        self.enrolled = self.with_face = self.without_clothes = 0
        """These count the gallery's people at the last call, as `IdentifyResponse` does."""
        self._face_ids: set[int] = set()

    def has_face(self, name: str) -> bool:
        """Say whether a person had a face enrolled when they were last a candidate."""
        return self.ids.get(name) in self._face_ids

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
        self._face_ids.intersection_update(self.ids.values())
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
        with_face = {renamed.get(name, name) for name in self.ids if self.has_face(name)} - forgotten
        self.keep_only({*self.ids, *self.unenrolled} - {*renamed, *forgotten})
        for name, person in response.ids.items():
            self.confirmed(name, person)
        candidates = {each.name: each for answer in response.identifications for each in answer.candidates}
        with_face = (with_face - candidates.keys()) | {
            name for name in candidates if candidates[name].has_face
        }
        self._face_ids = {self.ids[name] for name in with_face if name in self.ids}
        self.enrolled, self.with_face = response.enrolled, response.with_face
        self.without_clothes = response.without_clothes
        return NameChanges(renamed, forgotten)
