"""The detector service, which finds people in colour, depth and thermal images."""
