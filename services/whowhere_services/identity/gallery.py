"""The people who are known, in the database and ready to match. Safe to call from several threads."""

import threading
from collections.abc import Iterable

import numpy as np
import sqlalchemy as sa

from whowhere import limits
from whowhere.errors import InvalidInputError
from whowhere.images import Rgb
from whowhere.results import Identification
from whowhere_services.identity import esom, features
from whowhere_services.identity.database import Database
from whowhere_services.identity.schema import outfits, people

_MOST_VIEWS = 2000
_IS_OURS = (outfits.c.descriptor == features.NAME) & (outfits.c.descriptor_version == features.VERSION)
_NEWER_MAPS = (
    sa.select(outfits.c.id, people.c.name, outfits.c.prototypes, outfits.c.spacing)
    .join(people)
    .where(_IS_OURS, outfits.c.id > sa.bindparam("after"))
    .order_by(outfits.c.id)
)


def _rows(blob: bytes) -> features.Vectors:
    return np.frombuffer(blob, "<f4").reshape(-1, features.LENGTH)


class Gallery:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._lock = threading.Lock()
        self._maps: dict[str, esom.Map] = {}
        self._newest_outfit = 0
        self._ensemble = esom.Ensemble({})

    def enroll(self, name: str, crops: Iterable[Rgb]) -> int:
        """Add views to one person and train that person's map. Returns how many views they now have."""
        name = limits.checked_name(name, "the person's name")
        new = [features.describe(crop) for crop in crops]
        if not new:
            raise InvalidInputError("enrolling needs at least one crop")
        with self._database.transaction(writes=True) as connection:
            person = connection.scalar(sa.select(people.c.id).where(people.c.name == name))
            if person is None:
                person = connection.scalar(people.insert().values(name=name).returning(people.c.id))
            own = _IS_OURS & (outfits.c.person_id == person)
            old = connection.scalar(sa.select(outfits.c.views).where(own))
            # Equal views count once, so a repeated call changes nothing.
            distinct = dict.fromkeys(view.astype("<f4").tobytes() for view in [*_rows(old or b""), *new])
            views = b"".join(list(distinct)[-_MOST_VIEWS:])
            trained = esom.train_map(_rows(views))
            connection.execute(outfits.delete().where(own))
            connection.execute(
                outfits.insert().values(
                    person_id=person,
                    descriptor=features.NAME,
                    descriptor_version=features.VERSION,
                    dimensions=features.LENGTH,
                    prototypes=trained.units.astype("<f4").tobytes(),
                    spacing=trained.spacing,
                    views=views,
                )
            )
        return len(_rows(views))

    def identify(self, crops: Iterable[Rgb]) -> list[Identification]:
        ensemble = self.refresh()
        return [ensemble.identify(features.describe(crop)) for crop in crops]

    def refresh(self) -> esom.Ensemble:
        """Take in the maps that any process has stored since the last look."""
        with self._lock, self._database.transaction() as connection:
            newer = connection.execute(_NEWER_MAPS, {"after": self._newest_outfit}).all()
            if newer:
                self._maps |= {row.name: esom.Map(_rows(row.prototypes), row.spacing) for row in newer}
                self._newest_outfit = newer[-1].id
                self._ensemble = esom.Ensemble(self._maps)
            return self._ensemble
