"""Talks to a live ROS 2 robot over DDS."""
