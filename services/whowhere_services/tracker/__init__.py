"""Implements the tracker service, which finds people in laser scans and follows them over time.

A reading goes from `service.py` (gRPC) through `session.py` (one stream) to `pipeline.py`. There a
`RangeDetector` from `laser/` finds the people in a scan, and `filtering/` turns detections into tracks.
`config/` has the tuning values, and `baselines/` has the paper's tracker.
"""
