"""Checks that a laser's scan holds measurements, and that they are in metres."""

import math

import numpy as np

from whowhere.faults import FaultCode
from whowhere.readings import Scan
from whowhere_services.common.checks import Finding

# A range under this many metres is no measurement. It comes from the scanner's window, or from a cover.
_MIN_RANGE_M = 0.1
# A laser whose median range is over this many metres has the wrong unit, and is left out.
_MAX_MEDIAN_RANGE_M = 100.0
# A laser is left out if fewer than this many of its beams have a measurement.
_MIN_BEAMS = 3
# The quick first check looks at no more than this many beams.
_SAMPLED_BEAMS = 16
# If angle_max is further than this many degrees from the last beam, the step may be wrong, and is reported.
_MAX_END_ERROR_DEG = 5.0

_NO_DATA = Finding(
    FaultCode.LASER_NO_DATA,
    "its beams measure nothing, so it is left out; check its driver, and that it turns and is uncovered",
    is_fatal=True,
)


def check_angles(scan: Scan) -> Finding | None:
    """Return a fault if a scan's angle_max is far from its last beam. The scan is still used."""
    beams, expected = len(scan.ranges), scan.expected_beams
    # Drivers differ on whether a beam lies at angle_max.
    if math.degrees((abs(expected - beams) - 1.5) * abs(scan.angle_increment)) <= _MAX_END_ERROR_DEG:
        return None
    text = f"it has {beams} ranges, but its angles make {expected:.0f}, so angle_max is ignored"
    return Finding(FaultCode.INVALID_READING, f"{text}; if people are misplaced, check its angle_increment")


def check_scan(scan: Scan) -> Finding | None:
    """Return the fault that makes a scan useless, if it has one.

    A beam at infinity, or at the scanner's maximum, shows free space. That is a measurement (REP 117).
    Zero, NaN and minus infinity are not.
    """
    nearest = max(scan.range_min, _MIN_RANGE_M)
    # For nearly every scan, a sample of the beams shows that it is good. That is much faster than using all.
    sample = scan.ranges[:: len(scan.ranges) // _SAMPLED_BEAMS + 1].tolist()
    near = [each for each in sample if nearest <= each <= _MAX_MEDIAN_RANGE_M]
    if len(near) >= _MIN_BEAMS and not any(_MAX_MEDIAN_RANGE_M < each < math.inf for each in sample):
        return None
    with np.errstate(invalid="ignore"):
        ranges = scan.ranges[scan.ranges >= nearest]
    if len(ranges) < min(_MIN_BEAMS, len(scan.ranges)):
        return _NO_DATA
    if (longest := ranges.max()) <= _MAX_MEDIAN_RANGE_M:
        return None
    # Many drivers write one large number for "no return", so the longest range does not count.
    measured = ranges[ranges < longest]
    is_far = measured > _MAX_MEDIAN_RANGE_M
    if 2 * np.count_nonzero(is_far) > len(measured) and np.ptp(measured[is_far]) > 0:
        text = f"its median range is {np.median(measured):.0f}, which cannot be metres indoors"
        return Finding(
            FaultCode.WRONG_UNIT, f"{text}, so it is left out; make its driver publish metres", is_fatal=True
        )
    return None
