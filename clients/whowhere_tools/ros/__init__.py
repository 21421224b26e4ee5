"""ROS 2 with no ROS installed: a live robot over DDS, and results as ROS messages."""
