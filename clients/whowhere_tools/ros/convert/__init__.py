"""Converts ROS messages into readings, for bags and for live robots alike."""
