"""Finds people by a part of their name, whatever the accents, the case and the order of the words."""

import threading
import time
import unicodedata
from collections.abc import Callable, Iterable

from whowhere.results.gallery import Profile

# The gallery is listed again after this time, so that typing a name does not list it for each letter.
_FRESH_S = 3.0
# Unicode does not split these letters into a plain letter and an accent. Apostrophes are typed in many ways.
_PLAIN_LETTERS = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ħ": "h", "\u0131": "i", "æ": "ae", "œ": "oe", "þ": "th"}
    | dict.fromkeys("'\u2019\u02bc", "")
    | dict.fromkeys("-_,.", " ")
)


def folded(text: str) -> str:
    """Return a text in lower case, without accents and punctuation."""
    letters = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold())
    return "".join(each for each in letters if not unicodedata.combining(each)).translate(_PLAIN_LETTERS)


class NameSearch:
    """Searches a recent list of the gallery. It may be used from several threads."""

    def __init__(self, list_people: Callable[[], Iterable[Profile]]) -> None:
        self._list_people, self._lock = list_people, threading.Lock()
        self._people: list[tuple[str, Profile]] = []
        self._fresh_until_s = 0.0

    def find(self, search: str) -> list[Profile]:
        """Return those whose name holds every word of `search`, in alphabetical order."""
        words = folded(search).split()
        with self._lock:
            if time.monotonic() > self._fresh_until_s:
                self._people = sorted(
                    ((folded(each.name), each) for each in self._list_people()), key=lambda pair: pair[0]
                )
                self._fresh_until_s = time.monotonic() + _FRESH_S
            return [person for name, person in self._people if all(word in name for word in words)]

    def invalidate(self) -> None:
        """Drop the list, because the gallery has changed."""
        with self._lock:
            self._people, self._fresh_until_s = [], 0.0
