"""Examines sensors and services for `whowhere doctor`, and says how to fix what is wrong."""
