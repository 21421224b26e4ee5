"""When the detector is worth its cost. A laser keeps tracks alive, so most frames need no look."""

from collections.abc import Collection, Sequence

from whowhere.results import Track
from whowhere_services.gateway.naming import Naming

# A little under whole numbers of frames at the usual rates.
_CAMERA_ONLY_NS, _IN_DOUBT_NS, _ROUTINE_NS = 90_000_000, 180_000_000, 450_000_000


def is_due(
    since_ns: int, in_view: Sequence[Track], doubtful: int, lasers: Collection[str], naming: Naming
) -> bool:
    """The routine look finds those whom the laser cannot see."""
    if any(not track.seen or not any(sensor in lasers for sensor in track.sensors) for track in in_view):
        due_ns = _CAMERA_ONLY_NS
    elif doubtful or any(naming.is_urgent(track.number) for track in in_view):
        due_ns = _IN_DOUBT_NS
    else:
        due_ns = _ROUTINE_NS
    return not 0 <= since_ns < due_ns
