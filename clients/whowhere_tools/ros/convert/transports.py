"""Relates the topics on which image_transport offers one camera's images, raw and compressed."""

import re

# These are image_transport's plugins. Each publishes on a topic of its own name, below the raw topic.
_PLUGIN_PATTERN = "/(compressed|compressedDepth|zstd|theora|ffmpeg|foxglove|h264|h265)$"


def raw_topic(name: str) -> str:
    """Return the raw topic of an image topic, such as "/cam/image_raw" for "/cam/image_raw/zstd"."""
    return re.sub(_PLUGIN_PATTERN, "", name)
