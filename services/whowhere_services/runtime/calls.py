"""The one place where calls are counted and errors become gRPC statuses."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager
from typing import Any

import grpc
import structlog

from whowhere.errors import WhowhereError
from whowhere_services.runtime import metrics

Context = grpc.aio.ServicerContext[Any, Any]

_log = structlog.get_logger()


@asynccontextmanager
async def _reported(method: str, context: Context) -> AsyncIterator[None]:
    status, details = grpc.StatusCode.OK, ""
    try:
        with metrics.OPEN_CALLS.labels(method).track_inprogress():
            yield
    except WhowhereError as error:
        status, details = error.status, str(error)
    except asyncio.CancelledError:
        status = grpc.StatusCode.CANCELLED
        raise
    except Exception:
        _log.exception("call failed", method=method)
        status, details = grpc.StatusCode.INTERNAL, "the service failed; its log has the cause"
    finally:
        metrics.CALLS.labels(method, status.name).inc()
    if status is not grpc.StatusCode.OK:
        await context.abort(status, details)


def _single(method: str, answer: Any) -> Any:
    async def call(request: object, context: Context) -> object:
        start = time.perf_counter()
        async with _reported(method, context):
            response = await answer(request, context)
        metrics.CALL_SECONDS.labels(method).observe(time.perf_counter() - start)
        return response

    return call


def _streaming(method: str, answer: Any) -> Any:
    async def call(request: object, context: Context) -> None:
        # gRPC would leave an abandoned generator, and what it holds open, to the garbage collector.
        async with _reported(method, context), aclosing(answer(request, context)) as responses:
            async for response in responses:
                try:
                    await context.write(response)
                except grpc.aio.InternalError:
                    # The caller hung up during the write.
                    raise asyncio.CancelledError from None

    return call


class CallInterceptor(grpc.aio.ServerInterceptor):
    async def intercept_service(
        self,
        continuation: Callable[[grpc.HandlerCallDetails], Awaitable[Any]],
        handler_call_details: grpc.HandlerCallDetails,
    ) -> Any:
        handler = await continuation(handler_call_details)
        if handler is None or not handler_call_details.method.startswith("/whowhere."):
            return handler
        method = handler_call_details.method.rpartition(".")[2]
        codecs = handler.request_deserializer, handler.response_serializer
        if handler.unary_unary:
            return grpc.unary_unary_rpc_method_handler(_single(method, handler.unary_unary), *codecs)
        if handler.unary_stream:
            return grpc.unary_stream_rpc_method_handler(_streaming(method, handler.unary_stream), *codecs)
        return grpc.stream_stream_rpc_method_handler(_streaming(method, handler.stream_stream), *codecs)
