"""The one place where calls are authorised, admitted and counted, and errors become gRPC statuses."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager
from functools import partial
from typing import Any

import grpc
import structlog
from google.protobuf.message import DecodeError

from whowhere.errors import InvalidInputError, RefusedError, UnauthenticatedError, WhowhereError
from whowhere_services.runtime import audit, metrics
from whowhere_services.runtime.admission import Admission, RateError
from whowhere_services.runtime.owner import OwnerCheck
from whowhere_services.runtime.rights import AUDITED, LOCAL, NEEDS, Caller, digest
from whowhere_services.runtime.security import Security

Context = grpc.aio.ServicerContext[Any, Any]
RequestGuard = Callable[[Caller, object], None]
"""A service's own check on each request of one call. It raises a WhowhereError to end the call."""

# A status travels as a header, and gRPC drops headers of over 8 KB. A character takes up to 12 bytes there.
_DETAILS_CHARACTERS = 600
_OURS = "/whowhere."
_OPEN_TO_ALL = "/grpc.health.v1.Health/Check"

_log = structlog.get_logger()


class _GuardedCall:
    """Wraps the handler of one call in the checks on its caller, its limits and its metrics."""

    def __init__(
        self,
        path: str,
        handler: Any,
        header: str,
        security: Security | OwnerCheck,
        admission: Admission,
        guard: RequestGuard | None,
    ) -> None:
        self._method, self._is_ours = path.rpartition(".")[2], path.startswith(_OURS)
        self._handler, self._security, self._admission = handler, security, admission
        self._digest = digest(header.removeprefix("Bearer "))
        self._guard = guard

    def wrapped(self) -> Any:
        """Return the handler that gRPC should run for this call."""
        serializer = self._handler.response_serializer
        try:
            self._authorised_caller()
        except RefusedError as error:
            # A stream handler is used because it runs before any of the caller's message is read.
            return grpc.stream_stream_rpc_method_handler(partial(self._refuse, error))
        if not self._is_ours:
            return self._handler
        if self._handler.unary_unary:
            return grpc.unary_unary_rpc_method_handler(self._unary_unary, None, serializer)
        if self._handler.unary_stream:
            return grpc.unary_stream_rpc_method_handler(self._unary_stream, None, serializer)
        return grpc.stream_stream_rpc_method_handler(self._stream_stream, self._decoded, serializer)

    def _known_caller(self) -> Caller | None:
        return self._security.caller(self._digest) if isinstance(self._security, Security) else LOCAL

    def _authorised_caller(self) -> Caller:
        """Return the caller. This runs for each message, so that revoking a caller ends its streams."""
        if (caller := self._known_caller()) is None:
            raise UnauthenticatedError("the service does not know these credentials, or none were given")
        needs = NEEDS.get(self._method, ())
        if self._is_ours and caller.rights.isdisjoint(needs):
            rights = " or ".join(sorted(right.value for right in needs)) or "that nobody has"
            raise RefusedError(f"{caller.name} may not call {self._method}: it needs the right {rights}")
        return caller

    def _decoded(self, data: bytes) -> object:
        caller = self._authorised_caller()
        try:
            request = self._handler.request_deserializer(data)
        except DecodeError:
            raise InvalidInputError(f"the message is not a request of {self._method}") from None
        if self._guard:
            self._guard(caller, request)
        return request

    @asynccontextmanager
    async def _reported(self, context: Context) -> AsyncIterator[None]:
        """Count and audit the call, and turn any error that the block raises into a gRPC status."""
        status, details = grpc.StatusCode.OK, ""
        if caller := self._known_caller():
            audit.CALLER.set(caller)
        try:
            with metrics.OPEN_CALLS.labels(self._method).track_inprogress():
                yield
        except WhowhereError as error:
            status, details = error.status, str(error)
            if isinstance(error, RateError):
                await asyncio.sleep(error.pause_s)
        except asyncio.CancelledError:
            status = grpc.StatusCode.CANCELLED
            raise
        except Exception:
            _log.exception("call failed", method=self._method)
            status, details = grpc.StatusCode.INTERNAL, "the service failed; its log has the cause"
        finally:
            metrics.CALLS.labels(self._method, status.name).inc()
            if caller and self._method in AUDITED:
                audit.log(self._method, status.name)
        if status is not grpc.StatusCode.OK:
            await context.abort(status, details[:_DETAILS_CHARACTERS])

    async def _refuse(self, error: RefusedError, _: object, context: Context) -> None:
        async with self._reported(context):
            raise error

    def _check_owner(self, context: Context) -> None:
        """Without TLS and tokens, only the user who started the service may call it."""
        if isinstance(self._security, OwnerCheck) and not self._security.is_owner(context.peer()):
            raise UnauthenticatedError(
                "only the user who started this service may call it; "
                "`whowhere up --lan` makes credentials for others"
            )

    async def _unary_unary(self, data: bytes, context: Context) -> object:
        start = time.perf_counter()
        async with self._reported(context):
            self._check_owner(context)
            with self._admission.holding(self._authorised_caller(), "calls"):
                response = await self._handler.unary_unary(self._decoded(data), context)
        metrics.CALL_SECONDS.labels(self._method).observe(time.perf_counter() - start)
        return response

    async def _unary_stream(self, data: bytes, context: Context) -> None:
        async with self._reported(context):
            self._check_owner(context)
            await self._send(self._handler.unary_stream(self._decoded(data), context), context)

    async def _stream_stream(self, requests: AsyncIterator[object], context: Context) -> None:
        async with self._reported(context):
            self._check_owner(context)
            await self._send(self._handler.stream_stream(requests, context), context)

    async def _send(self, responses: Any, context: Context) -> None:
        with self._admission.holding(self._authorised_caller(), "streams"):
            # gRPC would leave an abandoned generator, and what it holds open, to the garbage collector.
            async with aclosing(responses):
                async for response in responses:
                    self._authorised_caller()
                    try:
                        await context.write(response)
                    except grpc.aio.InternalError:
                        # The caller hung up during the write.
                        raise asyncio.CancelledError from None


class CallInterceptor(grpc.aio.ServerInterceptor):
    """Guards every call to a server, except for the health check."""

    def __init__(
        self,
        security: Security | OwnerCheck,
        admission: Admission,
        new_guard: Callable[[Admission], RequestGuard] | None = None,
    ) -> None:
        self._security, self._admission, self._new_guard = security, admission, new_guard

    async def intercept_service(
        self,
        continuation: Callable[[grpc.HandlerCallDetails], Awaitable[Any]],
        handler_call_details: grpc.HandlerCallDetails,
    ) -> Any:
        handler, path = await continuation(handler_call_details), handler_call_details.method
        if handler is None or path == _OPEN_TO_ALL:
            return handler
        header = dict(handler_call_details.invocation_metadata).get("authorization", "")
        guard = self._new_guard(self._admission) if self._new_guard else None
        return _GuardedCall(path, handler, str(header), self._security, self._admission, guard).wrapped()
