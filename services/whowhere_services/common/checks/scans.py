"""Checks that a laser's scan holds measurements, and that they are in metres."""

import math

import numpy as np

from whowhere.faults import FaultCode
from whowhere.readings import Scan
from whowhere_services.common.checks import Finding

# Nearer returns come from the scanner's own window, or from something that covers it.
_NEAREST_M = 0.1
# No indoor scan has half of its returns further away than this.
_FARTHEST_MEDIAN_M = 100.0
_FEWEST_BEAMS, _SAMPLED_BEAMS = 3, 16

_NO_DATA = Finding(
    FaultCode.LASER_NO_DATA,
    "its beams measure nothing, so it is left out; check its driver, and that it turns and is uncovered",
    is_fatal=True,
)


def check_scan(scan: Scan) -> Finding | None:
    """Return the fault that makes a scan useless, if it has one.

    A beam at infinity, or at the scanner's maximum, has found open ground. That is a measurement (REP 117).
    Zero, NaN and minus infinity are not.
    """
    nearest = max(scan.range_min, _NEAREST_M)
    # A few beams show that nearly every scan is sound, in a fraction of the time that all would take.
    some = scan.ranges[:: len(scan.ranges) // _SAMPLED_BEAMS + 1].tolist()
    near = [each for each in some if nearest <= each <= _FARTHEST_MEDIAN_M]
    if len(near) >= _FEWEST_BEAMS and not any(_FARTHEST_MEDIAN_M < each < math.inf for each in some):
        return None
    with np.errstate(invalid="ignore"):
        ranges = scan.ranges[scan.ranges >= nearest]
    if len(ranges) < min(_FEWEST_BEAMS, len(scan.ranges)):
        return _NO_DATA
    if (longest := ranges.max()) <= _FARTHEST_MEDIAN_M:
        return None
    # Many drivers write one large number for "no return", so the longest range does not count.
    measured = ranges[ranges < longest]
    is_far = measured > _FARTHEST_MEDIAN_M
    if 2 * np.count_nonzero(is_far) > len(measured) and np.ptp(measured[is_far]) > 0:
        text = f"its median range is {np.median(measured):.0f}, which cannot be metres indoors"
        return Finding(
            FaultCode.WRONG_UNIT, f"{text}, so it is left out; make its driver publish metres", True
        )
    return None
