"""Trains the detector's network. `train.py` is the entry point. No service imports this package."""
