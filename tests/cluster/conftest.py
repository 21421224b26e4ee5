from contextlib import ExitStack

import pytest
from control_plane import ControlPlane
from fleet import Cluster
from hosts import Network

from support.helpers import ENROLLED
from whowhere import IdentityClient


@pytest.fixture(scope="session")
def network():
    return Network()


@pytest.fixture(scope="session")
def installed(network, crops, tmp_path_factory):
    with ExitStack() as stack:
        api = ControlPlane(tmp_path_factory.mktemp("control"))
        api.start(stack)
        cluster = Cluster(api, network, tmp_path_factory.mktemp("node"), stack)
        with cluster.client(IdentityClient) as client:
            for figure in ENROLLED:
                client.enroll(figure.name, crops[figure.name])
        yield cluster


@pytest.fixture
def cluster(installed):
    """Two replicas of each service, and PostgreSQL, whatever the test before did to them."""
    installed.settle()
    return installed
