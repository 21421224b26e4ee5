"""Times the calls that manage the gallery, on SQLite, with made-up people and events."""

import itertools
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from galleries import add_variants, drawn_crops
from support.gallery import event, serving
from tables import Growth, Table, growth_table
from timing import Cost, cost_of, cost_of_each
from whowhere import IdentityClient
from whowhere.results.sightings import Event

_EVENTS_PER_PERSON = 100
_EVENTS_PER_CALL = 5000


def _events(count: int, people: range) -> list[Event]:
    return [
        event("identified", f"person {number}") for number in itertools.islice(itertools.cycle(people), count)
    ]


def _costs(client: IdentityClient, people: range) -> Iterator[tuple[str, Cost]]:
    yield "`Record`, 10 events", cost_of_each(client.record, [_events(10, people) for _ in range(30)])
    yield "`Locate`", cost_of_each(client.locate, [f"person {number}" for number in people[:30]])
    yield "`ListPeople`, a page of 100", cost_of(client.people_page, 10)
    yield (
        "`WatchEvents`, 5,000 stored events",
        cost_of(lambda: list(client.events(latest=5000, follow=False))),
    )
    yield "`ExportOutfits`, everybody", cost_of(lambda: sum(1 for _ in client.export_outfits()))
    newcomer, seen = drawn_crops(50), drawn_crops(1)
    changes = {
        "`Enroll`, 50 crops": lambda: client.enroll("new", newcomer),
        "`RenamePerson`": lambda: client.rename("new", "renamed"),
        "`MergePeople`": lambda: client.merge("renamed", "person 0"),
        "`ForgetPerson`": lambda: client.forget(f"person {people[-1]}"),
    }
    for title, change in changes.items():
        # The service makes a changed gallery ready to match only if somebody asks it for names.
        yield f"{title}, and one `Identify`", cost_of(lambda change=change: (change(), client.identify(seen)))
    yield "a second with no call", cost_of(lambda: time.sleep(1))


def measure(folder: Path) -> Iterator[Table]:
    costs = defaultdict(list)
    with serving(folder / "gallery.db") as client:
        client.enroll("model", drawn_crops(50))
        model = next(client.export_outfits())
        for people in (range(100), range(100, 1000)):
            add_variants(client, model, people)
            for _ in range(_EVENTS_PER_PERSON * len(people) // _EVENTS_PER_CALL):
                client.record(_events(_EVENTS_PER_CALL, people))
            client.identify(drawn_crops(1))
            for title, cost in _costs(client, people):
                costs[title].append(cost)
    yield growth_table("gallery", [Growth(title, "100, 1,000 people", own) for title, own in costs.items()])
