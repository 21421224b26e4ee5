"""Reads and writes ROS bags."""
