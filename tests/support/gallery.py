"""Holds what the gallery's tests share."""

import asyncio
import itertools
import time
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing, contextmanager

import grpc

from support.helpers import dressed
from whowhere import IdentityClient
from whowhere.results.sightings import Event, EventKind, Sighting
from whowhere_services.identity import service
from whowhere_services.identity.storage.database import Database
from whowhere_services.runtime.admission import Admission
from whowhere_services.runtime.interceptor import CallInterceptor
from whowhere_services.runtime.owner import OwnerCheck
from whowhere_tools.operations.local_services import local_services

GREEN, BLUE, YELLOW, GREY = (40, 170, 70), (40, 80, 200), (220, 200, 40), (70, 80, 100)

_numbers = itertools.count(1)


def views(top, count=10, start=0):
    """Return drawn crops of a person whose top has this colour."""
    return [dressed(top, GREY, seed) for seed in range(start, start + count)]


def named(client, *tops):
    """Return the name that the service gives to a new crop in each of these tops."""
    return [answer.name for answer in client.identify(dressed(top, GREY, 50) for top in tops)]


def sighting(name=None, **fields):
    """Return a sighting, which is on a new track unless one is given."""
    usual = {"robot": "guard", "stream_id": "s", "track": next(_numbers), "stamp_ns": 1, "frame": "map"}
    return Sighting(**usual | {"name": name, "x": 1.0, "y": 2.0, "unix_ns": time.time_ns()} | fields)


def event(kind="appeared", name=None, **fields):
    return Event(EventKind[kind.upper()], sighting(name, **fields))


def stored(location, query):
    """Run SQL directly on a gallery, and return any rows."""
    with closing(Database(location)) as database, database.transaction(writes=True) as connection:
        result = connection.exec_driver_sql(query)
        return result.all() if result.returns_rows else None


@contextmanager
def serving(location, **settings):
    """Start an identity service, and yield a client that also has its `.process` and `.metrics_address`."""
    changes = [f"identity.{key.replace('_', '-')}={value}" for key, value in settings.items()]
    with ExitStack() as stack:
        child = stack.enter_context(local_services(["identity"], location, changes=changes))["identity"]
        client = stack.enter_context(IdentityClient(child.address))
        client.process, client.metrics_address = child.process, child.metrics_address
        yield client


@contextmanager
def serving_here(location, **settings):
    """Yield a client of a service that runs in this process, which starts much sooner."""
    started = Future()

    async def serve():
        async with service.running(service.Settings(gallery=str(location), **settings)) as running:
            owner, stop = OwnerCheck(), Future()
            server = grpc.aio.server(interceptors=[CallInterceptor(owner, Admission(256, 1000))])
            running.add_to(server)
            port = server.add_insecure_port("127.0.0.1:0")
            owner.listening_on(f"127.0.0.1:{port}")
            await server.start()
            started.set_result((f"127.0.0.1:{port}", stop))
            await asyncio.wrap_future(stop)
            await server.stop(None)

    with ThreadPoolExecutor(1) as pool:
        server = pool.submit(asyncio.run, serve())
        address, stop = next(as_completed([started, server])).result()
        try:
            with IdentityClient(address) as client:
                yield client
        finally:
            stop.set_result(None)
