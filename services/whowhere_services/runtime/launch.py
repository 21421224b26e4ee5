"""Starts a service, given its name and its flags."""

import asyncio
import importlib
import json
import os
import re
import signal
import sys
import warnings
from collections.abc import Iterator, Sequence
from concurrent import futures
from contextlib import contextmanager
from contextvars import copy_context
from types import ModuleType
from typing import Any

import pydantic
import structlog
from pydantic_settings import SettingsError

from whowhere.errors import InvalidInputError, WhowhereError
from whowhere_services import NAMES
from whowhere_services.runtime import metrics
from whowhere_services.runtime.program import loading_code
from whowhere_services.runtime.security import Security
from whowhere_services.runtime.server import serving
from whowhere_services.runtime.settings import ServiceSettings


def _configure_logs(service: str, level: str) -> None:
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.processors.format_exc_info,
            structlog.processors.JSONRenderer(),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.PrintLoggerFactory(sys.stderr),
    )
    structlog.contextvars.bind_contextvars(service=service)
    # A library's warning, as of a damaged picture, would otherwise be a line that is not JSON.
    warnings.showwarning = lambda message, *_: structlog.get_logger().warning("warning", text=str(message))


def _without_passwords(text: str) -> str:
    return re.sub(r"://[^\s']+", "://...", text)


def _read_settings(kind: type[ServiceSettings], service: str, flags: Sequence[str]) -> ServiceSettings:
    prefix = f"WHOWHERE_{service.upper()}_"
    try:
        settings = kind(  # type: ignore[call-arg]
            _cli_parse_args=list(flags),
            _cli_prog_name=f"whowhere serve {service}",
            _env_prefix=prefix,
            _env_parse_none_str="none",
        )
    except SettingsError as error:
        raise InvalidInputError(_without_passwords(str(error))) from None
    except pydantic.ValidationError as error:
        faults = (
            f"{fault['loc'][0]} is {fault['input']!r}: {fault['msg']}" if fault["loc"] else fault["msg"]
            for fault in error.errors()
        )
        raise InvalidInputError(_without_passwords("; ".join(faults))) from None
    _configure_logs(service, settings.log_level)
    for variable in os.environ:
        # This is no error, because Kubernetes sets variables with this prefix for a Service of the same name.
        if variable.startswith(prefix) and variable.removeprefix(prefix).lower() not in kind.model_fields:
            structlog.get_logger().warning("unknown setting", variable=variable)
    return settings


def _module_of(service: str) -> ModuleType:
    """Import a service's module, with its class `Settings` and its `running(settings)`."""
    if service not in NAMES:
        raise InvalidInputError(f"{service!r} is none of the services: {', '.join(NAMES)}")
    metrics.INFO.labels(service).set(1)
    with loading_code():
        return importlib.import_module(f"whowhere_services.{service}.service")


async def _serve_until_told(module: ModuleType, settings: ServiceSettings) -> None:
    """Serve until SIGTERM or Ctrl-C, or until a supervised service's standard input closes."""
    loop, stop = asyncio.get_running_loop(), asyncio.Event()

    def orphaned() -> None:
        loop.remove_reader(sys.stdin)
        stop.set()

    security = Security.of(settings)
    async with module.running(settings) as service:
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, stop.set)
        async with serving(service, settings, security) as addresses:
            if settings.supervised:
                print(json.dumps(addresses), flush=True)
                loop.add_reader(sys.stdin, orphaned)
            await stop.wait()


def launch(service: str, flags: Sequence[str]) -> None:
    """Run a service as this process's only work, until it is told to stop."""
    module = _module_of(service)
    is_supervised = "--supervised" in flags
    if is_supervised:
        flags = [*flags, *json.loads(sys.stdin.readline() or sys.exit())]
    try:
        asyncio.run(_serve_until_told(module, _read_settings(module.Settings, service, flags)))
    except WhowhereError as error:
        if not is_supervised:
            raise
        print(json.dumps({"error": str(error)}), flush=True)
        sys.exit(1)


@contextmanager
def serving_on_a_thread(service: str, flags: Sequence[str]) -> Iterator[str]:
    """Run a service on a thread of this process during the block, and yield its HOST:PORT.

    This starts sooner than a process, which would import the same libraries again. The rest of the process
    must use only blocking clients, because gRPC's asyncio API belongs to one thread.
    """
    module = _module_of(service)
    settings = _read_settings(module.Settings, service, flags)
    address: futures.Future[str] = futures.Future()
    stop: futures.Future[None] = futures.Future()

    async def serve() -> None:
        security = Security.of(settings)
        async with module.running(settings) as service, serving(service, settings, security) as addresses:
            address.set_result(addresses["listen"])
            await asyncio.wrap_future(stop)

    with futures.ThreadPoolExecutor(1, service) as thread:
        try:
            # The logs' context, which names the service, goes to the thread too.
            ended = thread.submit(copy_context().run, asyncio.run, serve())
            either: list[futures.Future[Any]] = [address, ended]
            futures.wait(either, return_when=futures.FIRST_COMPLETED)
            if ended.done():
                ended.result()
            yield address.result()
        finally:
            stop.set_result(None)
