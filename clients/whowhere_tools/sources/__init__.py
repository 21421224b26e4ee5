"""Opens the inputs that a user names: recordings, cameras, image files and rig files.

| module | job |
| --- | --- |
| `recording` | opens a bag or a video file as a `Recording`, which yields readings; start here |
| `video`, `webcam` | read a video file, and a live camera |
| `playback` | orders and places a recording's readings as the gateway would, without any service |
| `rig_file`, `rig_syntax`, `calibration_files` | read a rig file, and the calibration files that it names |
| `image_files`, `image_pairing`, `pictures` | find and read the image files in folders |

For a bag, `recording.open_recording` returns a `whowhere_tools.ros.bag.recording.BagRecording`. The docstring
of `whowhere_tools.ros` follows a message from there to a reading. This package imports `ros`, and never the
other way round.
"""
