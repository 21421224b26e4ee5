"""The tracker service, which finds people in laser scans and follows them over time."""
