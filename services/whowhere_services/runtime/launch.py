"""Starts a service, given its name and its flags."""

import asyncio
import importlib
import json
import os
import re
import sys
import warnings
from collections.abc import Sequence

import pydantic
import structlog
from pydantic_settings import SettingsError

from whowhere.errors import InvalidInputError, WhowhereError
from whowhere_services import NAMES
from whowhere_services.runtime import metrics
from whowhere_services.runtime.security import Security
from whowhere_services.runtime.server import serve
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


def launch(service: str, flags: Sequence[str]) -> None:
    """Run a service until it is told to stop.

    Each service's `service` module has a class `Settings`, and `running(settings)`, which gives a `Service`.
    """
    if service not in NAMES:
        raise InvalidInputError(f"{service!r} is none of the services: {', '.join(NAMES)}")
    module = importlib.import_module(f"whowhere_services.{service}.service")
    metrics.INFO.labels(service).set(1)
    is_supervised = "--supervised" in flags

    async def run(settings: ServiceSettings) -> None:
        security = Security.of(settings)
        async with module.running(settings) as running:
            await serve(running, settings, security)

    if is_supervised:
        flags = [*flags, *json.loads(sys.stdin.readline() or sys.exit())]
    try:
        asyncio.run(run(_read_settings(module.Settings, service, flags)))
    except WhowhereError as error:
        if not is_supervised:
            raise
        print(json.dumps({"error": str(error)}), flush=True)
        sys.exit(1)
