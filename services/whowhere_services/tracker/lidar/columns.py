"""Groups a 3D lidar's returns into columns: things that stand apart at the height of an upper body."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree

from whowhere.geometry import Floats
from whowhere.layers import RANGE_UNIT_M, Layers
from whowhere.readings import Scan
from whowhere_services.common.pose2d import Flags, Indices, Points
from whowhere_services.tracker.config.lidar import ClusteringConfig


class Returns(NamedTuple):
    """Lists returns of a scan's layers. Each array has the shape (returns,)."""

    layers: Indices
    beams: Indices
    ranges: Floats
    """These are metres from the lidar, along the floor."""
    heights: Floats
    """These are metres above the floor."""
    points: Points
    """These are x + iy in metres, in the lidar's level frame."""

    @classmethod
    def of(cls, scan: Scan, layers: Layers, max_range_m: float) -> "Returns":
        rows, beams = ((layers.ranges > 0) & (layers.ranges < max_range_m / RANGE_UNIT_M)).nonzero()
        ranges = layers.ranges[rows, beams].astype(np.float64) * RANGE_UNIT_M
        directions = np.exp(1j * (scan.angle_min + scan.angle_increment * np.arange(len(scan.ranges))))
        points = np.asarray(ranges * directions[beams], np.complex128)
        return cls(rows, beams, ranges, layers.heights[rows], points)

    def select(self, which: Indices | Flags) -> "Returns":
        return Returns._make(each[which] for each in self)


class Column(NamedTuple):
    """Holds the returns of one thing that may be a person."""

    middle: complex
    """This is the mean of the upper body's points."""
    upper: Returns
    """These are the returns that were clustered."""
    whole: Returns
    """These are the same, and those above and below them."""
    surroundings: Points
    """These are the other returns that are near it, at any height."""
    is_split: bool
    """This is set if it is a part of a larger cluster."""


def view_heights(layers: Layers, beams: Indices | int, ranges: Floats | float) -> Floats:
    """Return the lowest and highest place that the lidar sees there, as (2, ...) metres above the floor."""
    return np.asarray(layers.lidar_height_m + ranges * np.tan(layers.view[:, beams].astype(float)))


def find_columns(returns: Returns, layers: Layers, config: ClusteringConfig) -> list[Column]:
    """Return the columns among the returns, nearest first."""
    low_m, high_m = config.upper_body_m
    view_tops = view_heights(layers, returns.beams, returns.ranges)[1]
    is_high_enough = returns.heights >= np.minimum(low_m, view_tops - config.near_band_m)
    is_upper = is_high_enough & (returns.heights <= high_m)
    upper = np.flatnonzero(is_upper)
    parts = [
        (complex(returns.points[part].mean()), part, is_split)
        for members in _clusters(returns.points[upper], config)
        for part, is_split in _split(returns, upper[members], config)
    ]
    parts.sort(key=lambda part: abs(part[0]))
    columns = []
    for middle, part, is_split in parts[: config.max_columns]:
        near = np.flatnonzero(np.abs(returns.ranges - abs(middle)) < config.surroundings_m)
        distances = np.abs(returns.points[near] - middle)
        whole = np.append(part, near[(distances < config.column_radius_m) & ~is_upper[near]])
        around = returns.points[
            np.setdiff1d(near[distances < config.surroundings_m], whole, assume_unique=True)
        ]
        columns.append(Column(middle, returns.select(part), returns.select(whole), around, is_split))
    return columns


def _clusters(points: Points, config: ClusteringConfig) -> list[Indices]:
    """Return the indices of each cluster's points, by Euclidean clustering on the floor plan."""
    if not len(points):
        return []
    # Within the lidar's range, no cell's row or column comes near 2**15.
    keys = np.rint(points.real / config.cell_m) * 2**16 + np.rint(points.imag / config.cell_m)
    _, firsts, cell_of_point = np.unique(keys, return_index=True, return_inverse=True)
    cells = np.column_stack([points.real[firsts], points.imag[firsts]])
    pairs = cKDTree(cells).query_pairs(config.link_m, output_type="ndarray")
    reaches = config.link_rad * np.abs(points[firsts])
    if len(far := np.flatnonzero(reaches > config.link_m)):
        wide = far[cKDTree(cells[far]).query_pairs(reaches.max(), output_type="ndarray")]
        is_linked = np.linalg.norm(cells[wide[:, 0]] - cells[wide[:, 1]], axis=1) < reaches[wide[:, 0]]
        pairs = np.concatenate([pairs, wide[is_linked]])
    links = coo_matrix((np.ones(len(pairs), bool), tuple(pairs.T)), shape=(len(cells), len(cells)))
    labels = connected_components(links, directed=False)[1][cell_of_point]
    order, sizes = labels.argsort(kind="stable"), np.bincount(labels)
    ends = sizes.cumsum()
    return [
        order[ends[each] - sizes[each] : ends[each]] for each in np.flatnonzero(sizes >= config.min_returns)
    ]


def _split(returns: Returns, members: Indices, config: ClusteringConfig) -> Iterator[tuple[Indices, bool]]:
    """Yield a cluster whole if it is as small as a person, or else in parts around its highest points."""
    points = returns.points[members]
    one_end = points[np.abs(points - points[0]).argmax()]
    length_m = np.abs(points - one_end).max()
    if length_m <= config.max_person_m:
        yield members, False
    elif length_m <= config.max_group_m:
        heights, heads = returns.heights[members], []
        is_free = np.ones(len(points), bool)
        while is_free.any():
            tops = points[is_free & (heights == heights[is_free].max())]
            # Where the heads are out of view, the tops are a row of chests, which is divided from one end.
            outermost = tops[np.abs(tops - one_end).argmin()]
            heads.append(tops[np.abs(tops - outermost) < config.shoulders_m].mean())
            is_free &= np.abs(points - heads[-1]) > config.head_spacing_m
        owners = np.abs(points[:, None] - np.array(heads)).argmin(axis=1)
        for head in np.flatnonzero(np.bincount(owners) >= config.min_returns):
            yield members[owners == head], True
