"""Scores the tracker, the detector and person re-identification against the truth."""
