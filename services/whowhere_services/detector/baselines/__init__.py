"""The papers' detectors, for comparison with the default."""
