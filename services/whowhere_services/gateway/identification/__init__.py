"""Decides who each track is: an enrolled person, a stranger, or undecided. It also gives labels."""
