"""Measures the identity service's memory with 10,000 people, each with an outfit of the largest size.

    python benchmarks/large_gallery.py

It writes a temporary gallery of 2 GB.
"""

import tempfile
import time
from pathlib import Path

import psutil
from gallery import crops, variant

from whowhere import IdentityClient
from whowhere_tools.gallery.outfit_files import outfit_batches
from whowhere_tools.operations.local_services import local_services

PEOPLE = 10_000


def fill(path):
    with (
        local_services(["identity"], path) as services,
        IdentityClient(services["identity"].address) as client,
    ):
        client.enroll("model", crops(80))
        outfit = next(client.export_outfits())
        for batch in outfit_batches(variant(outfit, f"person {number}") for number in range(PEOPLE - 1)):
            client.import_outfits(batch)


def measure(path):
    with (
        local_services(["identity"], path) as services,
        IdentityClient(services["identity"].address) as client,
    ):
        service = psutil.Process(services["identity"].process.pid)

        def report(step, since_s):
            cpu_s = sum(service.cpu_times()[:2])
            print(f"| {step} | {service.memory_info().rss / 1e6:.0f} | {cpu_s - since_s:.2f} |")
            return cpu_s

        print("| after | MB | seconds of CPU |\n| --- | --- | --- |")
        cpu_s = report("starting", 0)
        for _ in range(500):
            client.identify(crops(1))
        cpu_s = report("identifying 500 crops", cpu_s)
        for number in range(5):
            client.enroll(f"new {number}", crops(20))
            client.identify(crops(1))
        time.sleep(1)
        report("enrolling 5 people", cpu_s)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        fill(Path(folder, "gallery.db"))
        measure(Path(folder, "gallery.db"))
