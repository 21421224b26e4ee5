"""Reads the messages in a bag's files: ROS 1, MCAP and SQLite. Start at `bag_reader.BagReader`.

| module | job |
| --- | --- |
| `bag_reader` | opens the files, merges their chunks by time, decodes messages and reports damage |
| `folders` | finds the files that make up a bag |
| `bag_file` | the interface that each format implements |
| `record_file` | what ROS 1 and MCAP share: chunks, decompression and reading without an index |
| `ros1_file`, `mcap_file`, `sqlite_file` | one format each |

Sound and damaged files take the same path, because damage often shows only in the middle of a read. The
docstring of each format's module says why the message readers of `rosbags` and `mcap` are not used.
"""
