"""Defines the Prometheus metrics of `whowhere alerts`. They have no labels, so they can name nobody."""

from prometheus_client import Counter, Gauge, start_http_server

from whowhere.errors import InvalidInputError, UnavailableError
from whowhere_services.runtime.metrics import INFO
from whowhere_services.runtime.settings import split_address

SENT = Counter("whowhere_alerts_sent", "Messages that a receiver accepted.")
FAILED = Counter("whowhere_alerts_failed", "Attempts to send that failed. The message is tried again.")
DROPPED = Counter("whowhere_alerts_dropped", "Messages that were given up, since too many waited.")
WAITING = Gauge("whowhere_alerts_waiting", "Messages that no receiver has accepted yet.")
CONNECTED = Gauge("whowhere_alerts_connected", "1 while events can be read from the identity service.")


def serve(address: str) -> str:
    """Serve the metrics on HOST:PORT from a thread, and return the address. Port 0 takes a free port."""
    try:
        host, port = split_address(address)
        server, _ = start_http_server(port, host.strip("[]"))
    except ValueError as error:
        raise InvalidInputError(f"--metrics: {error}") from None
    except OSError as error:
        raise UnavailableError(f"cannot serve metrics on {address}: {error.strerror}") from None
    INFO.labels("alerts").set(1)
    return f"{host}:{server.server_port}"
