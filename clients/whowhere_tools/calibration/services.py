"""Gives the clients of the tracker and the detector that a `Collector` needs."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from functools import cached_property

from whowhere.detector import DetectorClient
from whowhere.tracker import TrackerClient
from whowhere.transport import AnyClient
from whowhere_tools.operations.connect import Endpoint, connect


class Services:
    """Uses the running services that the user named. The others are started when one is first needed."""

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
        self._stack, self._starter = ExitStack(), ThreadPoolExecutor(1, "whowhere-start")
        self._tracker_client: Future[TrackerClient] | None = None

    @property
    def tracker(self) -> TrackerClient:
        return self._start_tracker().result()

    @cached_property
    def detector(self) -> DetectorClient:
        # The tracker is needed after the last frame, so it can start in the background meanwhile.
        self._start_tracker()
        return self._connect(DetectorClient, self._detector)

    def close(self) -> None:
        """Close the clients, and stop the services that were started."""
        self._starter.shutdown()
        self._stack.close()

    def _start_tracker(self) -> Future[TrackerClient]:
        if not self._tracker_client:
            self._tracker_client = self._starter.submit(self._connect, TrackerClient, self._tracker)
        return self._tracker_client

    def _connect(self, client_type: type[AnyClient], running: Endpoint | None) -> AnyClient:
        client = connect(client_type, running, overrides=self._overrides, fetches=self._fetches)
        return self._stack.enter_context(client)
