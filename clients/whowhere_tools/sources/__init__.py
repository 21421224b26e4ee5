"""Where readings and pictures come from: recordings, webcams, folders and rig files."""
