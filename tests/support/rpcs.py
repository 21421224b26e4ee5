"""Lists every RPC of the protos by reflection, so that a new one is tested without being named."""

import asyncio
from contextlib import suppress
from typing import NamedTuple

import grpc
from google.protobuf import message_factory

from whowhere.transport import open_channel
from whowhere.v1 import detector_pb2, gateway_pb2, identity_pb2, site_pb2, tracker_pb2
from whowhere_services.runtime.admission import Admission
from whowhere_services.runtime.interceptor import CallInterceptor
from whowhere_services.runtime.owner import OwnerCheck


class Rpc(NamedTuple):
    """Calls one RPC with raw requests. `request` and `response` are its message classes."""

    service: str
    name: str
    request: type
    response: type = bytes

    def __str__(self):
        return self.name

    def start(self, channel, requests, timeout=60, **options):
        """Start a call with messages or raw bytes. On the wire, every call is a two-way stream of bytes."""
        data = (each if isinstance(each, bytes) else each.SerializeToString() for each in requests)
        return channel.stream_stream(f"/whowhere.v1.{self.name}")(data, timeout=timeout, **options)

    def outcome(self, channel, *requests, **options):
        """Make a call, and return its status and details. A stream that stays open counts as OK."""
        call = self.start(channel, requests, **options)
        if "Watch" in self.name and accepted(call):
            call.cancel()
            return grpc.StatusCode.OK, ""
        with suppress(grpc.RpcError):
            list(call)
        return call.code(), call.details()


def accepted(call):
    """Say whether the service has taken a streaming call without an error."""
    call.initial_metadata()
    with suppress(grpc.FutureTimeoutError):
        return call.exception(0.1) is None
    return True


RPCS = {
    (name := f"{service.name}/{method.name}"): Rpc(
        "identity" if service.name == "Site" else service.name.lower(),
        name,
        message_factory.GetMessageClass(method.input_type),
        message_factory.GetMessageClass(method.output_type),
    )
    for module in (gateway_pb2, tracker_pb2, detector_pb2, identity_pb2, site_pb2)
    for service in module.DESCRIPTOR.services_by_name.values()
    for method in service.methods
}


def parts_of(message):
    """Yield a message, and every message that is set inside it at any depth."""
    yield message
    for field, value in message.ListFields():
        if field.message_type and not field.message_type.GetOptions().map_entry:
            for each in value if field.is_repeated else [value]:
                yield from parts_of(each)


def fields_within(message_type):
    """Return every field that a type of message can hold at any depth, by its full name."""
    fields, pending = {}, list(message_type.DESCRIPTOR.fields)
    while pending:
        if (field := pending.pop()).full_name not in fields:
            fields[field.full_name] = field
            pending += field.message_type.fields if field.message_type else []
    return fields


def unknown_number(field):
    """Return the number that a later release would give to the next value of a field's enum."""
    return max(field.enum_type.values_by_number) + 1


def intercepted(name, handler, *requests, new_guard=None):
    """Serve `handler` as the method `name` behind the real interceptor, call it, and return the outcome."""
    service, method = name.split("/")

    async def call():
        owner = OwnerCheck()
        handlers = [grpc.method_handlers_generic_handler(f"whowhere.v1.{service}", {method: handler})]
        server = grpc.aio.server(
            handlers=handlers, interceptors=[CallInterceptor(owner, Admission(1, 1), new_guard)]
        )
        port = server.add_insecure_port("127.0.0.1:0")
        owner.listening_on(f"127.0.0.1:{port}")
        await server.start()
        with open_channel(f"127.0.0.1:{port}") as channel:
            outcome = await asyncio.to_thread(Rpc(service, name, bytes).outcome, channel, *requests)
        await server.stop(0)
        return outcome

    return asyncio.run(call())
