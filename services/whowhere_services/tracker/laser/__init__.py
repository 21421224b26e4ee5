"""Finds people in a 2D laser scan. The default is `leg_detector.py`, and the paper's is `local_minima.py`."""
