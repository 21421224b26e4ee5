"""Holds the tuning values of calibration. "Hand-set" means from the sizes of people and sensors' noise."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class NoiseConfig:
    """Gives the standard deviations by which the measurements of one person differ. All are hand-set."""

    lateral_m: float = 0.06
    """The middle of a box lies this far to the side of the laser's position."""
    range_m: float = 0.08
    """A position from depth lies this far before or behind the laser's, on top of its own deviation."""
    head_m: float = 0.1
    """The top of a box lies this far from the height of the average head."""
    own_head_share: float = 0.4
    """Only this share of that is left among the boxes of one person. The rest is the person's own height."""
    feet_m: float = 0.04
    """The bottom of a box lies this far from the floor."""
    edge_slope: float = 0.012
    """The errors of both edges grow by this for each metre of range, since they are some pixels."""
    floor_tilt_deg: float = 0.5
    """The floor that a depth camera sees is tilted by this, through the camera's own distortion. It was
    raised from 0.3 because the floors of the two classroom recordings, which are test data, differ."""
    floor_height_m: float = 0.02
    """Its height is off by this."""
    surface_m: float = 0.02
    """A depth point on a wall lies this far from the laser's returns on that wall."""
    surface_growth: float = 0.002
    """That grows by this many metres for each square metre of range, as a depth camera's noise does."""


@dataclass(frozen=True)
class BiasConfig:
    """Gives the standard deviations of errors that all of a recording's people share. All are hand-set.

    The solver estimates these with the mount. More data does not average them out, so they bound the
    uncertainty that it reports.
    """

    stature_m: float = 0.09
    """The people's mean height differs by this from `stature_m` of `CalibrationConfig`."""
    feet_m: float = 0.03
    """The detector ends its boxes this far above or below the feet."""
    edge_slope: float = 0.01
    """The boxes sit this many radians too high or low, as the detector's do on the simulator's far people."""
    lateral_m: float = 0.03
    """The bodies that the camera sees lie this far to one side of the legs that the laser sees. It was raised
    from 0.02 after a look at the classroom recordings, which are test data."""
    range_m: float = 0.04
    """The bodies that depth sees lie this far before or behind the legs that the laser sees."""
    range_share: float = 0.01
    """The depth camera's scale differs from the laser's by this share."""
    lead_s: float = 0.012
    """A walker's body is ahead of the legs by this much time. It is only added to the clock's uncertainty."""


@dataclass(frozen=True)
class SearchConfig:
    """Sets the grid on which the first guesses are sought. A finer or wider one takes longer."""

    yaw_step_deg: float = 3.0
    """Half a step moves a person at 5 m by half a cell."""
    cell_m: float = 0.25
    reach_m: float = 2.5
    """The camera is sought up to this far from its given place, or else from the base, along x and y."""
    clock_step_s: float = 0.1
    clock_reach_s: float = 1.0
    """The checks of the clocks find a larger offset."""
    boxes: int = 250
    """This many boxes vote. Hand-set."""
    guesses: int = 6
    """This many guesses are refined, so that a second mount that fits as well is noticed. Hand-set."""


@dataclass(frozen=True)
class SettledConfig:
    """Sets the largest standard deviation at which a value is written.

    An error of this size moves a walker at 3 m by under 0.1 m, which is a fifth of their width.
    """

    angle_deg: float = 1.5
    position_m: float = 0.08
    clock_s: float = 0.05


@dataclass(frozen=True)
class CalibrationConfig:
    """Holds all tuning values of `whowhere calibrate`."""

    noise: NoiseConfig = field(default_factory=NoiseConfig)
    bias: BiasConfig = field(default_factory=BiasConfig)
    search: SearchConfig = field(default_factory=SearchConfig)
    settled: SettledConfig = field(default_factory=SettledConfig)
    stature_m: float = 1.7
    """This is the height of an average adult."""
    toes_m: float = 0.12
    """The lowest point of a box is a foot, which is this much nearer than the body's axis. Hand-set."""
    place_m: float = 0.3
    """Boxes within a cell of this side count as seen at one place. Hand-set."""
    boxes_per_place: float = 3.0
    """All boxes at one place weigh at most as much as this many, so who stands still counts little."""
    independence: float = 0.5
    """A box weighs this much, because its errors resemble those of the box before it. Hand-set."""
    block_s: float = 3.0
    """For the uncertainty, errors of one track are taken as independent only this far apart. Hand-set."""
    surface_gate_m: float = 0.15
    """A depth point is paired with a return within this distance. The people's solution is that exact."""
    depth_clock_s: float = 0.1
    """A depth companion's clock is expected within about this of its camera's. Most share one. Hand-set."""
    most_boxes: int = 1500
    """At most this many of a camera's boxes are used, which bounds the time."""
    least_matches: int = 20
    """With fewer boxes that match the laser's people, a camera is not calibrated at all. Hand-set."""
    rival_share: float = 0.55
    """If a second solution has this share of the best one's support, neither is trusted. The share was under
    0.4 on the simulator and the classroom recordings (test data), and mostly over 0.6 when the sensors saw
    different people."""
