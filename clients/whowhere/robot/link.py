"""Keeps a robot's live stream open on a background thread. Times are seconds on the monotonic clock."""

import enum
import math
import random
import threading
import time
from collections.abc import Callable, Iterable, Iterator

import grpc

from whowhere.errors import (
    InvalidInputError,
    LimitError,
    RefusedError,
    ReplacedError,
    UnauthenticatedError,
    UnavailableError,
    WhowhereError,
    from_rpc_error,
)
from whowhere.gateway import GatewayClient, opening, outcome_of
from whowhere.results import Mode, People
from whowhere.robot.incoming import Incoming, log
from whowhere.robot.outgoing import Outgoing
from whowhere.v1 import gateway_pb2

# After a link that worked, the next attempt starts at most this many seconds after the last one started.
_MIN_BACKOFF_S = 0.05
# That time doubles with each attempt that gives no result, up to this many seconds.
_MAX_BACKOFF_S = 1.0
# The supervising thread looks for a stalled stream at this period, in seconds.
_CHECK_PERIOD_S = 0.25
# For this many seconds, the kernel may go on trying to deliver the data of a connection that was closed.
_LINGER_S = 30.0


class Connection(enum.Enum):
    """Gives the state of a robot's link to the gateway.

    It is CONNECTING until the first result, and RECONNECTING after a link that gave results is lost. CLOSED
    is final.
    """

    CONNECTING = enum.auto()
    CONNECTED = enum.auto()
    RECONNECTING = enum.auto()
    CLOSED = enum.auto()

    def __str__(self) -> str:
        return self.name.lower()


class _Attempt:
    """Records how far one attempt to connect has got."""

    def __init__(self) -> None:
        self.started_at = time.monotonic()
        self.heard_at: float | None = None
        self.has_channel = self.has_opened = self.has_results = self.is_over = False
        self.error: WhowhereError | None = None

    def requests(
        self, robot: str, readings: Iterable[gateway_pb2.StreamRequest]
    ) -> Iterator[gateway_pb2.StreamRequest]:
        yield opening(robot, Mode.LIVE)
        self.has_opened = True
        yield from readings


