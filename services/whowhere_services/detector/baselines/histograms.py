"""Finds boxes in a mask of changed pixels, by its column and row histograms (a recursive XY cut)."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Region = tuple[slice, slice]

# A patch that is lower than this share of the image's height is dropped.
_MIN_HEIGHT_SHARE = 0.04
# Empty rows do not cut a patch in two unless they are more than this share of the image's height.
_MAX_ROW_GAP_SHARE = 0.02
# A column with less than this share of the highest one is a shadow, an arm, or the gap between two people.
_VALLEY_SHARE = 0.2
# The cut is repeated inside the parts at most this many times.
_MAX_DEPTH = 4


def regions(mask: Mask) -> list[Region]:
    """Return the rows and columns of each patch of the mask that is tall enough to be a person."""
    height, width = mask.shape
    return list(_cut(mask, (slice(0, height), slice(0, width)), _MAX_DEPTH))


def _runs(flags: Mask, offset: int, max_gap: float = 0) -> list[slice]:
    """Return the runs of true flags, shifted by `offset`. Gaps of up to `max_gap` flags are bridged."""
    indices = np.flatnonzero(flags) + offset
    groups = np.split(indices, np.flatnonzero(np.diff(indices) > max_gap + 1) + 1)
    return [slice(int(group[0]), int(group[-1]) + 1) for group in groups if len(group)]


def _cut(mask: Mask, region: Region, depth: int, valley: float = 0.0) -> Iterator[Region]:
    """Cut a region at its empty columns, then at its empty rows, and repeat that in each part.

    The paper cuts once, for one person. When a part cannot be cut further, or `depth` is used up, one last
    cut is made at the columns that are lower than the share `valley` of the highest.
    """
    rows, columns = region
    histogram = mask[region].sum(axis=0)
    for column_run in _runs(histogram > valley * histogram.max(), columns.start):
        for row_run in _runs(
            np.asarray(mask[rows, column_run].any(axis=1)), rows.start, _MAX_ROW_GAP_SHARE * len(mask)
        ):
            part = row_run, column_run
            if row_run.stop - row_run.start < _MIN_HEIGHT_SHARE * len(mask):
                continue
            if valley:
                yield part
            elif part == region or not depth:
                yield from _cut(mask, part, 0, _VALLEY_SHARE)
            else:
                yield from _cut(mask, part, depth - 1)
