"""Turns the detections of any sensor into tracks. Start reading at `multi_sensor_tracker.py`."""
