"""Talks to a live ROS 2 robot over DDS, through Eclipse Cyclone.

`listener.Listener` discovers the robot's topics, and turns their messages into readings with `ros.convert`.
`node.Node` subscribes and publishes, `configuration` follows ROS's settings of the network, and `idl`
describes ROS's message types to Cyclone.
"""
