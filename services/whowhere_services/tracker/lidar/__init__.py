"""Finds people in the layers of a 3D lidar's scan. Start at `column_detector.py`."""
