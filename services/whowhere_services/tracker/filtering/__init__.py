"""Turns the detections of any sensor into tracks."""
