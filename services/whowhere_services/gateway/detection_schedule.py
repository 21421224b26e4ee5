"""When the detector is worth its cost. A laser keeps tracks alive, so most frames need no look."""

from collections.abc import Collection, Sequence

from whowhere.results import Track
from whowhere_services.gateway.identification.resolver import IdentityResolver

# A little under whole numbers of frames at the usual rates.
_IN_DOUBT_NS, _ROUTINE_NS = 180_000_000, 450_000_000
# Of the image's height. Somebody smaller is far away, and can wait for the routine look.
NEAR_SHARE = 0.2


def is_due(
    since_ns: int, near: Sequence[Track], doubtful: int, lasers: Collection[str], naming: IdentityResolver
) -> bool:
    """`near` are the tracks that show well. The routine look finds those whom the laser cannot see."""
    is_in_doubt = doubtful or any(
        not track.seen or naming.is_urgent(track.number) or not any(name in lasers for name in track.sensors)
        for track in near
    )
    return not 0 <= since_ns < (_IN_DOUBT_NS if is_in_doubt else _ROUTINE_NS)
