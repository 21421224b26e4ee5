"""Defines the SDK's exceptions, and the gRPC status that carries each of them."""

import re
from typing import NamedTuple

import grpc


class FailedCall(NamedTuple):
    """Holds the parts of a failed call, so that a program need not take an error's text apart."""

    service: str
    """This says who was called, such as "the identity service at 127.0.0.1:7474"."""
    status: grpc.StatusCode
    details: str
    """This is the status's text. It comes from the service, or from gRPC if the service was not reached."""


class WhowhereError(Exception):
    """This is the base class of every whowhere error. Its text is one line that names the cause."""

    status = grpc.StatusCode.INTERNAL
    call: FailedCall | None = None
    """This is the call to a service that failed. It is None if the error arose in this process."""


class InvalidInputError(WhowhereError):
    """The input is wrong, and sending it again will not help."""

    status = grpc.StatusCode.INVALID_ARGUMENT


class LimitError(InvalidInputError):
    """The input is past a limit, or the service has more calls than it can take."""

    status = grpc.StatusCode.RESOURCE_EXHAUSTED


class NotFoundError(InvalidInputError):
    """The gallery holds nobody of that name, or the track or its stream has ended."""

    status = grpc.StatusCode.NOT_FOUND


class UnavailableError(WhowhereError):
    """A service or its database cannot be reached just now."""

    status = grpc.StatusCode.UNAVAILABLE


class ReplacedError(WhowhereError):
    """A newer live stream of the same robot has replaced this one."""

    status = grpc.StatusCode.ABORTED


class RefusedError(WhowhereError):
    """The caller lacks the right to do this, and asking again will not help."""

    status = grpc.StatusCode.PERMISSION_DENIED


class UnauthenticatedError(RefusedError):
    """The service does not know the caller's credentials."""

    status = grpc.StatusCode.UNAUTHENTICATED


_ERRORS_BY_STATUS: dict[grpc.StatusCode, type[WhowhereError]] = {
    kind.status: kind
    for kind in (
        InvalidInputError,
        LimitError,
        NotFoundError,
        UnavailableError,
        ReplacedError,
        RefusedError,
        UnauthenticatedError,
    )
} | {grpc.StatusCode.DEADLINE_EXCEEDED: UnavailableError}

# gRPC's own reports of a dead connection have these words. So may a service's sentence about its database.
_TRANSPORT_ERROR = re.compile(
    r"(?!the |cannot ).*(connect|socket|deadline|stream|recvmsg|sendmsg|goaway|resol|cancel|ping|tcp)", re.I
)


def failure_in_words(service: str, details: str) -> str:
    """Say why a call to a service failed, with none of gRPC's terms. `details` is the status's text."""
    if not details or _TRANSPORT_ERROR.match(details):
        return f"{service} does not answer"
    return f"{service} reports: {details}"


def from_rpc_error(error: grpc.RpcError, title: str) -> WhowhereError:
    """Return the exception for a failed call. `title` names the service, and may add a remark in commas."""
    call = FailedCall(title.partition(", ")[0], error.code(), error.details() or "")
    kind = _ERRORS_BY_STATUS.get(call.status, WhowhereError)
    is_outage = kind in (UnavailableError, WhowhereError)
    converted = kind(f"{title} answered {call.status.name}: {call.details}" if is_outage else call.details)
    converted.call = call
    return converted
