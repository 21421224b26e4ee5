"""The base class of the enums that travel in messages.

`docs/reference/api.md` gives the rule for new values.
"""

from __future__ import annotations

import enum

_UNRECOGNIZED = "UNRECOGNIZED"
# One object is kept for each enum and number, because members are compared by identity.
_PLACEHOLDERS: dict[tuple[type[OpenEnum], int], OpenEnum] = {}


class OpenEnum(enum.Enum):
    """An enum to which a newer service may add values, like an open enum of protobuf.

    A number that this release does not know gives a placeholder, whose `name` is "UNRECOGNIZED" and whose
    `value` is that number. A placeholder equals no member, and iterating over the enum does not yield it.
    Calling the enum therefore does not validate a number. A service must compare it with the members.
    """

    @property
    def is_recognized(self) -> bool:
        """This is False for a value that this release does not know."""
        return self.name != _UNRECOGNIZED

    @classmethod
    def _missing_(cls, value: object) -> OpenEnum | None:
        if not isinstance(value, int):
            return None
        placeholder = object.__new__(cls)
        placeholder._name_, placeholder._value_ = _UNRECOGNIZED, value
        return _PLACEHOLDERS.setdefault((cls, value), placeholder)
