"""Defines the settings that every service has. A flag takes precedence over the environment."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field
from pydantic_settings import BaseSettings, SettingsConfigDict

LISTEN_HELP = "HOST:PORT for gRPC. Port 0 takes a free one."


def split_address(address: str) -> tuple[str, int]:
    """Split HOST:PORT, or raise ValueError."""
    host, _, port = address.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise ValueError("it must be HOST:PORT")
    return host, int(port)


Address = Annotated[str, AfterValidator(lambda address: "{}:{}".format(*split_address(address)))]
"""A setting of this type is a checked HOST:PORT."""


class ServiceSettings(BaseSettings):
    """Holds the settings that all services share. Each service adds its own in a subclass."""

    model_config = SettingsConfigDict(
        cli_kebab_case=True, cli_implicit_flags=True, cli_parse_none_str="none", cli_exit_on_error=False
    )

    listen: Address = Field(description=LISTEN_HELP)
    metrics: Address = Field(
        "127.0.0.1:0", description="HOST:PORT for Prometheus and probes. Port 0 takes a free one."
    )
    tls: Path | None = Field(
        None, description="A folder with tls.crt and tls.key. Any address but loopback needs it."
    )
    callers: Path | None = Field(
        None, description="The callers.json that lists who may call. It needs --tls."
    )
    credentials: Path | None = Field(None, description="The file with which this service calls others.")
    max_calls: int = Field(256, gt=0, description="How many single calls may run at once. More are refused.")
    max_streams: int = Field(
        1000, gt=0, description="How many streams may be open at once. More are refused."
    )
    rebalance_s: float = Field(
        0, ge=0, description="Seconds after which callers reconnect, and so find new replicas. 0 is never."
    )
    linger_s: float = Field(
        0, ge=0, description="Seconds after SIGTERM in which /readyz fails, but calls are still taken."
    )
    drain_s: float = Field(
        5.0, ge=0, description="Seconds that open calls get to finish when the service stops."
    )
    log_level: Literal["debug", "info", "warning", "error"] = Field(
        "info", description="The lowest level that is logged."
    )
    supervised: bool = Field(
        False,
        description="Read more flags as a JSON line, report the start as one, and stop when input closes.",
    )
