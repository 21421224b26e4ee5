"""Converts ROS messages into readings, for bags and live robots alike. Start at `translator.Translator`.

Before the first reading, the first message of each topic is used to decide what is what:

| module | job |
| --- | --- |
| `robots` | leaves out the topics of other robots |
| `topics` | chooses the topic of each sensor |
| `camera_names` | tells from their names which image topics belong to one camera |
| `sensor_config` | holds what the user's rig file adds or overrides |

Each message then passes through these:

| module | job |
| --- | --- |
| `codecs` | decodes its bytes |
| `shared_topics` | finds its sensor, where several sensors publish on one topic |
| `clocks` | puts its stamp on the primary sensor's clock |
| `messages`, `encodings`, `camera_info` | convert scans, images and intrinsics |
| `lidars` | reduces the clouds of 3D lidars to scans |
| `mounts`, `tf`, `tf_edges` | turn tf and odometry into the sensors' mounts and the robot's poses |
| `realsense` | handles the conventions of RealSense's own recorder |

The primary sensor is the first laser or, with no laser, the first camera.
"""
