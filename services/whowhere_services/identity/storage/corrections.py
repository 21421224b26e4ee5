"""Takes views away from a person once they are enrolled under another name, as after a mistyped name.

Two people who share an outfit would both lose their name, since neither would ever lead the other.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import sqlalchemy as sa

from whowhere.v1 import identity_pb2
from whowhere_services.identity.recognition import FACE_DESCRIPTOR, Outfit, Recogniser, Vectors
from whowhere_services.identity.storage import audit, gallery, outfit_rows, single_outfits
from whowhere_services.identity.storage.people import MAX_ID
from whowhere_services.identity.storage.schema import outfits, people

# Fewer crops than this in two people's outfits are stray copies or crops that show both, and are left there.
_MIN_SHARED_CROPS = 3
# For this long, a caller who added a person by a confirmation can undo that by confirming another name.
_UNDO_S = 600


@dataclass(frozen=True)
class Corrector:
    """Corrects the other people's outfits for one call that has just given views to `person`."""

    connection: sa.Connection
    recogniser: Recogniser
    caller: str
    person: int
    origin: outfit_rows.Origin
    corrects: int = 0
    """A confirmation replaces an earlier one of the person with this id, if it is not 0."""

    def run(self, *view_sets: Vectors) -> list[identity_pb2.Correction]:
        """Take these views, each set of shape (n, dimensions), from everybody else, and say who lost any."""
        lost: dict[int, int] = defaultdict(int)
        for views in filter(len, view_sets):
            for row in self._suspects(views):
                (outfit,) = outfit_rows.load(self.connection, [row.id], {}).values()
                if (kept := self._views_to_keep(row, outfit, views)) is not None:
                    rest = self.recogniser.rebuilt(outfit, kept)
                    outfit_rows.replace(self.connection, row.person_id, {row.id: outfit}, rest, row.origin)
                    lost[row.person_id] += len(outfit.views) - len(kept)
        return [self._settle(other, count) for other, count in lost.items()]

    def _suspects(self, views: Vectors) -> list[sa.Row[Any]]:
        """Return the other people's outfits that may have to change."""
        query = sa.select(outfits.c.id, outfits.c.person_id, outfits.c.origin).where(
            outfits.c.person_id != self.person, outfits.c.dimensions == views.shape[1]
        )
        if self.origin == "face":
            # What a face teaches never changes an outfit that a user enrolled.
            query = query.where(outfits.c.origin == "face")
        is_corrected = outfits.c.person_id == min(self.corrects, MAX_ID)
        return list(
            self.connection.execute(
                query.where(outfits.c.id.in_(outfit_rows.holding_any(views)) | is_corrected)
            )
        )

    def _views_to_keep(self, row: sa.Row[Any], outfit: Outfit, views: Vectors) -> Vectors | None:
        """Return the views that stay with the outfit's owner, or None if nothing changes."""
        given = {view.tobytes() for view in views}
        is_shared = np.array([view.tobytes() in given for view in outfit.views])
        is_face, is_corrected = outfit.descriptor == FACE_DESCRIPTOR, row.person_id == self.corrects
        # A user chose the crops of any other outfit, and a confirmation takes from it only the same crops.
        is_from_a_track = row.origin in ("confirm", "face")
        has_shared = is_shared.sum() >= (
            1 if is_face or is_from_a_track or is_corrected else _MIN_SHARED_CROPS
        )
        if is_face:
            goes_whole = False
        elif is_from_a_track:
            goes_whole = has_shared or (is_corrected and self.recogniser.shows(outfit, views))
        else:
            goes_whole = has_shared and self.origin == "enroll" and is_shared.mean() >= 0.5
        if goes_whole:
            return outfit.views[:0]
        return outfit.views[~is_shared] if has_shared else None

    def _settle(self, other: int, lost_views: int) -> identity_pb2.Correction:
        """Record the correction, and merge somebody who was only another name for `person`."""
        connection = self.connection
        # A merge hands over a person's history, which needs the right to change the gallery. A confirmation
        # needs no such right, so it may only undo the caller's own mistyped name.
        may_merge = self.origin == "enroll" or audit.was_just_added_by(
            connection, self.caller, other, _UNDO_S
        )
        name = connection.scalar(sa.select(people.c.name).where(people.c.id == other))
        audit.record(
            connection, self.caller, "correct", other, f"views: {lost_views}, now of person {self.person}"
        )
        if self.origin == "face":
            return identity_pb2.Correction(name=name)
        single_outfits.drop_taught_if_faceless(connection, other)
        rest = single_outfits.summaries(connection, other)
        # The mistaken confirmation may have enrolled the face too.
        is_merged = may_merge and all(
            other == self.corrects and each.is_face and each.origin == "confirm" for each in rest
        )
        if is_merged:
            request = identity_pb2.MergePeopleRequest(person=other, into_person=self.person)
            gallery.merge(connection, self.recogniser, self.caller, request)
        return identity_pb2.Correction(name=name, merged=is_merged)