class Link:
    """Opens the stream, and opens it again with exponential backoff whenever it is lost.

    One thread supervises the connection. For each attempt, a second thread reads the responses into
    `incoming`, and a thread of gRPC's takes the requests from `outgoing`.
    """

    def __init__(
        self,
        robot: str,
        connect: Callable[[], GatewayClient],
        expiry_s: float,
        timeout_s: float,
        on_state: Callable[[Connection], object] | None,
    ) -> None:
        self.state = Connection.CONNECTING
        self.error: WhowhereError | None = None
        self.incoming = Incoming(expiry_s)
        self.outgoing = Outgoing(self.incoming, expiry_s)
        self._robot, self._connect, self._timeout_s, self._on_state = robot, connect, timeout_s, on_state
        self._changed = threading.Condition()
        self._closing = False
        self._unanswered_open_at = -math.inf
        self._thread = threading.Thread(target=self._keep_open, name="whowhere-link", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """End the stream, and wait for the supervising thread to stop."""
        with self._changed:
            self._closing = True
            self._changed.notify()
        if threading.current_thread() is not self._thread:
            self._thread.join()

    def _keep_open(self) -> None:
        """Make one attempt after another, until the link is closed or an error is final."""
        fatal, backoff_s = None, _MIN_BACKOFF_S
        try:
            while not self._closing:
                attempt = _Attempt()
                error = self._stream(attempt)
                if error is None or self._is_final(error, attempt):
                    fatal = error
                    break
                if self.error is None:
                    log.warning("%s; trying again", error)
                self.error = error
                if attempt.has_results:
                    self._set_state(Connection.RECONNECTING)
                backoff_s = _MIN_BACKOFF_S if attempt.has_results else min(2 * backoff_s, _MAX_BACKOFF_S)
                # The random factor keeps the robots of a fleet from all reconnecting at the same moment.
                due = attempt.started_at + backoff_s * random.uniform(0.5, 1)
                with self._changed:
                    self._changed.wait_for(lambda: self._closing, due - time.monotonic())
        finally:
            if fatal:
                log.error("%s; giving up", fatal)
            self.error = fatal
            self._set_state(Connection.CLOSED)
            self.incoming.end(fatal)

    def _is_final(self, error: WhowhereError, attempt: _Attempt) -> bool:
        """Say whether the link must give up after this error."""
        if isinstance(error, ReplacedError):
            # The newer stream may be this link's earlier attempt, whose `open` was delayed on the network.
            # Such an `open` arrives only once, so it excuses only one error.
            unanswered_at, self._unanswered_open_at = self._unanswered_open_at, -math.inf
            return time.monotonic() - unanswered_at > _LINGER_S
        # While a token is renewed, the gateway may not know the new one yet, or the credentials file may be
        # half written. A link that has worked before therefore tries again.
        if self.state is not Connection.CONNECTING and (
            isinstance(error, UnauthenticatedError) or not attempt.has_channel
        ):
            return False
        # A limit may only mean that the gateway is full just now.
        return isinstance(error, InvalidInputError | RefusedError) and not isinstance(error, LimitError)

    def _stream(self, attempt: _Attempt) -> WhowhereError | None:
        """Run one stream, and return the error that ended it, or None if the link was closed."""
        try:
            # Each attempt gets a new connection. The last one may be dead, with old images in its buffers.
            gateway = self._connect()
        except WhowhereError as error:
            return error
        attempt.has_channel = True
        call = gateway.open_call(self._robot, attempt.requests(self._robot, self.outgoing.begin()))

        def read_and_close() -> None:
            with gateway:
                self._read(call, attempt, gateway.address)

        reader = threading.Thread(target=read_and_close, name="whowhere-reader", daemon=True)
        reader.start()
        try:
            return self._supervise(attempt, gateway.address)
        finally:
            attempt.is_over = True
            call.cancel()
            self.outgoing.end()
            # Wait only briefly. The reader closes the channel, which waits for any write in progress, and on
            # a cut link that write lasts until TCP gives up.
            reader.join(_CHECK_PERIOD_S)

    def _supervise(self, attempt: _Attempt, address: str) -> WhowhereError | None:
        """Wait until the stream fails, stalls or is closed. Return the error, or None if it was closed."""
        while True:
            with self._changed:
                self._changed.wait_for(
                    lambda: self._closing or attempt.error or self._has_just_connected(attempt),
                    _CHECK_PERIOD_S,
                )
            if self._has_just_connected(attempt):
                self.error = None
                self._set_state(Connection.CONNECTED)
            if self._closing or attempt.error:
                return attempt.error
            # A live stream gets blind results when there are no others, so silence means a dead link.
            silent_s = time.monotonic() - (attempt.heard_at or attempt.started_at)
            if silent_s > (self._timeout_s if attempt.heard_at else 2 * self._timeout_s):
                if attempt.has_opened and not attempt.heard_at:
                    self._unanswered_open_at = time.monotonic()
                return UnavailableError(f"the gateway at {address} has said nothing for {silent_s:.1f} s")
            if (waited_s := self.outgoing.waited_s()) > 4 * self._timeout_s:
                return UnavailableError(f"the gateway at {address} has taken nothing for {waited_s:.0f} s")

    def _has_just_connected(self, attempt: _Attempt) -> bool:
        return attempt.has_results and self.state is not Connection.CONNECTED

    def _read(self, responses: Iterable[gateway_pb2.StreamResponse], attempt: _Attempt, address: str) -> None:
        """Pass receipts to `outgoing` and outcomes to `incoming`, and note the error that ends the stream."""
        error: WhowhereError = UnavailableError(f"the gateway at {address} ended the stream")
        try:
            for response in responses:
                if attempt.is_over:
                    break
                attempt.heard_at = time.monotonic()
                if response.HasField("receipt"):
                    self.outgoing.received(response.receipt)
                    continue
                if (outcome := outcome_of(response)) is None:
                    continue
                self.incoming.add(outcome)
                if isinstance(outcome, People) and not attempt.has_results:
                    with self._changed:
                        attempt.has_results = True
                        self._changed.notify()
        except grpc.RpcError as failure:
            error = from_rpc_error(failure, f"the gateway at {address}")
        finally:
            with self._changed:
                attempt.error = error
                self._changed.notify()

    def _set_state(self, state: Connection) -> None:
        self.state = state
        try:
            if self._on_state:
                self._on_state(state)
        except Exception:
            log.exception("on_state failed")
