"""Finds each camera's mount and clock offset from people whom the laser and the camera both see.

| module | job |
| --- | --- |
| `calibrate` | runs `whowhere calibrate`; start here |
| `collector` | gathers the laser's people and the cameras' boxes from readings; `doctor` uses it too |
| `services` | starts the tracker and the detector for it |
| `laser_paths`, `camera_boxes` | hold these two as arrays |
| `initial_guess` | finds rough mounts, with no help from the given one |
| `measurement_model` | says how well a mount explains the boxes |
| `floor_plane`, `surfaces` | find the floor, and what the laser sees too, in depth images |
| `solver` | refines the guesses by robust least squares, and gives each value's uncertainty |
| `outcome`, `rig_output`, `tf_command`, `picture` | judge which values are settled, and show them |
| `config` | holds the tuning values |
"""
