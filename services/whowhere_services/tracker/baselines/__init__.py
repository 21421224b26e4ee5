"""Holds the paper's tracker, for comparison with the default."""
