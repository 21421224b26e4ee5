"""The gateway service, which turns a robot's readings into people. Start reading at `session.py`."""
