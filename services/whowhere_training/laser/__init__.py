"""Trains the laser detector. Start reading at `train.py`. No service imports this package.

Positions are x + iy in metres, and headings are unit vectors in the same form. The rooms and walkers here are
separate from the simulator's on purpose, so that the tests' scenes are new to the trained network.
"""
