"""Made-up tracks and crops for an `IdentityResolver`."""

from itertools import count

import numpy as np

from support.helpers import TENTH
from whowhere import Candidate, Identification, Identity, Image, Motion, Track, Tracks
from whowhere_services.gateway.identification.appearance import ClearCrop
from whowhere_services.gateway.identification.resolver import IdentityResolver
from whowhere_services.gateway.identification.track_identity import CropEvidence

GALLERY = ("blue", "green", "red")


def unit(seed):
    vector = np.random.default_rng(seed).normal(size=256).astype("f4")
    return vector / np.linalg.norm(vector)


def track(number, x=None, vx=0.0, seen=True):
    return Track(number, seen, Motion(3.0 * number if x is None else x, 0, vx, 0, np.eye(4)))


class Room:
    """Feeds tracks and crops to a resolver. Each step is a tenth of a second later than the last."""

    def __init__(self, *numbers, config=None, **options):
        self.resolver, self._ticks = IdentityResolver(config, **options), count(1)
        self.hold(*map(track, numbers))

    def hold(self, *tracks, times=1):
        for _ in range(times):
            self.tracks, self.now = tracks, next(self._ticks) * TENTH
            self.resolver.update_tracks(Tracks(self.now, "odom", tracks))

    def show(
        self,
        number,
        look,
        times=1,
        quality=1.0,
        view=None,
        is_clear=True,
        gallery=GALLERY,
        turn=0.0,
        **ratios,
    ):
        """Show crops of the person with this `look`. Names that are not given are very unlike them.

        `turn` is the angle, in radians, by which the embedding has moved away from that look.
        """
        candidates = tuple(Candidate(name, 0, ratios.get(name, -8)) for name in gallery)
        for _ in range(times):
            self.hold(*self.tracks)
            signature = 0.9 * (np.cos(turn) * unit(look) + np.sin(turn) * unit(look + 500)) + 0.436 * unit(
                view or self.now
            )
            answer = Identification(None, candidates, signature / np.linalg.norm(signature))
            crop = ClearCrop(Image.from_file_bytes(bytes([look]))) if is_clear else None
            self.resolver.add_evidence(
                number, CropEvidence(self.now, answer, len(gallery), quality, is_clear, crop)
            )
            self.said()

    def said(self):
        """Return each track's verdict: its name, "stranger", or None."""
        people = self.resolver.people(self.tracks)
        return ["stranger" if each.identity is Identity.STRANGER else each.name for each in people]

    def labels(self):
        return [each.label for each in self.resolver.people(self.tracks)]
