"""Chooses the camera whose frames give the results while no laser works."""

import enum
from dataclasses import dataclass, field

from whowhere.readings import Frame

# Another camera takes the lead once it has itself run this long since the leader's last usable frame. That is
# under the half second over which tracks can be predicted to a frame, so no other camera's frame is lost.
_TAKEOVER_NS = 350_000_000


class Placement(enum.IntEnum):
    """Says where a camera can place people. A higher one is better."""

    IN_PIXELS = 0
    IN_OWN_FRAME = 1
    """It has depth but no mount, so its positions cannot be joined with another camera's."""
    ON_THE_FLOOR = 2


@dataclass
class LeadingCamera:
    """The first camera to send a frame leads, until it falls silent or a better placed one sends a frame.

    Among cameras that cannot be joined, the earlier one in the rig is the better.
    """

    name: str | None = None
    placement: Placement = Placement.IN_PIXELS
    _order: int = 0
    _waiting_since_ns: dict[str, int] = field(default_factory=dict)
    """Each other camera's first stamp since the leader was last heard. This needs no common clock."""

    def offer(self, frame: Frame, camera: str, placement: Placement, order: int, *, is_vacant: bool) -> bool:
        """Note a camera's usable frame, and return whether that camera leads.

        `order` is its place in the rig. `is_vacant` says that there is no leader, or that it has failed.
        """
        if self.name != camera and not is_vacant:
            waited_ns = frame.stamp_ns - self._waiting_since_ns.setdefault(camera, frame.stamp_ns)
            is_earlier = placement == self.placement < Placement.ON_THE_FLOOR and order < self._order
            # A worse camera waits longer, since its lead ends every track, and the leader may only be slow.
            patience_ns = _TAKEOVER_NS * (1 if placement is Placement.ON_THE_FLOOR else 4)
            if not (placement > self.placement or is_earlier or abs(waited_ns) > patience_ns):
                return False
        self.name, self.placement, self._order = camera, placement, order
        self._waiting_since_ns.clear()
        return True
