"""Says how wide a camera's view is, for reports and drawings."""

import math

from whowhere.lens import Intrinsics


def field_of_view(lens: Intrinsics) -> float:
    """Return the horizontal field of view in radians. It is approximate, since distortion is ignored."""
    half_width = lens.width / 2 / lens.fx
    return 2 * (half_width if lens.fisheye else math.atan(half_width))
