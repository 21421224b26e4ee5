"""Data for training and scoring the detector."""
