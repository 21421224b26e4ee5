"""Reduces a 3D lidar's clouds on the robot, to scans that are small enough to send.

`fields.py` reads a ROS `PointCloud2`, `floor.py` finds the floor, and `reducer.py` makes the scan.
"""

from whowhere.clouds.reducer import CloudReducer

__all__ = ["CloudReducer"]
