"""Makes names and paths safe to print. It imports nothing heavy, since the entry point uses it."""

import unicodedata

# Persian, the Indic scripts and emoji need these two joiners, and neither can harm a terminal.
_JOINERS = "\u200c\u200d"


def printable(text: str) -> str:
    """Write each control character as its escape, so that it cannot move the cursor or fake a line."""
    return "".join(ascii(character)[1:-1] if _is_control(character) else character for character in text)


def _is_control(character: str) -> bool:
    return unicodedata.category(character) in ("Cc", "Cf", "Zl", "Zp") and character not in _JOINERS
