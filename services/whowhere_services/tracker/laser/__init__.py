"""Finds people in a 2D laser scan."""
