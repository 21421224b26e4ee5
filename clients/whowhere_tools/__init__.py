"""The tools behind the `whowhere` command: recordings, ROS, the simulator, outputs and the web page."""
