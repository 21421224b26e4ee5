"""Holds the tuning values of the detector for 3D lidars in `lidar/`.

A name's suffix is its unit: `_m` is metres. The sizes are those of people, from a child of about eight or
somebody in a wheelchair to a very tall adult. The log-odds are hand-set, and were tried on the simulator.
`surroundings`, `seen_height` and `link_rad` were added after a look at the false tracks in the VLP-16 test
recording, so the figures from that recording are somewhat optimistic.
"""

from dataclasses import dataclass, field

# A ramp is (inputs, outputs): a function that is linear between these points and constant beyond them.
Ramp = tuple[tuple[float, ...], tuple[float, ...]]


@dataclass(frozen=True)
class ClusteringConfig:
    """Sets how returns are grouped into columns. It is used in `lidar/columns.py`."""

    max_range_m: float = 20.0
    """Further returns are ignored. A person is only two beams wide there."""
    upper_body_m: tuple[float, float] = (0.99, 1.95)
    """Returns between these heights are clustered. That is above tables and chairs, and below door frames."""
    near_band_m: float = 0.4
    """Near a low lidar, whose view ends below that, the returns this far under its upper edge are used."""
    cell_m: float = 0.06
    """Returns are merged into cells of this size before they are linked, which saves time."""
    link_m: float = 0.2
    """Cells within this distance belong to one cluster. With more, a person joins the wall beside them."""
    link_rad: float = 0.022
    """Far cells are also linked within this angle, which is one and a half steps of a coarse lidar."""
    max_person_m: float = 0.8
    """A longer cluster is split at its highest points, because it may be several people."""
    max_group_m: float = 2.5
    """A cluster that is longer than this is a wall, a hedge or a vehicle."""
    head_spacing_m: float = 0.42
    """Two people's heads are at least this far apart."""
    shoulders_m: float = 0.52
    """One person's highest returns are at most this far apart."""
    column_radius_m: float = 0.4
    """Returns above and below a cluster belong to its column if they are this near to its middle."""
    surroundings_m: float = 0.75
    """Any other return within this distance of its middle belongs to its surroundings."""
    min_returns: int = 3
    """A cluster with fewer returns is noise."""
    max_columns: int = 80
    """Only this many of the nearest clusters are examined, which bounds the time."""


@dataclass(frozen=True)
class ShapeConfig:
    """Sets the log-odds that a column is a person, as a sum of ramps. It is used in `lidar/shape.py`."""

    base_log_odds: float = 0.5
    """A column of the right size has these log-odds before its shape counts."""
    width: Ramp = ((0.1, 0.24, 0.7, 0.95), (-6, 0, 0, -6))
    """This scores the upper body's width in metres. It is 0.25 from the side, and 0.6 with both arms."""
    depth: Ramp = ((0.5, 0.8), (0, -5))
    """This scores how many metres it reaches along the line of sight. A wall seen at a slant reaches far."""
    height: Ramp = ((1.0, 1.25, 1.55, 1.95, 2.2), (-6, -2, 0, 0, -7))
    """This scores the height of its top in metres. Posts, pillars, trees and door frames go on upwards."""
    head: Ramp = ((0.6, 0.9), (2, -2.5))
    """This scores the width of its top layer as a fraction of the body's. A cabinet is wide to the top."""
    head_gap: Ramp = ((0.25, 0.5), (1, 0))
    """That score is multiplied by this, given the metres between the lidar's rings, which may miss a head."""
    unseen_top_log_odds: float = -1.0
    """This replaces the head's score if the column leaves the lidar's view at the top."""
    upright_tolerance_m: float = 0.04
    """Returns of one beam are on a vertical line if they are this near to their mean, as noise is."""
    relief: Ramp = ((0.1, 0.35), (-3, 1.5))
    """This scores the fraction of the outline that departs from vertical lines. For a pillar or a piece of
    wall it is 0, and a person has legs, arms and a neck."""
    roughness: Ramp = ((0.02, 0.06), (0, -5))
    """This scores the median step in range from one ring to the next on the upper body, in metres. A chest
    is smooth and upright, and leaves are not."""
    lean: float = 0.15
    """That step is first reduced by this fraction of the distance between the rings, as a body may lean."""
    thickness: Ramp = ((0.018, 0.032), (-2.5, 0))
    """This scores the standard deviation, in metres, of the upper body's returns from a vertical plane. A
    board or a door has only the lidar's noise."""
    seen_height: Ramp = ((0.3, 0.8), (-2.5, 0))
    """This scores the metres from its lowest return to its top. A tip shows little."""
    legs_m: float = 0.7
    """The returns below this height are the legs."""
    no_legs_log_odds: float = -5.0
    """This is added if the lidar sees the place of the legs, and there are none, as under a branch."""
    thin_legs: Ramp = ((0.05, 0.12), (-3, 0))
    """This scores the width of the legs in metres, if nothing hides them. A sign stands on a thin post."""
    hidden_side_log_odds: float = -1.0
    """This is added for each side at which something nearer hides the column, which may thus be wider."""
    split_log_odds: float = -1.0
    """This is added for a part of a larger cluster, which is more often furniture than a group of people."""
    narrow_view: Ramp = ((0.7, 1.3), (-1.5, -8))
    """Close to a lidar, only a slice of a person is in view. Given that slice's height in metres, these are
    the least log-odds for its shape. They keep a person's track, and are too low to start one."""
    hips_m: float = 1.0
    min_leg_m: float = 0.08
    """Where the lidar sees no higher than `hips_m`, a column that is this wide is wide enough."""
    few_returns: Ramp = ((3, 12, 30), (-4, -1.5, 0))
    """This scores the number of returns, because a few fit any shape."""


@dataclass(frozen=True)
class ColumnDetectorConfig:
    """Gathers the tuning values of `lidar/column_detector.py`."""

    clustering: ClusteringConfig = field(default_factory=ClusteringConfig)
    shape: ShapeConfig = field(default_factory=ShapeConfig)
    surroundings: Ramp = ((0.1, 0.8), (0, -4))
    """This scores the number of returns around a column, as a fraction of its own. The tip of a bush and a
    piece of a wall have many. Somebody who stands against furniture has too, and needs a clear shape."""
    companion_log_odds: float = 0.0
    """A column whose shape has higher log-odds than this does not count as another's surroundings."""
    novelty_log_odds: float = 2.0
    """A column that has just come into free space gains this many log-odds."""
    min_log_odds: float = -4.0
    """A less likely column is not given to the tracker."""
    body_radius_m: float = 0.08
    """The middle of a person lies this far behind the mean of the returns on their near side."""
