"""Sets the limits past which input is refused, and checks names. Every limit is well above real use."""

import re
import unicodedata

from whowhere.errors import InvalidInputError, LimitError

MESSAGE_BYTES = 32 * 2**20
"""This limits the size of one gRPC message."""
IMAGE_PIXELS = 32_000_000
"""This limits the width times the height of one image."""
IMAGE_BYTES = 4 * IMAGE_PIXELS
"""This limits the size of one decoded pixel array."""
CALL_PIXELS = 128_000_000
"""This limits the pixels of all crops, or all background frames, in one call."""
CALL_IMAGES = 1000
"""This limits the number of crops in one call."""
BACKGROUND_FRAMES = 50
"""This limits the number of background frames in one call to the detector."""
BATCH_READINGS = 256
"""This limits the number of readings in one batch."""
BEAMS = 20_000
"""This limits the number of beams in one scan."""
CLOUD_POINTS = 4_000_000
"""This limits the number of points in one cloud of a 3D lidar."""
LAYER_RANGES = 40_000
"""This limits the number of layers times the number of beams in one reduced cloud."""
LASERS = 8
"""This limits the number of lasers on one robot."""
CAMERAS = 6
"""This limits the number of cameras on one robot. Each has at most a colour, a depth and a thermal sensor."""
TRACKS = 500
"""This limits the tracks of one robot, and the observations or boxes in one request."""
ROBOTS = 200
"""This limits the number of live robots and replays on one gateway."""
NAME_CHARACTERS = 200
"""This limits the length of the name of a person, robot, sensor or frame."""
DECLARED_FAULTS = 8
"""This limits the number of faults that one reading declares."""
FAULT_CHARACTERS = 500
"""The text of a declared fault is cut to this length."""

# Normal form C can make a text three times as long, so a stored name may have this many characters. A longer
# text is refused before it is normalised.
_MAX_RAW_CHARACTERS = 3 * NAME_CHARACTERS
_ASCII_NAME = re.compile(f"[!-~]{{1,{NAME_CHARACTERS}}}")
# These characters are invisible, although Unicode does not class them as format characters.
_BLANKS = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u2800\u3164\uffa0]")
# Joiners and variation selectors change the look of Arabic, Indic and CJK text and of emoji. They are kept
# after such a character, and are invisible after any other.
_JOINER_OR_SELECTOR = re.compile("[\u180b-\u180f\u200c\u200d\ufe00-\ufe0f\U000e0100-\U000e01ef]")
_SHAPED_SCRIPTS = re.compile("[\u0590-\u1cff\u2190-\ud7ff\uf900-\U0003ffff]")
# This matches all white space except the ideographic space, which is wider and is usual in Japanese names.
_SPACES = re.compile(r"[^\S\u3000]+")


def at_most(limit: int, count: int, what: str) -> None:
    """Raise `LimitError` if `count` is over `limit`. `what` says what was counted, such as "beams"."""
    if count > limit:
        raise LimitError(f"{count} {what} is past the limit of {limit}")


def checked_name(text: str, what: str) -> str:
    """Return a name in the form that is stored and compared, or raise `InvalidInputError`.

    The name is put in Unicode normal form C (NFC), invisible characters are removed, and white space is
    collapsed. Names that differ only in these ways thus become equal. `what` names it in an error.
    """
    # This shortcut saves time: every reading holds a name, and nearly all are plain ASCII, like "/scan".
    if _ASCII_NAME.fullmatch(text):
        return text
    name = unicodedata.normalize("NFC", _without_invisible_characters(exact_name(text, what)))
    name = _SPACES.sub(" ", name).strip()
    if not name:
        raise InvalidInputError(f"{what} has no visible character")
    at_most(NAME_CHARACTERS, len(name), f"characters in {what}")
    return name


def exact_name(text: str, what: str) -> str:
    """Return a name in NFC, but with its invisible characters.

    This form is for looking a person up, because a gallery may hold a name that has such characters.
    """
    if len(text) > _MAX_RAW_CHARACTERS:
        at_most(NAME_CHARACTERS, len(text), f"characters in {what}")
    name = unicodedata.normalize("NFC", text).strip()
    if not name:
        raise InvalidInputError(f"{what} is empty")
    if not name.isprintable() and any(unicodedata.category(each) in ("Cc", "Cs") for each in name):
        raise InvalidInputError(f"{what} holds a control character, or is not Unicode")
    return name


def _without_invisible_characters(name: str) -> str:
    kept = ""
    for character in _BLANKS.sub("", name):
        if _JOINER_OR_SELECTOR.match(character):
            is_visible = bool(_SHAPED_SCRIPTS.match(kept[-1:])) and kept[-1] != character
        else:
            is_visible = unicodedata.category(character) != "Cf"
        if is_visible:
            kept += character
    return kept
