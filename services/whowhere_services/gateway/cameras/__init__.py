"""What the gateway does with the frames of a robot's cameras. Start at `robot_cameras.py`."""
