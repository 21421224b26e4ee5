"""Examines sensors and services, and says how to mend what is wrong."""
