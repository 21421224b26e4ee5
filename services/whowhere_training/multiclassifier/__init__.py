"""Trains the multiclassifier. `train.py` is the entry point. No service imports this package."""
