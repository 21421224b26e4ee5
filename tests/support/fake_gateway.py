"""Provides a stand-in for the gateway, which runs on threads of the test's own process."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc

from whowhere import (
    Frame,
)
from whowhere.v1 import gateway_pb2, gateway_pb2_grpc


class Recorder(gateway_pb2_grpc.GatewayServicer):
    """Keeps the requests and routing headers that it gets.

    If `status` is set, it ends each stream with that.
    """

    def __init__(self):
        self.requests, self.headers, self.status = [], [], None

    def Stream(self, requests, context):
        self.headers.append(dict(context.invocation_metadata()).get("whowhere-robot"))
        if self.status:
            context.abort(self.status, "as told")
        for request in requests:
            self.requests.append(request)
            if request.receipt:
                yield gateway_pb2.StreamResponse(receipt=request.receipt)

    def Watch(self, request, context):
        self.headers.append(dict(context.invocation_metadata()).get("whowhere-robot"))
        yield from ()

    def Confirm(self, request, context):
        self.headers.append(dict(context.invocation_metadata()).get("whowhere-robot"))
        self.requests.append(request)
        return gateway_pb2.ConfirmResponse(learned=3)

    def frames(self):
        return [Frame.from_proto(each.frame) for each in self.requests if each.HasField("frame")]


@contextmanager
def fake_gateway():
    """Serve a `Recorder` on loopback within the block. Its `address` says where."""
    recorder, server = Recorder(), grpc.server(ThreadPoolExecutor(4))
    gateway_pb2_grpc.add_GatewayServicer_to_server(recorder, server)
    recorder.address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    try:
        yield recorder
    finally:
        server.stop(0).wait()
