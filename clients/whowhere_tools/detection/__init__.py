"""Finds the people in image files, with the detector service."""
