"""Sizes past which input is refused. All lie well above real use."""

import re
import unicodedata

from whowhere.errors import InvalidInputError, LimitError

MESSAGE_BYTES = 32 * 2**20
IMAGE_PIXELS = 32_000_000
IMAGE_BYTES = 4 * IMAGE_PIXELS
CALL_PIXELS = 128_000_000
CALL_IMAGES = 1000
BACKGROUND_FRAMES = 50
BATCH_READINGS = 256
BEAMS = 20_000
LASERS = 8
TRACKS = 500
ROBOTS = 200
NAME_CHARACTERS = 200
DECLARED_FAULTS = 8
FAULT_CHARACTERS = 500

# Unicode's normal form C makes a text at most three times as long.
_LONGEST_TEXT = 3 * NAME_CHARACTERS
_PLAIN_NAME = re.compile(f"[!-~]{{1,{NAME_CHARACTERS}}}")
# These show nothing, although Unicode does not class them as format characters.
_BLANKS = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u2800\u3164\uffa0]")
# Joiners and variation selectors change the look of Arabic, Indic and CJK text and of emoji, and of no other.
_SHAPER = re.compile("[\u180b-\u180f\u200c\u200d\ufe00-\ufe0f\U000e0100-\U000e01ef]")
_SHAPED = re.compile("[\u0590-\u1cff\u2190-\ud7ff\uf900-\U0003ffff]")
# All white space but the ideographic space, which is visibly wider and usual in Japanese names.
_SPACES = re.compile(r"[^\S\u3000]+")


def at_most(limit: int, count: int, what: str) -> None:
    if count > limit:
        raise LimitError(f"{count} {what} is past the limit of {limit}")


def checked_name(text: str, what: str) -> str:
    """Return a name in the form that is stored and compared. Names that look the same get the same form."""
    # Every reading holds a name, and nearly all are like "/scan".
    if _PLAIN_NAME.fullmatch(text):
        return text
    name = unicodedata.normalize("NFC", _without_invisible_characters(exact_name(text, what)))
    name = _SPACES.sub(" ", name).strip()
    if not name:
        raise InvalidInputError(f"{what} has no visible character")
    at_most(NAME_CHARACTERS, len(name), f"characters in {what}")
    return name


def exact_name(text: str, what: str) -> str:
    """Return a name with its invisible characters, as a gallery may hold it, in order to look it up."""
    if len(text) > _LONGEST_TEXT:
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
        if _SHAPER.match(character):
            is_visible = bool(_SHAPED.match(kept[-1:])) and kept[-1] != character
        else:
            is_visible = unicodedata.category(character) != "Cf"
        if is_visible:
            kept += character
    return kept
