"""Gives the clients of the tracker and the detector that a `Collector` needs."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property

from whowhere.detector import DetectorClient
from whowhere.tracker import TrackerClient
from whowhere_tools.operations.connect import Endpoint, connect


class Services:
    """Uses the running services that the user named. Any other is started when it is first needed."""

    def __init__(
        self,
        tracker: Endpoint | None = None,
        detector: Endpoint | None = None,
        overrides: Sequence[str] | None = None,
        *,
        fetches: bool = True,
    ) -> None:
        """`overrides` and `fetches` are as for `connect`."""
        self._tracker, self._detector = tracker, detector
        self._overrides, self._fetches = overrides, fetches
        self._stack = ExitStack()

    @cached_property
    def tracker(self) -> TrackerClient:
        client = connect(TrackerClient, self._tracker, overrides=self._overrides, fetches=self._fetches)
        return self._stack.enter_context(client)

    @cached_property
    def detector(self) -> DetectorClient:
        client = connect(DetectorClient, self._detector, overrides=self._overrides, fetches=self._fetches)
        return self._stack.enter_context(client)

    def close(self) -> None:
        """Close the clients, and stop the services that were started."""
        self._stack.close()
