"""Picks a few items that stand for a whole sequence."""

from collections.abc import Sequence
from typing import TypeVar

Item = TypeVar("Item")


def even_sample(items: Sequence[Item], most: int) -> list[Item]:
    """Return at most this many of the items, evenly spaced and in their order."""
    count = min(len(items), most)
    return [items[index * len(items) // count] for index in range(count)]
