"""Turns results into text, pictures, videos and files."""
