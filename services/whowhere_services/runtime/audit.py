"""Keeps track of who made the call in progress, for the audit record."""

from contextvars import ContextVar

import structlog

from whowhere_services.runtime.rights import LOCAL, Right

CALLER = ContextVar("caller", default=LOCAL)
"""This holds the caller of the call in progress. The interceptor sets it."""

_log = structlog.get_logger()


def caller_name(relayed_for: str = "") -> str:
    """Return the name in the caller's credentials, or "local". This works in `asyncio.to_thread` too.

    `relayed_for` is the name for which the caller claims to act. It is believed only if the caller is a
    service.
    """
    caller = CALLER.get()
    return relayed_for if relayed_for and Right.SERVICE in caller.rights else caller.name


def log(method: str, status: str) -> None:
    """Log who called a method, and with what status.

    This includes refused calls, which leave no record in the gallery. It never says whom the call was about.
    """
    _log.info("audit", method=method, caller=caller_name(), status=status)
