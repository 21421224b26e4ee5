"""Reads and writes ROS bags.

`recording.BagRecording` turns a bag into readings. It gets the bag's messages from `formats`, and hands them
to `ros.convert`. `writer.ResultBag` writes results as a bag.
"""
