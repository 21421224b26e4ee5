"""Holds the logic of the calls that `IdentityClient` and `AsyncIdentityClient` share. It does no I/O."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from whowhere.errors import InvalidInputError, UnauthenticatedError, UnavailableError
from whowhere.images import Image, Rgb, as_messages
from whowhere.results import Identification
from whowhere.results.sightings import Event
from whowhere.v1 import identity_pb2

Crops = Iterable[Image | Rgb] | Image | Rgb
"""An argument of this type takes several crops or portraits, or a single one."""

RECONNECT_DELAY_S = 0.5
"""A broken stream of events is opened again after this many seconds."""


def crops_request(crops: Crops, with_faces: bool) -> identity_pb2.IdentifyRequest:
    request = identity_pb2.IdentifyRequest(crops=as_messages(crops))
    request.face_crops.extend(range(len(request.crops)) if with_faces else ())
    return request


def crops_answer(response: identity_pb2.IdentifyResponse) -> list[Identification]:
    return [Identification.from_proto(each, response.face_problem) for each in response.identifications]


def portraits_request(portraits: Crops) -> identity_pb2.IdentifyRequest:
    return identity_pb2.IdentifyRequest(portraits=as_messages(portraits))


def portraits_answer(response: identity_pb2.IdentifyResponse) -> list[Identification]:
    return [Identification.from_proto(each) for each in response.portrait_identifications]


class EventWatch:
    """Keeps the place in a stream of events, and decides whether a broken stream is opened again."""

    def __init__(self, after: int | None, latest: int | None, follow: bool, patience_s: float) -> None:
        """The stream is given up once it has been broken for `patience_s` seconds."""
        self.request = identity_pb2.WatchEventsRequest(after=after or 0, stored_only=not follow)
        """This asks for the events that have not been read yet."""
        if latest is not None:
            if after:
                raise InvalidInputError("events start after a cursor or with the latest ones, not both")
            self.request.latest = latest
        self._patience_s = patience_s
        self._was_open = False
        self._lost_at_s: float | None = None

    def read(self, response: identity_pb2.WatchEventsResponse) -> Iterator[Event]:
        """Return a response's events, and move the place past them."""
        self._was_open, self._lost_at_s, self.request.after = True, None, response.cursor
        return map(Event.from_proto, response.events)

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Suppress an error of the block if the stream should be opened again."""
        try:
            yield
        # While a token is renewed, the service may not know the one in the credentials file for a moment.
        except (UnavailableError, UnauthenticatedError):
            self._lost_at_s = self._lost_at_s or time.monotonic()
            if not self._was_open or time.monotonic() - self._lost_at_s > self._patience_s:
                raise
