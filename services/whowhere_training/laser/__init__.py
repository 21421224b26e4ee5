"""Fits the laser detector. The service imports none of this."""
