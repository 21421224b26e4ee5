"""Holds every value with which the tracker can be tuned, as frozen dataclasses.

Each field gives its unit, its effect and how it was chosen. The defaults as a whole were tried on simulated
scenes and on the recordings that training leaves out. "Hand-set" marks a hand-set default: nothing records
how that particular value was chosen. Values that test data informed say so: see `ExistenceConfig`.

Values that the trained network depends on, such as the layout of its input, are not here. They are constants
in `laser/`, because changing one means training the network again.

    config = TrackerConfig(filter=FilterConfig(lifecycle=LifecycleConfig(max_coast_s=4.0)))
"""

from dataclasses import dataclass, field

from whowhere_services.tracker.config.baseline import CielniakConfig
from whowhere_services.tracker.config.camera import ImageTrackerConfig
from whowhere_services.tracker.config.filtering import FilterConfig
from whowhere_services.tracker.config.laser import LegDetectorConfig, LocalMinimaConfig
from whowhere_services.tracker.config.lidar import ColumnDetectorConfig


@dataclass(frozen=True)
class TrackerConfig:
    """Gathers the tuning values of all parts of the tracker."""

    filter: FilterConfig = field(default_factory=FilterConfig)
    leg_detector: LegDetectorConfig = field(default_factory=LegDetectorConfig)
    column_detector: ColumnDetectorConfig = field(default_factory=ColumnDetectorConfig)
    local_minima: LocalMinimaConfig = field(default_factory=LocalMinimaConfig)
    image_tracker: ImageTrackerConfig = field(default_factory=ImageTrackerConfig)
    cielniak: CielniakConfig = field(default_factory=CielniakConfig)
    map_margin_m: float = 0.1
    """A return this near to an occupied cell counts as part of it, as localisation is not exact. Hand-set."""


DEFAULT_CONFIG = TrackerConfig()
