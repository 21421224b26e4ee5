"""Times the gallery's RPCs at two sizes, on a temporary SQLite file or on an empty PostgreSQL database.

    python benchmarks/gallery.py [postgresql://...]

Each figure is the service's CPU time for a call, so a busy machine changes it little. The time that the
disk and PostgreSQL's own processes take is not in it.
"""

import itertools
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import psutil

from whowhere import IdentityClient
from whowhere.identity import Outfit
from whowhere.results.sightings import Event, EventKind, Sighting
from whowhere_tools.gallery.outfit_files import outfit_batches
from whowhere_tools.operations.local_services import local_services

# Each size is a number of people and a number of events.
SIZES = (100, 10_000), (1000, 100_000)
RNG = np.random.default_rng(0)
TRACKS = itertools.count()


def crops(count):
    bands = np.repeat(RNG.uniform(30, 220, (3, 3)), [20, 44, 64], axis=0)[:, None]
    return [(bands + RNG.normal(0, 8, (128, 48, 3))).clip(0, 255).astype("u1") for _ in range(count)]


def variant(outfit, name):
    """Return a changed copy of an outfit under another name, which is much quicker than enrolling."""
    other = Outfit()
    other.MergeFrom(outfit)
    other.name, shift = name, RNG.uniform(0.5, 1.5, outfit.dimensions).astype("<f4")
    for field in ("views", "prototypes"):
        rows = np.frombuffer(getattr(outfit, field), "<f4").reshape(-1, outfit.dimensions)
        setattr(other, field, (rows * shift).tobytes())
    return other


def events(count, people):
    names = (f"person {number}" for number in RNG.integers(people, size=count))
    seen = (Sighting("robot", "stream", next(TRACKS), 0, name, "", 0.9, "map", 1.0, 2.0) for name in names)
    return [Event(EventKind.IDENTIFIED, each) for each in seen]


def calls(client, people):
    """Yield each call's title, how often to make it, and a function that takes the number of the turn."""
    one = crops(1)
    yield "`Record`, 10 events", 50, lambda _: client.record(events(10, people))
    yield "`Locate`", 50, lambda k: client.locate(f"person {k}")
    yield "`ListPeople`, 100 people", 20, lambda _: client.people_page()
    yield "`WatchEvents`, 5,000 stored events", 2, lambda _: list(client.events(latest=5000, follow=False))
    yield "`ExportOutfits`, everybody", 1, lambda _: sum(1 for _ in client.export_outfits())
    for title, call in {
        "`Enroll`, 50 crops": lambda k: client.enroll(f"new {k}", crops(50)),
        "`RenamePerson`": lambda k: client.rename(f"new {k}", f"renamed {k}"),
        "`MergePeople`": lambda k: client.merge(f"renamed {k}", f"person {k}"),
        "`ForgetPerson`": lambda k: client.forget(f"person {people - 1 - k}"),
    }.items():
        # With a robot asking, each change also rebuilds the matcher.
        yield title, 2, lambda k, call=call: (client.identify(one), call(k))


def main(location):
    figures, people_before, events_before = defaultdict(list), 0, 0
    with local_services(["identity"], location) as services:
        client, process = IdentityClient(services["identity"].address), services["identity"].process
        service = psutil.Process(process.pid)

        def cpu_ms(call, times):
            start = sum(service.cpu_times()[:2])
            for turn in range(times):
                call(turn)
            return 1000 * (sum(service.cpu_times()[:2]) - start) / times

        client.enroll("model", crops(50))
        outfit = next(client.export_outfits())
        for people, event_count in SIZES:
            outfits = (variant(outfit, f"person {number}") for number in range(people_before, people))
            for batch in outfit_batches(outfits):
                client.import_outfits(batch)
            for _ in range(events_before, event_count, 5000):
                client.record(events(5000, people))
            client.identify(crops(1))
            for title, times, call in calls(client, people):
                figures[title].append(cpu_ms(call, times))
            figures["a second with no call"].append(cpu_ms(lambda _: time.sleep(1), 5))
            people_before, events_before = people, event_count
    print("| ms of CPU |", *(f"{people:,} people, {count:,} events |" for people, count in SIZES))
    print("| --- | --- | --- |")
    for title, own in figures.items():
        print(f"| {title} |", *(f"{each:.{int(each < 10)}f} |" for each in own))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(sys.argv[1] if sys.argv[1:] else Path(folder, "gallery.db"))
