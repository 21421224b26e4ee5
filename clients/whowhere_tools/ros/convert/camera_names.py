"""Finds the words in an image topic's name that say which camera it is from."""

import re

# These words say what kind of image a topic holds, in the names that common drivers give.
_KIND_WORDS = re.compile(
    "cam|camera|image|img|raw|rect|rectified|compressed|compresseddepth|color|colour|rgb|mono"
    "|depth|aligned|to|registered|stereo|thermal|temperature|lwir"
)


def camera_name(topic: str) -> tuple[str, ...]:
    """Return a key that is equal for the topics of one camera.

    For example, /front/color/image_raw, /front_depth/image and /thermal/front/image all give ("front",).
    If no word is left, as with /camera/color/image_raw, the key is the topmost namespace.
    """
    words = re.findall("[a-z]+|[0-9]+", topic.lower())
    return tuple(word for word in words if not _KIND_WORDS.fullmatch(word)) or tuple(words[:1])
