"""Holds the tuning values of the paper's tracker. The package's docstring says what "Hand-set" means."""

from dataclasses import dataclass

from whowhere_services.tracker.config.filtering import GATE_99_9


@dataclass(frozen=True)
class CielniakConfig:
    """Sets the tracker in `baselines/cielniak.py`. Cielniak and Duckett's paper gives no values."""

    position_std_m: float = 0.1
    """This is the standard deviation of a detection, in metres. More gives smoother tracks. Hand-set."""
    initial_speed_std_mps: float = 1.0
    """This is the standard deviation of a new track's unknown velocity, in metres a second. Hand-set."""
    process_noise: float = 0.5
    """This is the spectral density of a person's random acceleration, in m²/s³. Hand-set."""
    gate: float = GATE_99_9
    """Pairs beyond this squared Mahalanobis distance are ruled out. It was chosen to pass 99.9 % of true
    pairs."""
    max_gate_m: float = 1.0
    """The gate's radius never grows past this many metres. It was set on the laser data's train split."""
    min_separation_m: float = 0.5
    """No track starts within this many metres of another, where it would be the other leg. Hand-set."""
    hits_to_confirm: int = 3
    """A track is reported once it has been found in this many readings in a row. Hand-set."""
    max_coast_s: float = 1.0
    """A track is deleted when it has not been found for this many seconds. Hand-set."""
