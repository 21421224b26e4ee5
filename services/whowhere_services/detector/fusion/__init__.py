"""Combines the cameras' detections into one answer."""
