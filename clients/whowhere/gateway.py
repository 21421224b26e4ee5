"""The gateway's client: readings in, people out."""

from collections.abc import Iterable, Iterator
from itertools import chain

from whowhere.readings import Reading, to_request
from whowhere.results import Mode, People, Problem
from whowhere.transport import Client
from whowhere.v1 import gateway_pb2, gateway_pb2_grpc


class GatewayClient(Client):
    service = "gateway"

    def stream(
        self, robot: str, readings: Iterable[Reading], mode: Mode = Mode.LIVE
    ) -> Iterator[People | Problem]:
        """Send readings as they come, from a thread of gRPC's. It ends once they end and are answered."""
        opening = gateway_pb2.StreamRequest(open=gateway_pb2.Open(robot=robot, mode=mode.value))
        requests = chain([opening], map(to_request, readings))
        for response in self._exchange(gateway_pb2_grpc.GatewayStub(self._channel).Stream, requests):
            if response.HasField("problem"):
                yield Problem.from_proto(response.problem)
            else:
                yield People.from_proto(response.people)

    def watch(self, robot: str = "") -> Iterator[People]:
        """One robot's results, or every robot's, from the moment that this returns."""
        call = gateway_pb2_grpc.GatewayStub(self._channel).Watch(gateway_pb2.WatchRequest(robot=robot))
        call.initial_metadata()

        def results() -> Iterator[People]:
            with self._calling():
                try:
                    yield from (People.from_proto(response.people) for response in call)
                finally:
                    call.cancel()

        return results()
