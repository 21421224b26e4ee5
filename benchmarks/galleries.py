"""Fills galleries, with the simulator's people or with many made-up ones."""

from collections.abc import Iterable

import numpy as np

from inputs import SEED, simulated_crops
from support.faces import DESCRIPTOR
from whowhere import IdentityClient
from whowhere.identity import Outfit
from whowhere_services.identity.storage.outfit_rows import fields_of
from whowhere_tools.gallery.outfit_files import outfit_batches

_RNG = np.random.default_rng(SEED)


def enrol_simulated_people(client: IdentityClient) -> None:
    for name, crops in simulated_crops().items():
        client.enroll(name, crops)


def drawn_crops(count: int) -> list[np.ndarray]:
    """Return RGB crops (128, 48, 3) of a new person, who is three bands of colour with some noise."""
    bands = np.repeat(_RNG.uniform(30, 220, (3, 3)), [20, 44, 64], axis=0)[:, None]
    return [(bands + _RNG.normal(0, 8, (128, 48, 3))).clip(0, 255).astype("u1") for _ in range(count)]


def _import(client: IdentityClient, outfits: Iterable[Outfit]) -> None:
    for batch in outfit_batches(outfits):
        client.import_outfits(batch)


def add_variants(client: IdentityClient, model: Outfit, numbers: range) -> None:
    """Add "person 0" and so on, each with a changed copy of an outfit. That is quicker than enrolling."""

    def variant(number: int) -> Outfit:
        other, shift = Outfit(), _RNG.uniform(0.5, 1.5, model.dimensions).astype("<f4")
        other.MergeFrom(model)
        other.name = f"person {number}"
        for field in ("views", "prototypes"):
            rows = np.frombuffer(getattr(model, field), "<f4").reshape(-1, model.dimensions)
            setattr(other, field, (rows * shift).tobytes())
        return other

    _import(client, map(variant, numbers))


def add_made_up_faces(client: IdentityClient, numbers: range) -> None:
    """Add "person 0" and so on, each with two random vectors as their face."""

    def face(number: int) -> Outfit:
        vectors = _RNG.normal(size=DESCRIPTOR.dimensions) + _RNG.normal(0, 0.5, (2, DESCRIPTOR.dimensions))
        unit_vectors = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype("f4")
        return Outfit(name=f"person {number}", **fields_of(DESCRIPTOR.learn(unit_vectors, [])[0]))

    _import(client, map(face, numbers))
