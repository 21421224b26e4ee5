"""Who is behind the call in progress, for the audit record."""

from contextvars import ContextVar

import structlog

from whowhere_services.runtime.rights import LOCAL, Right

CALLER = ContextVar("caller", default=LOCAL)

_log = structlog.get_logger()


def caller_name(relayed_for: str = "") -> str:
    """The name in the caller's credentials, or "local". It holds in `asyncio.to_thread` too.

    Only a service is believed when it says that it calls for somebody else.
    """
    caller = CALLER.get()
    return relayed_for if relayed_for and Right.SERVICE in caller.rights else caller.name


def log(method: str, status: str) -> None:
    """Also of refused calls, which reach no gallery. It never says whom the call was about."""
    _log.info("audit", method=method, caller=caller_name(), status=status)
