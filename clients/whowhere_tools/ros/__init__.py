"""Reads ROS bags and live ROS 2 robots, and writes results as ROS messages. No ROS install is needed.

A ROS message becomes a reading in three steps:

1. Its bytes arrive. `bag.formats.bag_reader.BagReader` reads them from a bag's files, or `dds.node.Node`
   receives them from a live robot.
2. `convert.codecs.decoded` decodes them, and the result travels on as a `RosMessage`.
3. `convert.translator.Translator` turns that into the SDK's `Scan`, `Frame`, `Pose` or `Calibration`.

`bag.recording.BagRecording` runs these steps for a bag, and `dds.listener.Listener` for a live robot. Start
at the `readings` method of either. In the other direction, `output_messages` turns results into ROS messages.

`whowhere_tools.sources` builds on this package, so nothing here imports it.
"""
