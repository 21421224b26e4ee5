"""Sizes past which input is refused. All lie well above real use."""

import unicodedata

from whowhere.errors import InvalidInputError, LimitError

MESSAGE_BYTES = 32 * 2**20
IMAGE_PIXELS = 32_000_000
CALL_PIXELS = 128_000_000
CALL_IMAGES = 1000
BACKGROUND_FRAMES = 50
BATCH_READINGS = 256
BEAMS = 20_000
LASERS = 8
TRACKS = 500
ROBOTS = 200
NAME_CHARACTERS = 200


def at_most(limit: int, count: int, what: str) -> None:
    if count > limit:
        raise LimitError(f"{count} {what} is past the limit of {limit}")


def checked_name(text: str, what: str) -> str:
    """A name in the form that is stored and compared."""
    at_most(NAME_CHARACTERS, len(text), f"characters in {what}")
    name = unicodedata.normalize("NFC", text).strip()
    if not name:
        raise InvalidInputError(f"{what} is empty")
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in name):
        raise InvalidInputError(f"{what} holds a control character, or is not Unicode")
    return name
