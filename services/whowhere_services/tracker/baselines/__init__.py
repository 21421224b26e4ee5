"""The papers' tracker, for comparison with the default."""
