"""Settings that every service has. A flag wins over the environment."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field
from pydantic_settings import BaseSettings, SettingsConfigDict

LISTEN_HELP = "HOST:PORT for gRPC. Port 0 takes a free one."


def split_address(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise ValueError("it must be HOST:PORT")
    return host, int(port)


Address = Annotated[str, AfterValidator(lambda address: "{}:{}".format(*split_address(address)))]


class ServiceSettings(BaseSettings):
    model_config = SettingsConfigDict(
        cli_kebab_case=True, cli_implicit_flags=True, cli_parse_none_str="none", cli_exit_on_error=False
    )

    listen: Address = Field(description=LISTEN_HELP)
    metrics: Address = Field(
        "127.0.0.1:0", description="HOST:PORT for Prometheus and probes. Port 0 takes a free one."
    )
    tls: Path | None = Field(None, description="A folder with tls.crt and tls.key. Needed off loopback.")
    callers: Path | None = Field(None, description="Who may call: callers.json. It goes with --tls.")
    credentials: Path | None = Field(None, description="The file with which this service calls others.")
    max_calls: int = Field(256, gt=0, description="Single calls in progress; more are refused.")
    max_streams: int = Field(1000, gt=0, description="Open streams; more are refused.")
    rebalance_s: float = Field(
        0, ge=0, description="Seconds after which callers reconnect, and so find new replicas. 0 is never."
    )
    linger_s: float = Field(0, ge=0, description="Seconds after SIGTERM in which only /readyz fails.")
    drain_s: float = Field(5.0, ge=0, description="Seconds that open calls then get to finish.")
    log_level: Literal["debug", "info", "warning", "error"] = Field(
        "info", description="The least that is logged."
    )
    supervised: bool = Field(
        False,
        description="Read more flags as a JSON line, report the start as one, and stop when input closes.",
    )
