"""What can go wrong, and the gRPC status that carries each kind."""

import grpc


class WhowhereError(Exception):
    """The base of every error. Its text is one line that names the cause."""

    status = grpc.StatusCode.INTERNAL


class InvalidInputError(WhowhereError):
    """The input is wrong, and sending it again will not help."""

    status = grpc.StatusCode.INVALID_ARGUMENT


class LimitError(InvalidInputError):
    """The input is past a limit, or the service has more calls than it can take."""

    status = grpc.StatusCode.RESOURCE_EXHAUSTED


class NotFoundError(InvalidInputError):
    """The gallery holds nobody of that name."""

    status = grpc.StatusCode.NOT_FOUND


class UnavailableError(WhowhereError):
    """A service or its database cannot be reached just now."""

    status = grpc.StatusCode.UNAVAILABLE


class ReplacedError(WhowhereError):
    """A newer live stream of the same robot took this one's place."""

    status = grpc.StatusCode.ABORTED


class RefusedError(WhowhereError):
    """The caller lacks the right to do this, and asking again will not help."""

    status = grpc.StatusCode.PERMISSION_DENIED


class UnauthenticatedError(RefusedError):
    """The service does not know the caller's credentials."""

    status = grpc.StatusCode.UNAUTHENTICATED


_BY_STATUS: dict[grpc.StatusCode, type[WhowhereError]] = {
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


def from_rpc_error(error: grpc.RpcError, address: str) -> WhowhereError:
    kind = _BY_STATUS.get(error.code(), WhowhereError)
    if kind in (UnavailableError, WhowhereError):
        return kind(f"{address} answered {error.code().name}: {error.details()}")
    return kind(error.details())
