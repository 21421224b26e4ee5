"""The identity service's client: crops in, names out. A crop shows one upright person from head to feet."""

from collections.abc import Iterable

from whowhere.images import Image, Rgb, as_image
from whowhere.results import Identification
from whowhere.transport import Client
from whowhere.v1 import identity_pb2, identity_pb2_grpc


class IdentityClient(Client):
    service = "identity"

    def enroll(self, name: str, crops: Iterable[Image | Rgb]) -> int:
        """Add a person, or more views of one. Returns how many different views the gallery holds of them."""
        request = identity_pb2.EnrollRequest(name=name, crops=[as_image(crop).message for crop in crops])
        with self._calling():
            return identity_pb2_grpc.IdentityStub(self._channel).Enroll(request, self._timeout_s).views

    def identify(self, crops: Iterable[Image | Rgb]) -> list[Identification]:
        """One answer for each crop, in order."""
        request = identity_pb2.IdentifyRequest(crops=[as_image(crop).message for crop in crops])
        with self._calling():
            response = identity_pb2_grpc.IdentityStub(self._channel).Identify(request, self._timeout_s)
        return [Identification.from_proto(each) for each in response.identifications]
