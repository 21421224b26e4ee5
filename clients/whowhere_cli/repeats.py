"""Refuses an option that is given twice. The parser would keep the last value without a word."""

from collections import Counter
from typing import Any


def refuse_repeated_options(command: Any) -> None:
    """Add the check to a command, and to each command below it."""
    parse_args = command.parse_args

    def checked(context: Any, args: list[str]) -> Any:
        _, _, given = command.make_parser(context).parse_args(args=list(args))
        for option, count in Counter(given).items():
            if count > 1 and not (option.multiple or option.is_flag):
                from whowhere.errors import InvalidInputError

                raise InvalidInputError(f"{option.opts[0]} takes one value, but is given {count} times")
        return parse_args(context, args)

    command.parse_args = checked
    for each in getattr(command, "commands", {}).values():
        refuse_repeated_options(each)
