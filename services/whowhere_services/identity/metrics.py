"""Counts the events that the identity service stores."""

from collections.abc import Iterable

from prometheus_client import Counter

from whowhere.results.sightings import EventKind

_EVENTS = Counter("whowhere_stored_events", "Events that this replica stored.", ["kind"])
# The counters start at 0 now, so that Prometheus sees the first event of a kind as an increase.
_EVENTS_BY_KIND = {kind: _EVENTS.labels(kind.name.lower()) for kind in EventKind}


def count_stored_events(kinds: Iterable[EventKind]) -> None:
    """Count one stored event for each of these kinds."""
    for kind in kinds:
        _EVENTS_BY_KIND[kind].inc()
