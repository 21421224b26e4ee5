"""Simulates a robot among furniture and people, with ground truth. A seed decides everything."""
