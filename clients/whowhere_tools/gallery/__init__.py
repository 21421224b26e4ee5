"""Enrols people, and reads and writes the files that describe them."""
